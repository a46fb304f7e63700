"""What is a squashed row worth to a GLM? The figures of docs/gains.md, size.md and method.md.

python -m tests.benchmarks.gains FOLDER [TABLE ...]       the gains on the public tables in FOLDER
python -m tests.benchmarks.gains FOLDER --rows 30000000   the distances, on tables blown up so far
python -m tests.benchmarks.gains FOLDER --parts           the gains without each part of `auto`
"""

import argparse
import contextlib
import itertools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import squashcli
from squashcli.design.weighted_pool import design_weighted
from squashcli.squashing.engine.soft.functions import IMPORTANCE

LATE = [f"NumberOfTime{days}DaysPastDueNotWorse" for days in ("30-59", "60-89")]
# The file, the roles, the numbers that get bands and splines, and the other predictors.
TABLES = {
    "credit": (
        "credit.csv.gz",
        {"response": "SeriousDlqin2yrs"},
        "age RevolvingUtilizationOfUnsecuredLines MonthlyIncome DebtRatio"
        " NumberOfOpenCreditLinesAndLoans",
        f"NumberOfTimes90DaysLate NumberRealEstateLoansOrLines NumberOfDependents {' '.join(LATE)}",
    ),
    "claims": (
        "claims.parquet",
        {"response": "ClaimNb", "exposure": "Exposure"},
        "DrivAge VehAge BonusMalus Density VehPower",
        "VehGas Area VehBrand Region",
    ),
    "flights": (
        "flights.parquet",
        {"response": "late", "categorical": "month"},
        "distance sched_dep_time day sched_arr_time",
        "origin month carrier",
    ),
    "cars": (
        "cars.parquet",
        {"response": "log_price"},
        "Rok.produkcji KM Przebieg.w.km Pojemnosc.skokowa",
        "Skrzynia.biegow Marka Rodzaj.paliwa Liczba.drzwi Pojazd.uszkodzony",
    ),
    "census": (
        "census.parquet",
        {"response": "income"},
        "age weeks_worked dividends",
        "sex class_of_worker education wage_per_hour marital_status major_occupation race"
        " union_member employment_status capital_gains capital_losses tax_filer_status"
        " employer_size citizenship",
    ),
}
RIDGE = 1e-6  # a level that a sample lacks or separates still gets a finite effect
FILES = 30
THIRDS = [1 / 3, 2 / 3]


def models(rows, numbers, others, has_other):
    """The options of some models of each kind. Cuts and knots are the whole table's."""

    def quantiles(name, count):
        return np.unique(rows[name].quantile(np.arange(1, count) / count, interpolation="lower"))

    def cut(name, count):
        return f"cut(`{name}`, {', '.join(map(str, quantiles(name, count)))})"

    basis = {}
    for name in numbers:
        low, high = rows[name].quantile([0.01, 0.99])
        x = f'if("{name}" > {high}, 1, ("{name}" - {low}) / {high - low})'
        knots = [k for k in (quantiles(name, 3) - low) / (high - low) if 0 < k < 1]
        parts = [f"pow({x}, {power})" for power in (1, 2, 3)]
        parts += [f"if({x} < {knot}, 0, pow({x} - {knot}, 3))" for knot in knots]
        basis |= {f"s{len(basis) + place}": part for place, part in enumerate(parts)}
    plain, main = ([f"`{name}`" for name in names] for names in (others, numbers + others))
    pairs, thirds = itertools.pairwise(numbers[:3] + numbers[:1]), rows[numbers].quantile(THIRDS)

    def model(terms, **options):
        return {"formula": " + ".join(terms), **options}

    kinds = {
        "bands": [model([*plain, *(cut(name, 7) for name in numbers)])],
        "splines": [model([*plain, *basis], derive=basis)],
        "crossed": [
            model([*main, f"{cut(a, 3)}*{cut(b, 3)}", f"{cut(b, 3)}:`{a}`"]) for a, b in pairs
        ],
        "one-way": [model([cut(name, 20)]) for name in numbers[:2]],
        "segment": [
            model(main, where=f'"{name}" {side} {edge}')
            for name in numbers[:2]
            for side, edge in zip(("<=", ">="), thirds[name], strict=True)
        ],
        "subset": [model(main[::2]), model(main[1::2])],
        "other": [model(main[1:], response=numbers[0], family="gaussian")] * has_other,
        "declared": [model(main)],
    }
    return {(kind, at): one for kind, some in kinds.items() for at, one in enumerate(some)}


