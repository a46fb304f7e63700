"""`show --as sql`, run in DuckDB and SQLite, against `predict`."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import squashcli
from squashcli.errors import UsageError
from tests.support import loans, run

ODD = 'it\'s "odd"; --'


def table(rows, seed):
    rng, made = np.random.default_rng(seed), loans(rows, seed)
    made[ODD] = rng.choice(["o'clock", 'a "b"', "x:y\\", "'); DROP TABLE t; --", " pad ", ""], rows)
    made["zone"] = pd.array(rng.choice([1, 2, 30, -9], rows), "Int64")
    made["owns"] = rng.random(rows) < 0.4
    made["opened"] = pd.Timestamp("1965-01-01") + pd.to_timedelta(rng.integers(0, 15000, rows), "D")
    made["issued"] = made.opened + pd.to_timedelta(rng.integers(0, 10**8, rows), "s")
    made.loc[::17, ["zone", "opened"]] = None
    made.loc[::23, "debt"] = -999.0
    return made


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder, new = tmp_path_factory.mktemp("sql"), table(300, 1)
    new.loc[:9, "region"], new.loc[10:19, "region"], new.loc[20:29, "zone"] = "moon", None, 7
    new["age"] = new.age.astype("Int64").mask(new.index % 13 == 0, None).mask(new.index == 1, 140)
    table(3000, 0).to_parquet(folder / "old.parquet")
    new.to_parquet(folder / "new.parquet")
    return folder / "old.parquet", folder / "new.parquet"


def in_databases(sql, path):
    query, rows = f"SELECT {sql} FROM t", pd.read_parquet(path)
    with duckdb.connect() as database:
        database.register("t", pa.Table.from_pandas(rows))
        yield [value for (value,) in database.execute(query).fetchall()]
    with sqlite3.connect(":memory:") as database:
        rows.to_sql("t", database)
        yield [value for (value,) in database.execute(query)]


DERIVE = {
    "share": "age / 7 -- whole numbers",
    "capped": 'least("income", 4000, 90 * Age) + if(owns, share, coalesce(debt, 1))',
    "history": "issued - opened",
    "old": "age > 60 and region <> 'west'",
}
JOBS = {
    "terms": {"formula": "spline(age, 4) + spline(income, 3) + bands(debt, 4) + log(years) + owns"},
    "labels": {"predictors": [ODD, "zone", "region"], "categorical": "zone", "fold_case": True},
    "crossed": {
        "response": "claims",
        "exposure": "years",
        "formula": f"region * cut(age, 40) + `{ODD}`:owns + spline(debt, 2):owns + age:income^2",
    },
    "derived": {"derive": DERIVE, "formula": "share + capped + history + old", "response": "score"},
    "dates": {
        "derive": {"start": "opened"},
        "formula": "start + sqrt(income)",
        "response": "amount",
    },
    "prepared": {"formula": "age + income", "power": "auto", "impute": "class-midpoint"},
    "classes": {"response": "grade", "formula": "age + debt + region"},
}


@pytest.mark.parametrize("job", JOBS)
def test_the_sql_equals_predict(paths, tmp_path, job):
    model = tmp_path / "model.parquet"
    options = {"response": "bad", "missing": ["debt=-999", "zone=-9"]} | JOBS[job]
    squashcli.fit(paths[0], output=model, **options)
    shown = squashcli.show(model, as_="sql").summary
    expected = squashcli.predict(paths[1], model=model).table["prediction"].to_pylist()
    assert not shown["warnings"]
    for found in in_databases(shown["sql"], paths[1]):
        if job == "classes":
            assert found == expected
        else:
            assert_allclose(found, expected, rtol=1e-10)


def test_standard_output_holds_the_expression_alone(files):
    done = run("show", files.model, "--as", "sql")
    assert done.stdout == squashcli.show(files.model, as_="sql").summary["sql"] + "\n"


def test_a_value_outside_a_domain_gives_null(files, save, tmp_path):
    squashcli.fit(files.squash, formula="log(age)", output=tmp_path / "model.parquet")
    sql = squashcli.show(tmp_path / "model.parquet", as_="sql").summary["sql"]
    assert list(in_databases(sql, save(pd.DataFrame({"age": [0]})))) == [[None], [None]]


@pytest.mark.parametrize(
    "expression", ["[age, 1][1]", "list_sum(list_transform([age], lambda v: v + 1))"]
)
def test_what_sqlite_would_split_otherwise_is_refused(files, tmp_path, expression):
    model = tmp_path / "model.parquet"
    squashcli.fit(files.squash, derive={"x": expression}, formula="x", output=model)
    with pytest.raises(UsageError, match="other databases"):
        squashcli.show(model, as_="sql")


def test_only_a_model_has_sql(files):
    with pytest.raises(squashcli.SquashError, match="not a model"):
        squashcli.show(files.squash, as_="sql")


def test_sql_that_differs_from_predict_is_not_printed(files, monkeypatch):
    monkeypatch.setattr("squashcli.models.sql.real", lambda value: f"({value:.3e})")
    with pytest.raises(UsageError, match="differs from `predict`"):
        squashcli.show(files.model, as_="sql")
