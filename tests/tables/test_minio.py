"""Folders, globs and a Delta Lake table on a real MinIO server."""

import pytest
from pyarrow import fs

import squashcli
from squashcli import DataError, UsageError
from squashcli.reporting import Reporter
from squashcli.tables.sources.paths import find_sources
from tests import servers
from tests.reading import save, whole
from tests.support import PREDICTORS, loans


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    deltalake = pytest.importorskip("deltalake")
    folder = tmp_path_factory.mktemp("loans")
    for day in range(3):
        frame = loans(200, day)[[*PREDICTORS, "bad"]]
        save(folder / f"csv/day={day}/part.csv.gz", frame)
        path = save(folder / f"hive/day={day}/part.parquet", frame)
        path.rename(path.with_name("000000_0"))
        save(folder / f"parquet/day={day}/part.parquet", frame)
        deltalake.write_deltalake(folder / "delta", frame, mode="append", partition_by="region")
    save(folder / "parquet/_temporary/0/day=3/part.parquet", frame)
    deltalake.DeltaTable(folder / "delta").delete("age > 60")
    return folder


@pytest.fixture(scope="module")
def url(local):
    with servers.minio() as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")

        def url(path):
            options = f"scheme=http&region=us-east-1&endpoint_override={address}"
            return f"s3://{servers.KEY}:{servers.SECRET}@loans/{path}?{options}"

        store, _ = fs.FileSystem.from_uri(url("") + "&allow_bucket_creation=true")
        store.create_dir("loans")
        fs.copy_files(str(local), "loans", destination_filesystem=store)
        yield url


@pytest.mark.parametrize(
    "path", ["parquet", "csv/", "hive", "parquet/**/*.parquet", "csv/day=*", "h*/*/*", "delta"]
)
def test_the_squash_is_that_of_the_same_files_on_disk(url, local, path):
    found, wanted = (
        squashcli.squash(source, rows=100, response="bad", method="random")
        for source in (url(path), local / path)
    )
    assert found.summary["rows_in"] == 600 or path == "delta"
    assert found.table.equals(wanted.table)


@pytest.mark.parametrize("path", ["delta/*/*.parquet", "delta/region=west", ""])
def test_the_files_of_a_delta_table_are_refused(url, path):
    with pytest.raises(UsageError, match=r"^s3://loans/delta is a table of Delta Lake"):
        whole(url(path))


def test_an_object_that_is_replaced_is_noticed(url):
    store, path = fs.FileSystem.from_uri(url("other/t.csv"))

    def put(text):
        with store.open_output_stream(path) as file:
            file.write(text)

    put(b"x\n1\n")
    (source,) = find_sources([url("other")], Reporter())
    source.check_unchanged()
    put(b"x\n1\n2\n")
    with pytest.raises(DataError, match="changed while it was read"):
        source.check_unchanged()
