"""However a table's values are stored, every command takes them for the same."""

import decimal
import itertools
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import squashcli
from tests.reading import save

ROWS = 400
CODES = ["age=-9", "rate=-1.5", "region=?", "opened=1900-01-01"]
# Each has its meaning in pandas beside it.
FILTERS = {
    "rate <= 0.3": lambda t: t.rate <= 0.3,
    "region = 'north' or age * 12 > 600": lambda t: (t.region == "north") | (t.age * 12 > 600),
    "age // 10 <> 4 and region is not null": lambda t: (
        (t.age // 10 != 4) & t.age.notna() & t.region.notna()
    ),
    "late / bills > 0.4": lambda t: t.late / t.bills > 0.4,
    "opened < '2021-01-01' or owns": lambda t: (t.opened < "2021-01-01") | t.owns,
    "late::varchar in ('0', '1') and zip like '%1%'": lambda t: (t.late < 2) & (t.zip != "02200"),
}
DERIVED = {
    "decade": "age // 10",
    "high": "rate > 0.3",
    "owed": "1000 * pow(1 + rate / 12, late) + age * 100",
    "area": "substr(zip, 1, 1 + late % 2)",
    "cell": "region || bills",
    "strained": "late / bills > 0.4",
    "since": "opened - date '2020-01-01'",
    "recent": "opened + late >= '2021-01-01'",
    "capped": "if(age > 60, 60, age) * owns::int",
    "south": "case when region in ('south', 'west') then rate else 0.25 end",
}
TERMS = ["cut(rate, 0.1, 0.3, 0.7)", "spline(age, 3)", "region", "zip", "owns", "opened", "bills"]


def drawn_values(rng):
    def some(values, gaps=0.0):
        return pd.Series(rng.choice(values, ROWS)).mask(rng.random(ROWS) < gaps)

    return pd.DataFrame(
        {
            "age": some(np.arange(18, 90), 0.1),
            "rate": some([0.05, 0.1, 0.2, 0.3, 0.7, 0.8], 0.1),
            "late": some([0, 1, 2, 3]),
            "bills": some([0, 2, 4]),
            "region": some(["north", "south", "west"], 0.1),
            "zip": some(["01234", "02200", "10001", "94110"]),
            "owns": some([True, False]),
            "opened": some(pd.date_range("2019-01-01", "2022-12-31"), 0.1),
            "y": rng.normal(size=ROWS).round(3),
            "row": np.arange(ROWS),
        }
    )


def drawn_storage(values, rng):
    """The same values as an Arrow table, with each column's type and missing cells drawn."""

    def one(*options):
        return options[rng.integers(len(options))]

    def gaps_as(cells, *codes):
        return [one(None, *codes) if pd.isna(cell) else cell for cell in cells]

    def whole(cells):
        return pa.array(cells, pa.float64()).cast(one("int8", "int64", "float32", "float64"))

    rate = pa.array(gaps_as(values.rate, -1.5), pa.float64())
    cents = [None if cell is None else decimal.Decimal(f"{cell:.2f}") for cell in rate.to_pylist()]
    padded = [c if pd.isna(c) else one("", " ") + c + one("", "   ", "\t") for c in values.region]
    region = pa.array(gaps_as(padded, "", " ", "?"), pa.string())
    opened = pa.array(gaps_as(values.opened, pd.Timestamp("1900-01-01")), pa.timestamp("us"))
    return pa.table(
        {
            "age": whole(gaps_as(values.age, -9)),
            "rate": one(rate, rate.cast("float32"), pa.array(cents, pa.decimal128(5, 2))),
            "late": whole(values.late),
            "bills": whole(values.bills),
            "region": one(region, region.dictionary_encode(), region.cast(pa.large_string())),
            "zip": pa.array(values.zip, pa.string()),
            "owns": pa.array(values.owns, pa.bool_()),
            "opened": one(opened.cast("date32"), opened.cast("date32").cast("string")),
            "y": pa.array(values.y),
            "row": pa.array(values.row),
        }
    )


def drawn_files(values, rng, folder):
    """One file or several, of CSV or of Parquet."""
    table, suffix = drawn_storage(values, rng), rng.choice(["csv", "parquet"])
    cuts = np.linspace(0, len(table), min(rng.choice([1, 3]), len(table)) + 1).astype(int)
    for part, (start, stop) in enumerate(itertools.pairwise(cuts)):
        rows = table[start:stop]
        save(folder / f"{part}.{suffix}", rows.to_pandas() if suffix == "csv" else rows)
    return folder


def in_databases(sql, table):
    query = f"SELECT {sql} FROM t"
    with duckdb.connect() as database:
        database.register("t", table)
        yield np.array(database.execute(query).fetchall(), float)[:, 0]
    with sqlite3.connect(":memory:") as database:
        as_text = {name: table[name].cast(pa.string()) for name in table.column_names}
        pa.table(as_text).to_pandas().to_sql("t", database)
        yield np.array(database.execute(query).fetchall(), float)[:, 0]


@pytest.mark.parametrize("seed", range(len(FILTERS)))
def test_storage_changes_no_row_no_prediction_no_sql_and_is_no_drift(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = drawn_values(rng)
    first, second = (drawn_files(values, rng, tmp_path / name) for name in "ab")
    where = list(FILTERS)[seed % len(FILTERS)]
    derive = {name: DERIVED[name] for name in rng.choice(list(DERIVED), 3, replace=False).tolist()}
    formula = " + ".join([*derive, *rng.choice(TERMS, 3, replace=False)])
    job = {"response": "y", "missing": CODES, "derive": derive}

    for files in (first, second):
        kept = squashcli.squash(files, rows=ROWS, where=where, **job).table["row"].to_pylist()
        assert kept == values.row[FILTERS[where](values)].tolist()

    model, other = (squashcli.fit(f, formula=formula, l2=1, **job) for f in (first, second))
    wanted = squashcli.predict(first, model=model).table["prediction"].to_numpy()
    for fitted in (model, other):
        found = squashcli.predict(second, model=fitted).table["prediction"]
        assert_allclose(found, wanted, rtol=1e-8, atol=1e-10)
    for row in rng.choice(ROWS, 2, replace=False):
        alone = drawn_files(values[row : row + 1], rng, tmp_path / f"row-{row}")
        found = squashcli.predict(alone, model=model).table["prediction"]
        assert_allclose(found, wanted[row], rtol=1e-12)

    shown = squashcli.show(model, as_="sql").summary
    in_duckdb, in_sqlite = in_databases(shown["sql"], drawn_storage(values, rng))
    assert_allclose(in_duckdb, wanted, rtol=1e-8, atol=1e-10)
    if not shown["warnings"]:
        assert_allclose(in_sqlite, wanted, rtol=1e-8, atol=1e-10)
    assert all("SQLite" in warning for warning in shown["warnings"])

    squashcli.profile(second, against=first, max_drift=1e-9, **job)
