"""Damaged, foreign and newer files are refused by name."""

import copy
import hashlib
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli import DataError, SquashError, UsageError
from tests.reading import save
from tests.support import PREDICTORS, loans


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    source = save(folder / "t.csv", loans(120)[[*PREDICTORS, "bad"]])
    squashcli.moments(source, response="bad", match="age:region", output=folder / "m.parquet")
    return folder / "m.parquet"


def stamp_of(path):
    return json.loads(pq.read_metadata(path).metadata[b"squashcli"])


def restamped(path, stamp, target, rows=None):
    """With a checksum that fits, as a faulty writer would leave it."""
    text = json.dumps(stamp).encode()
    metadata = {"squashcli": text, "squashcli.sha256": hashlib.sha256(text).hexdigest()}
    rows = pq.read_table(path) if rows is None else rows
    return save(target, rows.replace_schema_metadata(metadata))


@pytest.mark.parametrize("command", [squashcli.show, squashcli.merge, squashcli.moments])
def test_a_newer_format_asks_for_an_upgrade(good, tmp_path, command):
    path = restamped(good, stamp_of(good) | {"format_version": 4}, tmp_path / "new.parquet")
    with pytest.raises(DataError, match=r"new.parquet has format version 4.*Upgrade"):
        command(path)


def test_a_foreign_file_is_named(good, tmp_path):
    table = save(tmp_path / "table.parquet", pa.table({"a": [1]}))
    for command in (squashcli.merge, squashcli.show):
        with pytest.raises(DataError, match=r"table.parquet is not a"):
            command(table)
    with pytest.raises(UsageError, match=r"m.parquet is a moments file and .*table.parquet is not"):
        squashcli.squash([good, table], rows=5)
    with pytest.raises(DataError, match=r"m.parquet is not a model file"):
        squashcli.predict(table, model=good, output=tmp_path / "out.csv")


@pytest.mark.parametrize("edit", [lambda rows: rows[:50], lambda rows: rows.drop_columns("age")])
def test_a_pool_that_was_edited_is_refused(good, tmp_path, edit):
    path = restamped(good, stamp_of(good), tmp_path / "cut.parquet", edit(pq.read_table(good)))
    with pytest.raises(DataError, match=r"cut.parquet is damaged"):
        squashcli.squash(path, rows=50)


def test_a_changed_byte_is_refused_by_name_or_changes_nothing(good, tmp_path):
    data, rng, refused = good.read_bytes(), random.Random(0), 0
    wanted = squashcli.merge(good).table
    for trial in range(150):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            found = squashcli.merge(save(tmp_path / f"{trial}.parquet", bytes(damaged))).table
        except DataError as error:
            assert f"{trial}.parquet" in str(error)
            refused += 1
        else:
            assert found.to_pydict() == wanted.to_pydict()
    assert refused > 75


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def test_no_stamp_makes_a_crash(good, tmp_path):
    original, rng, refused = stamp_of(good), random.Random(0), 0
    paths = [path for path in places(original) if path and path[0] != "summary"]
    junk = [None, -1, 10**30, 1.5, "x", "", [], {}, ["x"], [[1]], {"x": 1}, True]
    for trial in range(300):
        stamp = parent = copy.deepcopy(original)
        *route, key = rng.choice(paths)
        for step in route:
            parent = parent[step]
        if rng.random() < 0.2:
            del parent[key]
        else:
            parent[key] = rng.choice(junk)
        try:
            squashcli.merge(restamped(good, stamp, tmp_path / f"{trial}.parquet"))
        except SquashError as error:
            assert f"{trial}.parquet" in str(error), (route, key)
            refused += 1
    assert refused > 200
