"""How often does estimate +- 1.96 squash_error hold the table's coefficient? See docs/errors.md.

python -m tests.benchmarks.coverage credit|claims PATH   declared, banded and spline models
python -m tests.benchmarks.coverage belgian PATH         three declared models from one squash
python -m tests.benchmarks.coverage snapshots            simulated days of the same accounts
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import squashcli

USE, LATE = "RevolvingUtilizationOfUnsecuredLines", "NumberOfTimes90DaysLate"
# The roles, the numbers that get bands or splines, and the terms beside those.
CURVED = {
    "credit": (
        {"response": "SeriousDlqin2yrs"},
        [USE, "age", "DebtRatio", "MonthlyIncome", "NumberOfOpenCreditLinesAndLoans"],
        [f"cut({LATE}, 0, 1)"],
    ),
    "claims": (
        {"response": "ClaimNb", "exposure": "Exposure", "ignore": "IDpol"},
        ["DrivAge", "VehAge", "BonusMalus", "Density"],
        ["VehBrand", "VehGas"],
    ),
}
BELGIAN = {
    "frequency": {"response": "nclaims", "family": "poisson", "exposure": "expo"},
    "severity": {"response": "average", "family": "gamma", "weights": "nclaims"},
    "premium": {"response": "amount", "family": "tweedie", "exposure": "expo"},
}
BELGIAN_PREDICTORS = ["coverage", "ageph", "sex", "bm", "power", "agec", "fuel", "use", "fleet"]


def curved_models(table, numbers, others):
    """With the table's own cuts and knots, so that every fit has the same coefficients."""
    bands, basis = [], {}
    for name in numbers:
        values = table[name].dropna()
        cuts = np.unique(values.quantile(np.arange(1, 10) / 10, interpolation="lower"))
        bands.append(f"cut({name}, {', '.join(map(str, cuts))})")
        *inner, last = np.unique(values.quantile([0.02, 0.3, 0.6, 0.8, 0.98]))
        x = f"(least({name}, {last}) + 0 * {name})"  # flat in the far tail; NULL stays
        scaled = {"": f"{x} / {last}"}
        scaled |= {k: f"pow(greatest({x} - {k}, 0) / {last}, 3)" for k in inner}
        basis |= {f"{name}_{place}": sql for place, sql in enumerate(scaled.values())}
    return {
        "declared": {},
        "bands": {"formula": " + ".join([*bands, *others])},
        "splines": {"formula": " + ".join([*basis, *others]), "derive": basis},
    }


def snapshots(folder, days=100, accounts=20_000):
    """Simulated: the same accounts in the same order each day, and a response that changes."""
    rng = np.random.default_rng(0)
    age, debt = rng.integers(20, 70, accounts), rng.gamma(2, 50, accounts).round(2)
    region = rng.choice(["north", "south", "west"], accounts)
    risk = expit(-2.5 - 0.03 * age + 0.004 * debt + rng.normal(size=accounts))
    table = pd.DataFrame({"age": age, "debt": debt, "region": region})
    for day in range(days):
        late = (rng.random(accounts) < risk).astype(int)
        table.assign(late=late).to_parquet(folder / f"{day:03}.parquet", index=False)
    return folder


def misses(source, roles, models, whole, seeds, folder, **options):
    """A row for each coefficient of each model of each squash. `whole` has the table's fits."""
    small = folder / "small.parquet"
    for seed in seeds:
        squashcli.squash(source, seed=seed, output=small, **roles, **options)
        for name, model in models.items():
            own = squashcli.fit(small, **model).table.to_pandas()
            both = own.merge(whole[name], on="term", suffixes=("", "_whole"))
            yield both.assign(model=name, miss=both.estimate - both.estimate_whole).dropna()


def summarised(parts):
    rows = pd.concat(parts)
    rows = rows.assign(
        coverage=rows.miss.abs() <= 1.96 * rows.squash_error,
        miss_over_squash_error=(rows.miss / rows.squash_error) ** 2,
        miss_over_std_error=(rows.miss / rows.std_error_whole) ** 2,
    )
    means = rows.groupby("model", sort=False)[list(rows.columns[-3:])].mean()
    return means ** [1, 0.5, 0.5]


def measure(check, path, seeds, folder, **options):
    if check == "belgian":
        first, *others = BELGIAN.values()
        also = [",".join(f"{key}={value}" for key, value in model.items()) for model in others]
        roles = first | {"predictors": BELGIAN_PREDICTORS, "also": also}
        models = {name: {"response": model["response"]} for name, model in BELGIAN.items()}
        on_table = {n: model | {"predictors": BELGIAN_PREDICTORS} for n, model in BELGIAN.items()}
    else:
        if check == "snapshots":
            (folder / "days").mkdir()
            path, roles = snapshots(folder / "days"), {"response": "late"}
            models = {"declared": {}, "bands": {"formula": "cut(age, 30, 45, 60) + debt:region"}}
        else:
            roles, *terms = CURVED[check]
            read = pd.read_parquet if path.endswith(".parquet") else pd.read_csv
            models = curved_models(read(path), *terms)
        plain = {key: value for key, value in roles.items() if key != "ignore"}
        on_table = {name: (plain if model else roles) | model for name, model in models.items()}
    whole = {name: squashcli.fit(path, **own).table.to_pandas() for name, own in on_table.items()}
    return summarised(misses(path, roles, models, whole, range(seeds), folder, **options))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("check", choices=[*CURVED, "belgian", "snapshots"])
    parser.add_argument("path", nargs="?")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--pool", type=int)
    parser.add_argument("--method", default="auto")
    given = vars(parser.parse_args())
    if (given["path"] is None) != (given["check"] == "snapshots"):
        parser.error("snapshots takes no path, and the others one")
    with tempfile.TemporaryDirectory() as name:
        print(measure(folder=Path(name), **given).round(3).to_string())


if __name__ == "__main__":
    main()
