"""Do the errors and tests of `fit` mean what they say?

python -m tests.benchmarks.trust simulated [--seeds 220]
python -m tests.benchmarks.trust noise [--seeds 220]
python -m tests.benchmarks.trust credit|claims PATH [--seeds 20]
python -m tests.benchmarks.trust folds PATH_OF_CLAIMS [--seeds 5]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import squashcli
from squashcli.errors import QualityError
from tests.support import PREDICTORS, loans

LOANS = {"response": "bad", "predictors": PREDICTORS}
UNDECLARED = "age + income + debt + age^2 + age:debt"
REAL = {
    "credit": (
        {"response": "SeriousDlqin2yrs"},
        ". + age^2 + cut(RevolvingUtilizationOfUnsecuredLines, 0.1, 0.5, 0.9)"
        " + age:NumberOfDependents",
    ),
    "claims": (
        {"response": "ClaimNb", "exposure": "Exposure"},
        ". + DrivAge^2 + DrivAge:BonusMalus + cut(VehAge, 0, 10)",
    ),
}
NESTED = [
    "BonusMalus",
    "BonusMalus + VehAge + DrivAge",
    ".",
    ". + cut(VehAge, 0, 10) + cut(DrivAge, 25, 45)",
]


def coefficients(path, formula, **roles):
    return squashcli.fit(path, formula=formula, **roles).table.to_pandas().set_index("term")


def trials(table, roles, undeclared, methods, seeds, folder, **size):
    """A row for each coefficient of each squash, beside the fit on the whole table."""
    formulas = {"declared": ".", "undeclared": undeclared}
    listed = roles | {"predictors": None}  # a formula without a point takes none
    full = {
        model: coefficients(table, formula, **(roles if formula[0] == "." else listed))
        for model, formula in formulas.items()
    }
    moments, small = folder / "moments.parquet", folder / "small.parquet"
    for seed in seeds:
        squashcli.moments(table, seed=seed, pool=size.get("pool"), output=moments, **roles)
        for method in methods:
            try:
                squashcli.squash(moments, rows=size["rows"], method=method, seed=seed, output=small)
            except QualityError:  # `el` often has no solution
                continue
            for model, formula in formulas.items():
                own = coefficients(small, formula).join(full[model].add_suffix("_full"))
                yield own.assign(method=method, model=model, seed=seed)


def coverage(parts):
    rows = pd.concat(parts)
    miss = (rows.estimate - rows.estimate_full).abs()
    rows = rows.assign(
        has_error=rows.squash_error.notna(),
        holds=(miss <= 1.96 * rows.squash_error).where(rows.squash_error.notna()).astype(float),
        width=rows.squash_error / rows.std_error_full,
        off=(rows.std_error / rows.std_error_full - 1).abs(),
    )
    return rows.groupby(["method", "model"]).agg(
        squashes=("seed", "nunique"),
        has_error=("has_error", "mean"),
        coverage=("holds", "mean"),
        median_squash_over_std_error=("width", "median"),
        std_error_off_median=("off", "median"),
        std_error_within_10=("off", lambda off: (off.dropna() <= 0.1).mean()),
    )


def simulated(methods, seeds, folder, table_rows=30_000, pool=8000, rows=400):
    """A new table for every twenty squashes. It outgrows the pool, so the pool's error counts."""
    table = folder / "table.parquet"
    for first in range(0, seeds, 20):
        loans(table_rows, first).to_parquet(table)
        own = range(first, min(first + 20, seeds))
        yield from trials(table, LOANS, UNDECLARED, methods, own, folder, rows=rows, pool=pool)


def noise(methods, seeds, folder, table_rows=30_000, pool=8000, rows=400):
    """How often columns of pure noise, one declared and one not, are significant at 5%."""
    table, moments, small = (folder / f"{name}.parquet" for name in ("table", "moments", "small"))
    found = []
    for seed in range(seeds):
        declared, undeclared = np.random.default_rng([seed, 1]).normal(size=(2, table_rows))
        columns = loans(table_rows, seed)[["bad", *PREDICTORS]]
        columns.assign(declared=declared, undeclared=undeclared).to_parquet(table)
        roles = {"response": "bad", "ignore": "undeclared", "seed": seed}
        squashcli.moments(table, pool=pool, output=moments, **roles)
        for method in methods:
            try:
                squashcli.squash(moments, rows=rows, method=method, seed=seed, output=small)
            except QualityError:
                continue
            tests = squashcli.fit(small, formula=". + undeclared", drop1=True).summary["drop1"]
            found += [(method, test["term"], test["p_value"] < 0.05) for test in tests[-2:]]
    found = pd.DataFrame(found, columns=["method", "column", "significant"])
    return found.groupby(["method", "column"]).significant.agg(["size", "mean"])


def folds(table, roles, formulas, seed, folder, rows=2000, count=5, holdout=0.3):
    """Each model's mean deviance, by cross-validation over the folds and on a holdout."""
    names = ("small", "held", "train", "test", "model")
    small, held, train, test, model = (folder / f"{name}.parquet" for name in names)
    options = {"rows": rows, "folds": count, "holdout": holdout, "seed": seed}
    squashcli.squash(table, holdout_output=held, output=small, **options, **roles)
    squash = pd.read_parquet(small)

    def deviance(path):
        return squashcli.evaluate(path, model=model).summary["models"][0]["deviance"]

    scores = []
    for formula in formulas:
        total, own = 0, roles if formula[0] == "." else roles | {"predictors": None}
        for fold in range(1, count + 1):
            squash[squash.squash_fold != fold].to_parquet(train, index=False)
            squash[squash.squash_fold == fold].to_parquet(test, index=False)
            squashcli.fit(train, formula=formula, output=model, **own)
            total += deviance(test)
        squashcli.fit(small, formula=formula, output=model)
        held_rows = squashcli.show(held).summary["rows"]
        scores.append((total / squash.squash_weight.sum(), deviance(held) / held_rows))
    return pd.DataFrame(scores, formulas, ["folds", "holdout"])


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("check", choices=["simulated", "noise", *REAL, "folds"])
    parser.add_argument("path", nargs="?")
    parser.add_argument("--seeds", type=int)
    parser.add_argument("--methods", default="auto,el,random")
    parser.add_argument("--rows", type=int, help="of a squash [400 if simulated, else 2000]")
    given = parser.parse_args()
    rows = given.rows or (2000 if given.path else 400)
    check, methods = given.check, given.methods.split(",")
    if (given.path is None) != (check in ("simulated", "noise")):
        parser.error("credit, claims and folds take a path, and the others none")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if check == "simulated":
            result = coverage(simulated(methods, given.seeds or 220, folder, rows=rows))
        elif check == "noise":
            result = noise(methods, given.seeds or 220, folder, rows=rows)
        elif check == "folds":
            roles, seeds = REAL["claims"][0], range(given.seeds or 5)
            result = pd.concat(
                {s: folds(given.path, roles, NESTED, s, folder, rows) for s in seeds}
            )
            result = result.join(result.groupby(level=0).rank().astype(int).add_suffix("_rank"))
        else:
            seeds = range(given.seeds or 20)
            result = coverage(trials(given.path, *REAL[check], methods, seeds, folder, rows=rows))
    print(result.round(4).to_string())


if __name__ == "__main__":
    main()