class Case:
    """A table, and its own fit of each model. Its rows may count many times."""

    def __init__(self, folder, name, size, scratch):
        file, self.roles, numbers, others = TABLES[name]
        rows = (pd.read_parquet if file.endswith("parquet") else pd.read_csv)(folder / file)
        self.predictors = numbers.split() + others.split()
        outcomes = [self.roles[role] for role in ("response", "exposure") if role in self.roles]
        rows = rows[self.predictors + outcomes].dropna(subset=outcomes)
        self.table = scratch / name
        self.table.mkdir()
        counts = write(pa.Table.from_pandas(rows, preserve_index=False), size, self.table)
        self.counted, self.size = rows.assign(count=counts), counts.sum()
        self.models = models(rows, numbers.split(), others.split(), "exposure" not in self.roles)
        self.whole = {
            kind: squashcli.fit(
                self.counted, weights="count", l2=RIDGE, pool=len(rows), **self.roles | model
            ).summary
            for kind, model in self.models.items()
        }

    def distances(self, rows, **options):
        """For each kind, the squash's mean error in standard errors of the table's fit."""
        small = squashcli.squash(
            self.table, rows=rows, predictors=self.predictors, **self.roles, **options
        )
        fits = {k: squashcli.fit(small, l2=RIDGE, **model) for k, model in self.models.items()}
        found = {}
        for kind, whole in self.whole.items():
            judged = squashcli.evaluate(self.counted, model=fits[kind], weights="count").summary
            excess = judged["models"][0]["deviance"] - whole["deviance"]
            unit = whole["parameters"] * (whole["dispersion"] or 1)
            found[kind] = np.sqrt(max(excess / unit, 1e-6))
        return np.exp(np.log(pd.Series(found)).groupby(level=0, sort=False).mean())

    def gains(self, rows, **options):
        return self.size / rows / self.distances(rows, **options) ** 2


def write(table, size, folder):
    """Write the table, or so many of its rows drawn with replacement. Return each row's count."""
    if not size:
        pq.write_table(table, folder / "all.parquet")
        return np.ones(len(table), int)
    rng, counts = np.random.default_rng(0), np.zeros(len(table), int)
    for file in range(FILES):
        at = rng.integers(len(table), size=size // FILES)
        counts += np.bincount(at, minlength=len(table))
        pq.write_table(table.take(at), folder / f"{file:02}.parquet", row_group_size=250_000)
    return counts


def without_parts():
    yield "nothing", contextlib.nullcontext()
    yield "the pursuit", mock.patch("squashcli.squashing.engine.weighing._CANDIDATES", 1)
    drawn = mock.Mock(side_effect=lambda moments, *_: design_weighted(moments))
    yield "the pool's calibration", mock.patch("squashcli.squashing.squash.calibrate_pool", drawn)
    for family in ("additive", "one-way", "crossed", "subsets", "segments", "other regressions"):
        yield family, mock.patch.dict(IMPORTANCE, {family: 0})


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=[*TABLES])
    parser.add_argument("-n", default="5000", help="sizes of the squash, with commas")
    parser.add_argument("--methods", default="auto")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--parts", action="store_true")
    given, lines = parser.parse_args(), {}
    runs = [(m, int(n)) for m in given.methods.split(",") for n in given.n.split(",")]
    for name in given.tables:
        with tempfile.TemporaryDirectory() as scratch:
            case = Case(given.folder, name, given.rows, Path(scratch))
            measure = case.distances if given.rows else case.gains
            for part, patch in without_parts() if given.parts else [("", contextlib.nullcontext())]:
                with patch:
                    for (method, n), seed in ((r, s) for r in runs for s in range(given.seeds)):
                        lines[part or name, method, n, name, seed] = measure(
                            n, method=method, seed=seed
                        )
    means = np.exp(np.log(pd.DataFrame(lines).T).groupby(level=[0, 1, 2], sort=False).mean())
    print(means.map(lambda value: f"{float(f'{value:.2g}'):,.10g}").to_string())


if __name__ == "__main__":
    main()
