"""Parquet as warehouses, Spark and pandas write it, alone and beside files of other types."""

import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli import DataError
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch
from squashcli.scan.identity import fingerprint
from squashcli.tables.opening import open_table
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.table import load
from tests.reading import cells, said, save, whole
from tests.support import loans, run

FRAME = loans(600)[["age", "debt", "region", "bad"]]


def table(**columns):
    return pa.table({**FRAME.to_dict("list"), **columns})


def estimates(source, **options):
    fitted = squashcli.fit(source, response="bad", **options).table
    return dict(zip(fitted["term"].to_pylist(), fitted["estimate"].to_pylist(), strict=True))


@pytest.mark.parametrize(
    "kind", [pa.decimal128(38, 9), pa.decimal256(50, 20), pa.decimal32(8, 4)], ids=str
)
def test_a_decimal_is_its_nearest_float(tmp_path, kind):
    debt = FRAME.debt.where(FRAME.age % 9 > 0, 999.9)
    path = save(tmp_path / "t.parquet", table(debt=pa.array([Decimal(str(v)) for v in debt], kind)))
    how = {
        "missing": "999.9",
        "formula": "debt + cut(debt, 0.2817)",
        "where": "debt is distinct from 0.3",
    }
    assert estimates(path, **how) == pytest.approx(estimates(table(debt=debt), **how), rel=1e-9)


def test_int96_keeps_far_dates_also_within_a_list(tmp_path):
    ends = [dt.datetime(9999, 12, 31, 23, 59, 59, 999_999), dt.datetime(1, 1, 1), None] * 200
    rows = table(end=ends, ends=[[end] for end in ends])
    save(tmp_path / "t.parquet", rows, use_deprecated_int96_timestamps=True, store_schema=False)
    whole(tmp_path / "t.parquet", output=tmp_path / "out.parquet")
    found = pq.read_table(tmp_path / "out.parquet")
    assert found["end"].type == pa.timestamp("us")
    assert found.select(["end", "ends"]).to_pylist() == rows.select(["end", "ends"]).to_pylist()


def test_int96_from_spark_is_an_instant(tmp_path):
    rows = pa.table({"end": [FAR], "ends": [{"last": FAR}], "x": [1]})
    how = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter(tmp_path / "t.parquet", rows.schema, **how) as writer:
        writer.write_table(rows)
        writer.add_key_value_metadata({"org.apache.spark.sql.parquet.row.metadata": "{}"})
    instant = FAR.replace(tzinfo=dt.UTC)
    assert cells(whole(tmp_path)) == {"end": [instant], "ends": [{"last": instant}], "x": [1]}


def test_int96_has_the_fingerprint_that_format_1_gave_it(tmp_path):
    rows = pa.table({"end": [dt.datetime(9999, 12, 31), None, dt.datetime(2021, 3, 4)]})
    path = save(tmp_path / "t.parquet", rows, use_deprecated_int96_timestamps=True)
    opened = open_table(find_sources([str(path)], Reporter()), TYPED, Reporter())
    now, _ = load(next(opened.pieces(Reporter())), opened.schema)
    assert fingerprint(Batch(now)) == fingerprint(Batch(pq.read_table(path)))


IDS = [uuid.UUID(int=(row % 60) << 70 | 255) for row in range(600)]


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.binary()], ids=str)
def test_a_key_of_bytes_is_an_id_that_keeps_groups_whole(tmp_path, kind):
    path = save(tmp_path / "t.parquet", table(key=pa.array([own.bytes for own in IDS], kind)))
    held = tmp_path / "held.parquet"
    kept = whole(path, holdout=0.3, split_by="key", holdout_output=held).table["key"]
    assert kept.type == kind
    assert len({*kept.to_pylist()}) + len({*pq.read_table(held)["key"].to_pylist()}) == 60
    assert 'an id): "key"' in said(whole(path))


def test_a_uuid_is_its_text_in_csv_in_expressions_and_in_groups(tmp_path):
    rows = table(key=pa.array([own.bytes for own in IDS], pa.uuid()))
    how = {"holdout": 0.3, "split_by": "key", "where": f"key != '{IDS[1]}'"}
    whole(rows, output=tmp_path / "out.csv", **how)
    as_text = whole(table(key=list(map(str, IDS))), **how)
    assert pd.read_csv(tmp_path / "out.csv").key.tolist() == cells(as_text)["key"]


