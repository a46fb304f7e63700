"""The drift gate sees each role's column, whatever its two inputs are."""

import functools
import itertools
import json

import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli.errors import QualityError
from tests.support import loans, run

ROWS = 4000
KINDS = ("table", "moments", "squash")
ROLES = {"response": "claims", "exposure": "years", "weights": "copies", "ignore": "bad,score"}
MAKING = {"match": "cut(score, 0)", "strata": "grade", "also": "response=amount,family=gamma"}


def day(seed):
    rng = np.random.default_rng(seed)
    return loans(ROWS, seed).assign(
        copies=rng.integers(1, 4, ROWS),
        product=rng.choice(list("abcd"), ROWS),
        used=rng.uniform(0, 150, ROWS).clip(max=97.3),
        code=rng.choice([10, 20, 30, 40], ROWS),
    )


def changed(rows):
    changes = {
        "claims": rows.claims + 1,
        "years": rows.years * 12,
        "copies": rows.copies * 2,
        "amount": rows.amount * 3,
        "grade": rows.grade.str.lower(),
        "product": "p" + rows.id,
        "used": rows.used.mask(rows.used == 97.3, 500 + rows.debt),
        "code": rows.code.replace(30, 25),
        "income": np.nan,
    }
    return rows.assign(**changes).drop(columns="region"), {*changes, "region"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    tables = {"before": day(0), "alike": day(1), "changed": changed(day(1))[0]}

    @functools.cache
    def made(name, kind):
        path = folder / f"{name}-{kind}.parquet"
        if kind == "table":
            tables[name].to_parquet(path)
        elif kind == "moments":
            squashcli.moments(made(name, "table"), output=path, pool=3600, **ROLES, **MAKING)
        else:
            squashcli.squash(made(name, "moments"), output=path, rows=1200, method="random")
        return path

    return made


@pytest.mark.parametrize(("now", "before"), list(itertools.product(KINDS, KINDS)))
def test_each_roles_column_is_checked(made, now, before):
    roles = ROLES if now == before == "table" else {}
    gate = functools.partial(squashcli.profile, against=made("before", before), **roles)
    alike = gate(made("alike", now), max_drift=0.1).summary
    assert roles or "score" in [column["column"] for column in alike["columns"]]
    assert {*gate(made("changed", now)).summary["drifted"]} == changed(day(1))[1]


def test_a_gate_that_fails_prints_both_shares(tmp_path):
    paths = tmp_path / "now.csv", tmp_path / "before.csv"
    for path, share in zip(paths, (75, 25), strict=True):
        pd.DataFrame({"kind": ["a"] * share + ["b"] * (100 - share), "x": 1}).to_csv(path)
    line = "profile", paths[0], "--against", paths[1], "--max-drift", "0.1"
    done = run(*line, "-q")
    assert done.returncode == 3
    assert done.stdout.splitlines()[-2].split() == ["kind", "a", "0.75", "0.25", "0.54931"]
    assert {row["column"] for row in json.loads(run(*line, "--json").stdout)["shares"]} > {"kind"}


def test_a_filter_is_not_applied_to_a_baseline_that_lacks_its_column(tmp_path):
    day(0).drop(columns="code").to_parquet(against := tmp_path / "before.parquet")
    squashcli.profile(day(1), against=against, where="code = 10", max_drift=0.1)
    with pytest.raises(QualityError, match="age"):
        squashcli.profile(day(1), against=against, where="code = 10 and age > 50", max_drift=0.1)
