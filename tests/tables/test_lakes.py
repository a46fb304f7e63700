"""Delta Lake gives its live rows. Iceberg, Hudi and a lake's bare files are refused."""

import datetime as dt
import decimal
import json
import struct
import zlib

import pyarrow as pa
import pytest

import squashcli
from squashcli import DataError, UsageError
from tests.reading import cells, save, whole

deltalake = pytest.importorskip("deltalake")
ROWS = pa.table({"row": range(12), "x y": [row % 5 for row in range(12)]})


def by_row(result):
    return result.table.drop_columns("squash_weight").sort_by("row").to_pydict()


@pytest.mark.parametrize("settings", [{}, {"delta.columnMapping.mode": "name"}], ids=str)
def test_deletes_updates_and_a_checkpoint_leave_the_live_rows(tmp_path, settings):
    for part in (ROWS[:6], ROWS[6:]):
        deltalake.write_deltalake(tmp_path, part, mode="append", configuration=settings or None)
    table = deltalake.DeltaTable(tmp_path)
    table.delete("row < 2")
    table.create_checkpoint()
    table.delete("row = 7")
    save(tmp_path / "part-of-a-failed-job.parquet", ROWS)
    assert by_row(whole(tmp_path)) == ROWS.take([2, 3, 4, 5, 6, 8, 9, 10, 11]).to_pydict()
    assert squashcli.fit(tmp_path, response="x y", predictors="row").summary["rows"] == 9


@pytest.mark.parametrize(
    "keys",
    [
        pa.array(["a b/%41", "007", None]),
        pa.array([3, -4, None], pa.int32()),
        pa.array([dt.date(2024, 2, 29), dt.date(2025, 1, 1), None]),
        pa.array([dt.datetime(2024, 1, 1, 5), None, None], pa.timestamp("us", "UTC")),
        pa.array([True, False, None]),
        pa.array([decimal.Decimal("1.50"), None, None], pa.decimal128(5, 2)),
    ],
    ids=lambda keys: str(keys.type),
)
def test_partition_keys_have_the_types_of_the_log(tmp_path, keys):
    rows = ROWS[:3].append_column("key", keys)
    deltalake.write_deltalake(tmp_path, rows, partition_by="key")
    found = whole(tmp_path).table.sort_by("row")
    assert found["key"].combine_chunks().equals(keys)


def test_a_column_that_was_added_is_null_in_older_files(tmp_path):
    deltalake.write_deltalake(tmp_path, ROWS[:2])
    later = ROWS[2:4].append_column("new", pa.array([1.5, 2.5]))
    deltalake.write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    assert by_row(whole(tmp_path, predictors="new"))["new"] == [None, None, 1.5, 2.5]


def delete_by_vector(folder, rows):
    """As the protocol lays a vector out: a 64-bit Roaring bitmap, with one container."""
    log = (folder / "_delta_log" / f"{0:020}.json").read_text()
    added = next(own["add"] for own in map(json.loads, log.splitlines()) if "add" in own)
    bitmap = struct.pack(f"<IIHHI{len(rows)}H", 12346, 1, 0, len(rows) - 1, 16, *rows)
    data = struct.pack("<IQI", 1681511377, 1, 0) + bitmap
    framed = b"\1" + struct.pack(">I", len(data)) + data + struct.pack(">I", zlib.crc32(data))
    vector = {"storageType": "p", "pathOrInlineDv": save(folder / "vector.bin", framed).as_uri()}
    vector |= {"offset": 1, "sizeInBytes": len(data), "cardinality": len(rows)}
    actions = [
        {"remove": {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}},
        {"add": added | {"deletionVector": vector}},
    ]
    save(folder / "_delta_log" / f"{1:020}.json", "\n".join(map(json.dumps, actions)))


def test_a_deletion_vector_takes_its_rows_out(tmp_path):
    deltalake.write_deltalake(tmp_path, ROWS, configuration={"delta.enableDeletionVectors": "true"})
    delete_by_vector(tmp_path, [0, 3, 11])
    assert cells(whole(tmp_path))["row"] == [1, 2, 4, 5, 6, 7, 8, 9, 10]


def test_a_live_file_that_is_gone_or_a_damaged_log_is_an_error(tmp_path):
    deltalake.write_deltalake(tmp_path, ROWS)
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(DataError, match="is in the table's log, and not in its folder"):
        whole(tmp_path)
    save(tmp_path / "_delta_log" / f"{1:020}.json", '{"add": {"pa')
    with pytest.raises(DataError, match="cannot read the Delta Lake table"):
        whole(tmp_path)


@pytest.mark.parametrize(
    ("mark", "message"),
    [
        ("_delta_log/0.json", "Delta Lake.*Name that folder alone"),
        ("metadata/v1.metadata.json", "Iceberg.*iceberg_scan"),
        (".hoodie/hoodie.properties", "Hudi.*Export a snapshot"),
    ],
)
@pytest.mark.parametrize("path", ["", "t/data", "t/data/p.parquet", "t/*/*.parquet", "*", "link"])
def test_no_path_reads_the_bare_files_of_a_lake(tmp_path, mark, message, path):
    save(tmp_path / "t" / mark, "{}")
    save(tmp_path / "t/data/p.parquet", ROWS)
    if path == "link":
        (tmp_path / "link").symlink_to("t/data")
    with pytest.raises(UsageError, match=f"/t is a table of {message}"):
        whole(tmp_path / path)


def test_a_folder_that_is_only_called_metadata_is_no_iceberg(tmp_path):
    save(tmp_path / "metadata/p.parquet", ROWS)
    assert cells(whole(tmp_path)) == ROWS.to_pydict()