def test_unmarked_text_is_text_and_is_written_as_it_came(tmp_path):
    regions = FRAME.region.replace("east", "Łódź")
    path = save(tmp_path / "t.parquet", table(region=regions.str.encode("utf-8")))
    how = {"missing": "west", "where": "region not like 's%'"}
    assert estimates(path, **how) == pytest.approx(estimates(table(region=regions), **how))
    assert {*cells(whole(path, missing="west"))["region"]} == {
        "Łódź".encode(),
        b"north",
        b"south",
        None,
    }
    whole(path, output=tmp_path / "out.csv")
    assert pd.read_csv(tmp_path / "out.csv").region.tolist() == regions.tolist()


def test_what_pandas_stores_comes_back_from_a_process_without_pandas(tmp_path):
    frame = FRAME.assign(
        month=pd.PeriodIndex.from_ordinals(600 + FRAME.age % 5, freq="M"),
        span=pd.arrays.IntervalArray.from_arrays(FRAME.age, FRAME.age + 1),
        wait=pd.to_timedelta(FRAME.age, "D"),
        shop=pd.Categorical(FRAME.age % 3),
    )
    frame.set_axis(pd.Index(FRAME.debt * 2, name="place")).to_parquet(tmp_path / "t.parquet")
    run("moments", "t.parquet", "--response", "bad", "-o", "m.parquet", cwd=tmp_path)
    run("squash", "m.parquet", "-n", 600, "-o", "s.parquet", cwd=tmp_path).check_returncode()
    found = pd.read_parquet(tmp_path / "s.parquet")
    pd.testing.assert_frame_equal(
        found[["month", "span", "wait"]], frame[["month", "span", "wait"]]
    )
    terms = {term.partition("[")[0]: term for term in estimates(tmp_path / "s.parquet")}
    assert [*terms][1:] == ["age", "debt", "region", "shop"]
    assert terms["shop"] == "shop[2]"


VIEW = pa.string_view()
NESTED = {
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(2400.0).reshape(600, 2, 2)),
    "vector": pa.array([[row, 0.5] for row in range(600)], pa.list_(pa.float32(), 2)),
    "large list": pa.array(
        [[f"a text of some length {row}"] for row in range(600)], pa.large_list(VIEW)
    ),
    "map": pa.array([[("k", str(row))] for row in range(600)], pa.map_(VIEW, VIEW)),
    "fixed list": pa.array([[str(row)] for row in range(600)], pa.list_(VIEW, 1)),
    "list view": pa.array(
        [[row] if row % 3 else None for row in range(600)], pa.list_view(pa.int64())
    ),
    "json": pa.array([f'{{"a": {row}}}' for row in range(600)], pa.json_()),
}


@pytest.mark.parametrize("name", NESTED)
def test_a_nested_column_rides_along(tmp_path, name):
    path = save(tmp_path / "t.parquet", table(row=range(600), own=NESTED[name]))
    how = {"holdout": 0.2, "holdout_output": tmp_path / "held.parquet", "missing": "-1"}
    squashcli.moments(path, pool=200, where="age > 20", output=tmp_path / "m.parquet", **how)
    squashcli.squash(
        tmp_path / "m.parquet", rows=50, method="random", output=tmp_path / "s.parquet"
    )
    for found in (pq.read_table(tmp_path / f"{file}.parquet") for file in ("s", "held")):
        values = NESTED[name].to_pylist()
        assert found["own"].to_pylist() == [values[row] for row in found["row"].to_pylist()]
        assert found["own"].type == NESTED[name].type or "view" in str(NESTED[name].type)


NOON, FAR = dt.datetime(2024, 1, 1, 12), dt.datetime(9999, 12, 31)
DRIFTS = {
    "signs": (pa.array([-1]), pa.array([2**64 - 1], pa.uint64()), [-1, 2**64 - 1]),
    "long and whole": (pa.array([2**60 + 1]), pa.array([2.0]), [2**60 + 1, 2]),
    "int and decimal": (pa.array([2**63 - 1]), pa.array([Decimal("0.25")]), [2**63 - 1, 0.25]),
    "scales": (
        pa.array([Decimal(7)], pa.decimal128(38)),
        pa.array([Decimal("0.07")], pa.decimal128(38, 9)),
        [7, Decimal("0.07")],
    ),
    "decimal and single": (
        pa.array([Decimal("1234567.89")], pa.decimal128(38, 9)),
        pa.array([0.5], pa.float32()),
        [1234567.89, 0.5],
    ),
    "flag and int": (pa.array([True]), pa.array([0]), [1, 0]),
    "date and time": (pa.array([FAR.date()]), pa.array([NOON], pa.timestamp("ns")), [FAR, NOON]),
    "units": (
        pa.array([NOON], pa.timestamp("ns")),
        pa.array([FAR], pa.timestamp("ms")),
        [NOON, FAR],
    ),
    "zones": (
        pa.array([NOON], pa.timestamp("us", "Asia/Tokyo")),
        pa.array([NOON], pa.timestamp("us", "UTC")),
        [NOON.replace(tzinfo=dt.UTC)] * 2,
    ),
    "marks": (pa.array([b"a"]), pa.array(["b"]), ["a", "b"]),
    "uuids": (pa.array([IDS[0].bytes], pa.uuid()), pa.array(["b"]), [str(IDS[0]), "b"]),
    "no values": (pa.array([None], pa.int32()), pa.array([NOON]), [None, NOON]),
    "fields": (
        pa.array([{"a": 1}]),
        pa.array([{"a": 2, "b": 3}]),
        [{"a": 1, "b": None}, {"a": 2, "b": 3}],
    ),
}


