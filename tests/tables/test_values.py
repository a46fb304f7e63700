"""Values come back as they went in: straight, through a moments file, and from a thinned pool."""

import csv
import datetime as dt
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli import DataError, UsageError
from squashcli.columns.frame import read_frame
from tests.reading import cells, said, save, small_pieces, stored, whole

ROWS = 1500
ODD_NAMES = ["a b", "a,b", 'say "x"', "größe", "x.y", "`t`", "1", "a\nb", "$x^2$", "squash_key"]


def column(make, kind=None):
    return pa.array([None if row % 11 == 3 else make(row) for row in range(ROWS)], kind)


def flat_columns():
    start = dt.datetime(2024, 3, 30, tzinfo=dt.UTC)
    rng = np.random.default_rng(0)
    return {
        "row": pa.array(range(ROWS)),
        "x": pa.array(rng.normal(size=ROWS)),
        "y": pa.array(rng.integers(0, 2, ROWS), pa.int8()),
        "big": column(lambda row: 2**64 - 1 - row % 7, pa.uint64()),
        "single": column(lambda row: row % 50 / 10, pa.float32()),
        "money": column(lambda row: decimal.Decimal(row % 90) / 100, pa.decimal128(30, 2)),
        "day": column(lambda row: dt.date(2024, 1, 1 + row % 28)),
        "when": column(lambda row: start + dt.timedelta(hours=row), pa.timestamp("us", "+02:00")),
        "clock": column(lambda row: dt.time(row % 24, 5), pa.time64("us")),
        "zip": column(lambda row: f"{row % 9:05d}"),
        "level": column(lambda row: ("NA", "null", " padded ", "=1+1")[row % 4]),
        "coded": column(lambda row: "abc"[row * 3 // ROWS]).dictionary_encode(),
        "flag": column(lambda row: row % 2 == 0),
        **{name: pa.array(rng.integers(0, 9, ROWS)) for name in ODD_NAMES},
    }


def rich_columns():
    return {
        "half": pa.array((np.arange(ROWS) % 9).astype("f2")),
        "nanos": column(lambda row: row, pa.timestamp("ns", "Europe/Paris")),
        "wait": column(lambda row: row, pa.duration("s")),
        "long": column(lambda row: "uv"[row % 2], pa.large_string()),
        "bytes": column(lambda row: bytes([255, row % 256])),
        "uuid": column(lambda row: uuid.UUID(int=row).bytes, pa.uuid()),
        "list": column(lambda row: [row] * (row % 3)),
        "struct": column(lambda row: {"a": row, "b": [str(row)]}),
        "map": column(lambda row: [("k", row)], pa.map_(pa.string(), pa.int64())),
        "nothing": pa.nulls(ROWS),
    }


def squashed(source, route, output, **options):
    """Every row, or a few from a pool that is smaller than the table."""
    if route == "whole":
        return whole(source, output=output, **options)
    if route == "moments":
        moments = output.with_name("moments.parquet")
        squashcli.moments(source, output=moments, pool=400, **options)
        return squashcli.squash(moments, rows=150, output=output)
    return squashcli.squash(source, rows=150, pool=400, output=output, **options)


ROUTES = pytest.mark.parametrize("route", ["whole", "pool", "moments"])


@ROUTES
def test_parquet_keeps_every_type_and_value(tmp_path, monkeypatch, route):
    small_pieces(monkeypatch)
    path = save(
        tmp_path / "t.parquet", pa.table(flat_columns() | rich_columns()), row_group_size=500
    )
    squashed(path, route, tmp_path / "out.parquet", response="y", missing="-9999")
    found = pq.read_table(tmp_path / "out.parquet").drop_columns("squash_weight")
    wanted = pq.read_table(path).take(found["row"])
    assert found.schema == wanted.schema
    assert found.num_rows > 100
    assert found["coded"].to_pylist() == wanted["coded"].to_pylist()
    assert found.drop_columns("coded").equals(wanted.drop_columns("coded"))


def read_text(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_parquet_values_are_spelled_in_full_in_csv(tmp_path):
    whole(save(tmp_path / "t.parquet", pa.table(flat_columns())), output=tmp_path / "out.csv")
    row = read_text(tmp_path / "out.csv")[2]
    assert list(row)[-1 - len(ODD_NAMES) : -1] == ODD_NAMES
    assert row["big"] == "18446744073709551613"
    assert (row["single"], row["money"], row["day"]) == ("0.2", "0.02", "2024-01-03")
    assert dt.datetime.fromisoformat(row["when"]) == dt.datetime(2024, 3, 30, 2, tzinfo=dt.UTC)
    assert (row["zip"], row["level"], row["coded"]) == ("00002", " padded ", "a")


@pytest.mark.parametrize("name", ["list", "bytes"])
def test_csv_output_refuses_what_it_cannot_hold(tmp_path, name):
    path = save(tmp_path / "t.parquet", pa.table({"x": range(ROWS), name: rich_columns()[name]}))
    with pytest.raises(UsageError, match=f'"{name}".*parquet'):
        whole(path, output=tmp_path / "out.csv")


@ROUTES
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_csv_text_that_is_not_a_quantity_is_kept_letter_for_letter(tmp_path, route, suffix):
    rng = np.random.default_rng(0)
    spellings = {
        "zip": "{:05d}",
        "card": "9007199254740993{:04d}",
        "phone": "+4930123456{:02d}",
        "precise": "0.12345678901234567890{}",
        "day": "0{}/02/2024",
        "when": "2024-03-31T0{}:30:00+02:00",
        "formula": "=SUM(A{})",
        "note": 'line {}\r\n"two", three',
    }
    frame = pd.DataFrame({"row": range(ROWS), "x": rng.normal(size=ROWS)})
    frame["y"] = rng.integers(0, 2, ROWS)
    frame["level"] = rng.choice(["NA", "None", "b"], ROWS)
    for name, spelling in spellings.items():
        frame[name] = [spelling.format(digit) for digit in rng.integers(1, 9, ROWS)]
    output = tmp_path / f"out.{suffix}"
    squashed(save(tmp_path / "t.csv", frame), route, output, response="y")
    found = read_text(output) if suffix == "csv" else pq.read_table(output).to_pylist()
    assert len(found) > 100
    for row in found:
        wanted = frame.loc[int(row["row"])]
        assert float(row["x"]) == wanted.x
        assert [row[name] for name in ["level", *spellings]] == list(wanted[["level", *spellings]])


@pytest.mark.parametrize(
    ("values", "options", "levels"),
    [
        (["007", "NA", "010", ""], {}, {"007", "010", None}),
        (["1e3", "1000", ".5", "+2", "2."], {"categorical": "g"}, {"1000", "0.5", "2"}),
        (["1.200,5", "3"], {"categorical": "g", "thousands": ".", "decimal": ","}, {"1200.5", "3"}),
        (
            [*(f"{digit},5" for digit in range(10)), "a,b"],
            {"categorical": "g", "decimal": ","},
            {*(f"{digit}.5" for digit in range(10)), "a,b"},
        ),
        (["$5", "$7"], {"categorical": "g", "unit": "$"}, {"5", "7"}),
        (["1", "2", "UNK", "unk"], {"categorical": "g", "missing": "Unk"}, {"1", "2", None}),
        (["a", "A", "X", "x"], {"fold_case": True, "missing": "x"}, {"a", None}),
        (["TRUE", "true", "False", "NA"], {}, {"true", "false", None}),
    ],
)
def test_the_sums_and_the_stored_rows_agree_on_the_levels(tmp_path, values, options, levels):
    path = save(tmp_path / "t.csv", pd.DataFrame({"g": values * 4, "x": 1}), sep=";")
    squashcli.moments(path, output=tmp_path / "m.parquet", **options)
    moments = stored(tmp_path / "m.parquet")
    labels = read_frame(moments.pool.rows, moments.roles).labels["g"]
    assert set(moments.sums.levels["g"].names) == levels
    assert {labels.names[code] for code in labels.codes} == levels
    assert (moments.pool.rows["g"].null_count > 0) == (None in levels)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_missing_code_becomes_null_in_any_spelling(tmp_path, suffix):
    frame = pd.DataFrame({"a": [1, -9999, 7], "b": [-9999.0, 7, 2.5], "c": ["?", "-9999.0", "7"]})
    result = whole(save(tmp_path / f"t.{suffix}", frame), missing=["-9999", "b=7", "c=?"])
    found = cells(result)
    assert (found["a"], found["b"]) == ([1, None, 7], [None, None, 2.5])
    assert found["c"][:2] == [None, None]


@pytest.mark.parametrize(
    ("first", "second", "wanted"),
    [
        (pa.array([1, 2], pa.int8()), pa.array([300, 4]), [1, 2, 300, 4]),
        (pa.array([1, 2]), pa.array([0.5, 4]), [1, 2, 0.5, 4]),
        (pa.nulls(2), pa.array(["a", "b"]), [None, None, "a", "b"]),
        (pa.array([None, None], pa.float64()), pa.array(["a", "b"]), [None, None, "a", "b"]),
        (pa.array(["a", "b"]).dictionary_encode(), pa.array(["c", "a"]), ["a", "b", "c", "a"]),
        (pa.array(["a", "b"], pa.string_view()), pa.array(["c", "a"]), ["a", "b", "c", "a"]),
        (pa.array([1, 2]), pa.array(["3", "4"]), ["1", "2", "3", "4"]),
    ],
)
def test_types_that_drift_between_files_meet_in_one(tmp_path, first, second, wanted):
    save(tmp_path / "a.parquet", pa.table({"v": first, "x": [1, 3]}))
    save(tmp_path / "b.parquet", pa.table({"x": [2, 1], "v": second}))
    result = whole(tmp_path)
    assert cells(result)["v"] == wanted
    assert "v" in result.summary["predictors"]


def test_small_dictionaries_may_join_into_one_that_outgrows_their_codes(tmp_path):
    names = [[f"{file}{level}" for level in range(100)] * 3 for file in "ab"]
    for file, own in zip("ab", names, strict=True):
        save(tmp_path / "in" / f"{file}.parquet", pd.DataFrame({"g": pd.Categorical(own)}))
    whole(tmp_path / "in", output=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet")["g"].to_pylist() == names[0] + names[1]


@pytest.mark.parametrize(
    ("first", "second"), [([2**60 + 1], [0.5]), ([dt.date(2024, 1, 1)], [1.5]), ([[1]], ["a"])]
)
def test_drift_that_would_change_a_value_is_refused(tmp_path, first, second):
    save(tmp_path / "a.parquet", pa.table({"v": first}))
    save(tmp_path / "b.parquet", pa.table({"v": second}))
    with pytest.raises(DataError, match=r'\.parquet: column "v" is'):
        whole(tmp_path)


def test_views_within_nested_columns_are_read(tmp_path):
    kind = pa.struct([("tags", pa.list_(pa.string_view()))])
    table = pa.table({"v": pa.array([{"tags": ["a"]}] * 300, kind), "x": np.arange(300) % 7})
    result = squashcli.squash(save(tmp_path / "t.parquet", table), rows=50)
    assert result.table["v"][0].as_py() == {"tags": ["a"]}


@pytest.mark.parametrize("row", [0, 15_000])
def test_parquet_text_that_is_not_utf8_is_refused_by_name(tmp_path, row):
    text = pa.array([b"a"] * row + [b"\xff"]).view(pa.string())
    with pytest.raises(DataError, match=r"t\.parquet"):
        whole(save(tmp_path / "t.parquet", pa.table({"v": text})))


def test_numbers_stored_as_text_in_parquet_are_remarked_on(tmp_path):
    path = save(tmp_path / "t.parquet", pa.table({"v": [str(row / 4) for row in range(50)]}))
    assert "save it with a numeric type" in said(whole(path))
