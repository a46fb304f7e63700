"""Folders, globs and URLs. S3 is moto's server, started here on 127.0.0.1."""

import errno
import os
import threading

import pandas as pd
import pytest

import squashcli
from squashcli import DataError, UsageError
from squashcli.reporting import Reporter
from squashcli.tables.sources.paths import find_sources
from tests.reading import cells, said, save, whole
from tests.support import PREDICTORS, loans


def part(*values):
    return pd.DataFrame({"x": values})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_key_value_folders_become_columns(tmp_path, suffix):
    folders = [
        "year=2023/shop=01/town=a%2Fb",
        "year=2024/shop=10/town=__HIVE_DEFAULT_PARTITION__",
    ]
    for place, folder in enumerate(folders):
        save(tmp_path / folder / f"p.{suffix}", part(place))
    wanted = {"x": [0, 1], "year": [2023, 2024], "shop": ["01", "10"], "town": ["a/b", None]}
    assert cells(whole(tmp_path)) == wanted
    assert cells(whole(tmp_path / "year=2023")) == {key: own[:1] for key, own in wanted.items()}


def test_files_with_other_keys_are_refused(tmp_path):
    save(tmp_path / "year=2023/p.csv", part(1))
    save(tmp_path / "z.csv", part(2))
    with pytest.raises(DataError, match=r'z\.csv lacks the column "year"'):
        whole(tmp_path)


@pytest.mark.parametrize("pattern", ["", "*", "**", "**/?.csv"])
def test_markers_are_passed_over_in_a_folder_or_a_glob(tmp_path, pattern):
    save(tmp_path / "a.csv", part(1))
    save(tmp_path / "more/b.csv", part(2))
    for marker in ("_SUCCESS", ".a.csv.crc", ".c.csv.1234.partial"):
        save(tmp_path / marker, "not a table")
    assert cells(whole(tmp_path / pattern)) == {"x": [1, 2]}


@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("pattern", ["", "*", "**", "**/*", "*/*/*", "d*/**/0*"])
class TestEveryWayToListAFolder:
    @pytest.fixture
    def source(self, tmp_path, scheme, pattern):
        for place, folder in enumerate(["day=1/a", "day=NULL/b", "_temporary/0", "day=1/.staging"]):
            path = save(tmp_path / folder / "p.parquet", part(place))
            path.rename(path.with_name("000000_0"))
        save(tmp_path / "day=1/a/000001_0._COPYING_", "half")
        return f"{scheme}{tmp_path}/{pattern}"

    def test_it_holds_the_live_files(self, source):
        assert cells(whole(source)) == {"x": [0, 1], "day": [1, None]}

    @pytest.mark.parametrize("link", ["day=1/a/000002_0", "day=2"])
    def test_a_link_to_nothing_is_an_error(self, tmp_path, source, link):
        (tmp_path / link).symlink_to("unmounted")
        with pytest.raises(DataError, match=f"{link} is a link to nothing"):
            whole(source)

    def test_a_folder_that_cannot_be_read_is_an_error(self, tmp_path, source, monkeypatch):
        def scandir(folder, real=os.scandir):  # root may read any folder
            if str(folder).endswith("day=NULL"):
                raise PermissionError(errno.EACCES, "")
            return real(folder)

        monkeypatch.setattr(os, "scandir", scandir)
        with pytest.raises(DataError, match="day=NULL: Permission denied"):
            whole(source)


def test_a_linked_folder_is_followed_but_not_in_a_circle(tmp_path):
    save(tmp_path / "far/t.csv", part(1))
    (tmp_path / "near").mkdir()
    (tmp_path / "near/link").symlink_to("../far")
    assert cells(whole(tmp_path / "near")) == {"x": [1]}
    (tmp_path / "far/back").symlink_to("../near")
    with pytest.raises(DataError, match="link to a folder above it"):
        whole(tmp_path / "near")


def test_a_glob_or_the_format_vouches_for_other_suffixes(tmp_path):
    save(tmp_path / "a.psv", "x\n1\n")
    assert cells(whole(tmp_path / "*.psv")) == cells(whole(tmp_path, format="csv")) == {"x": [1]}
    with pytest.raises(UsageError, match=r"--format cannot be used with .*b\.csv, which is CSV"):
        whole(save(tmp_path / "b.csv", part(1)), format="parquet")


def test_other_files_in_a_folder_are_named(tmp_path):
    save(tmp_path / "a.csv", part(1))
    save(tmp_path / "b.xlsx", "")
    assert '"b.xlsx"' in said(whole(tmp_path))