@pytest.mark.parametrize("name", DRIFTS)
@pytest.mark.parametrize("step", [1, -1])
def test_drift_loses_nothing(tmp_path, name, step):
    *own, wanted = DRIFTS[name]
    for file, values in zip("ab", own[::step], strict=True):
        save(tmp_path / f"{file}.parquet", pa.table({"v": values, "x": [ord(file)]}))
    assert cells(whole(tmp_path, predictors="x"))["v"] == wanted[::step]


def test_a_missing_code_matches_in_each_type_that_a_column_has(tmp_path):
    kinds = [pa.float32(), pa.float64(), pa.decimal128(38, 9)]
    for place, kind in enumerate(kinds):
        values = pa.array(["-999.9", str(place)]).cast(kind)
        save(tmp_path / f"{place}.parquet", pa.table({"v": values}))
    assert cells(whole(tmp_path, missing="-999.9"))["v"] == [None, 0, None, 1, None, 2]


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
class TestColumnsThatOnlySomeFilesHave:
    @pytest.fixture
    def folder(self, tmp_path, suffix):
        save(tmp_path / f"1.{suffix}", FRAME[:400])
        save(tmp_path / f"2.{suffix}", FRAME[400:].assign(gate="b4", fee=1.5))
        return tmp_path

    def test_a_new_one_is_null_before_and_no_predictor(self, folder):
        result = whole(folder, response="bad")
        assert cells(result)["gate"] == [None] * 400 + ["b4"] * 200
        assert cells(result)["fee"] == [None] * 400 + [1.5] * 200
        assert result.summary["predictors"] == ["age", "debt", "region"]
        assert 'only some files have "gate", "fee"' in said(result)

    def test_one_with_a_role_is_refused(self, folder):
        for role in ("predictors", "weights", "response", "strata", "match", "categorical"):
            with pytest.raises(DataError, match=r'1\..* lacks the column "fee" of .*2\.'):
                whole(folder, **{role: "fee"})

    def test_a_predictor_that_stops_is_refused_unless_ignored_or_filled(self, folder, suffix):
        save(folder / f"3.{suffix}", FRAME[:9].rename(columns={"debt": "owed"}))
        for command, how in [
            (whole, {}),
            (squashcli.predict, {"model": squashcli.fit(FRAME, response="bad")}),
        ]:
            with pytest.raises(DataError, match=r'3\..* lacks the column "debt"'):
                command(folder, **how)
        result = whole(folder, ignore="debt", derive="both = coalesce(debt, owed)")
        assert cells(result)["both"] == [*FRAME.debt, *FRAME.debt[:9]]


DAYS = pd.Timestamp("2020-01-01 13:30") + pd.to_timedelta((FRAME.debt * 900).astype(int), "D")
SPELLINGS = {
    "parquet": DAYS,
    "iso": DAYS.astype(str),
    "sas": DAYS.dt.strftime("%d%b%Y:%H:%M:%S").str.upper(),
    "oracle": DAYS.dt.strftime("%d-%b-%y %I.%M.%S.%f %p").str.upper(),
    "sql server": DAYS.dt.strftime("%b %e %Y %l:%M%p"),
    "datetimeoffset": DAYS.dt.strftime("%Y-%m-%d 14:%M:%S.0000000 +01:00"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_date_is_left_out_unless_named_and_then_is_its_days(tmp_path, name):
    suffix = "parquet" if name == "parquet" else "csv"
    path = save(tmp_path / f"t.{suffix}", FRAME.assign(opened=SPELLINGS[name]))
    assert 'a date): "opened"' in said(whole(path, response="bad"))
    days = FRAME.assign(opened=(DAYS - pd.Timestamp(0)) / pd.Timedelta(days=1))
    wanted = pytest.approx(estimates(days, formula="age + opened"), rel=1e-6)
    assert estimates(path, formula="age + opened") == wanted
    assert estimates(whole(path, response="bad", predictors="age,opened")) == wanted