def test_a_name_that_exists_is_not_a_pattern(tmp_path):
    save(tmp_path / "t1.csv", part(1))
    assert cells(whole(save(tmp_path / "t[1].csv", part(2)))) == {"x": [2]}


def test_parquet_may_carry_the_name_of_its_codec(tmp_path):
    save(tmp_path / "t.parquet", part(1)).rename(tmp_path / "t.parquet.gzip")
    assert cells(whole(tmp_path)) == {"x": [1]}


def test_a_file_twice_or_a_mix_of_formats_is_refused(tmp_path):
    path = save(tmp_path / "a.csv", part(1))
    with pytest.raises(UsageError, match="given twice"):
        whole([tmp_path, path.as_uri()])
    with pytest.raises(UsageError, match="mixes Parquet and CSV"):
        whole([path, save(tmp_path / "b.parquet", part(2))])


def test_a_url_that_cannot_be_read_is_named_without_its_keys():
    with pytest.raises(UsageError, match=r"^nonsense://bucket/t\.csv is not a URL"):
        whole("nonsense://key:se/cret@bucket/t.csv?token=secret")


class Store:
    """moto's S3, with short pages, a log of requests, and reads that can be made to fail."""

    def __init__(self, application):
        self.application, self.requests, self.is_broken = application, [], False

    def __call__(self, request, respond):
        if "list-type=2" in request["QUERY_STRING"]:
            request["QUERY_STRING"] = request["QUERY_STRING"].replace("max-keys=1000", "max-keys=2")
        self.requests.append(f"{request['PATH_INFO']}?{request['QUERY_STRING']}")
        if self.is_broken and "day=3" in request["PATH_INFO"] and "HTTP_RANGE" in request:
            respond("403 Forbidden", [("Content-Length", "0")])
            return []
        return self.application(request, respond)

    def url(self, path):
        options = f"scheme=http&region=us-east-1&endpoint_override={self.address}"
        return f"s3://made-up:secret@loans/{path}?{options}"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    for day in range(5):
        frame = loans(200, day)[[*PREDICTORS, "bad"]]
        for suffix in ("parquet", "csv.gz"):
            save(folder / suffix.partition(".")[0] / f"day={day}" / f"part.{suffix}", frame)
    squashcli.moments(folder / "csv", response="bad", output=folder / "moments.parquet")
    return folder


@pytest.fixture(scope="module")
def store(local):
    moto = pytest.importorskip("moto.server")
    from pyarrow import fs
    from werkzeug.serving import make_server

    store = Store(moto.create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, store, threaded=True)
    store.address = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        s3, _ = fs.FileSystem.from_uri(store.url("") + "&allow_bucket_creation=true")
        s3.create_dir("loans")
        for path in filter(lambda path: path.is_file(), local.rglob("*")):
            with s3.open_output_stream(f"loans/{path.relative_to(local)}", None) as file:
                file.write(path.read_bytes())
        yield store
    server.shutdown()


@pytest.mark.parametrize("path", ["parquet", "csv/", "parquet/day=*/*.parquet", "moments.parquet"])
def test_s3_gives_the_squash_of_the_same_files_on_disk(store, local, path):
    found, wanted = (
        squashcli.squash(source, rows=100, response="bad")
        for source in (store.url(path), local / path)
    )
    assert found.summary["rows_in"] == 1000
    assert found.table.equals(wanted.table)


def test_a_listing_is_followed_over_its_pages(store):
    store.requests.clear()
    names = [source.name for source in find_sources([store.url("parquet")], Reporter())]
    assert names == [f"s3://loans/parquet/day={day}/part.parquet" for day in range(5)]
    assert sum("continuation-token" in request for request in store.requests) >= 2


@pytest.mark.parametrize("folder", ["parquet", "csv"])
def test_a_failed_read_names_the_object_and_writes_nothing(store, tmp_path, monkeypatch, folder):
    monkeypatch.setattr(store, "is_broken", True)
    with pytest.raises(DataError, match=f"cannot read s3://loans/{folder}/day=3/part") as caught:
        squashcli.moments(store.url(folder), output=tmp_path / "m.parquet")
    assert "secret" not in str(caught.value)
    assert not list(tmp_path.iterdir())


def test_an_absent_object_is_named_without_the_keys(store):
    with pytest.raises(DataError, match=r"^s3://loans/none\.csv: no such file"):
        squashcli.moments(store.url("none.csv"))
