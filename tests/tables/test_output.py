"""A written table reads back, and appears whole or not at all."""

import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli.tables.output.atomic import atomic, held_back, publish
from squashcli.tables.output.writers import stream_table, write_table
from tests.reading import cells, save, whole
from tests.support import loans


def random_table(rng):
    def gappy(values):
        return pa.array(values, mask=rng.random(40) < 0.2)

    words = ["w" + "".join(rng.choice(list('ab ,;"\t\n\r|é'), rng.integers(6))) for _ in range(40)]
    return pa.table(
        {
            "row": np.arange(40),
            "real": gappy(rng.normal(size=40) * 10.0 ** rng.integers(-90, 90, 40)),
            "whole": gappy(rng.integers(-(10**14), 10**14, 40)),
            "flag": gappy(rng.random(40) < 0.5),
            'odd, "name";': gappy(np.array(words)),
        }
    )


@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "csv.gz", "tsv.bz2", "csv.zst"])
def test_a_written_table_reads_back(tmp_path, suffix):
    for seed in range(3):
        table = random_table(np.random.default_rng(seed))
        at_once, streamed = (str(tmp_path / f"{name}{seed}.{suffix}") for name in "ab")
        write_table(at_once, table)
        with stream_table(streamed) as write:
            for rows in (table[:0], table[:7], table[7:]):
                write(rows)
        assert cells(whole(at_once)) == cells(whole(streamed)) == table.to_pydict()


def test_batches_of_different_types_are_written_in_one_that_holds_all(tmp_path):
    with stream_table(str(tmp_path / "t.parquet")) as write:
        write(pa.table({"a": [1], "b": pa.array([None], pa.float64()), "c": [7]}))
        write(pa.table({"a": [0.5], "b": ["x"], "c": ["007"]}))
    found = pq.read_table(tmp_path / "t.parquet").to_pydict()
    assert found == {"a": [1, 0.5], "b": [None, "x"], "c": ["7", "007"]}


def test_an_error_while_writing_leaves_the_old_file(tmp_path):
    path = save(tmp_path / "t.csv", "old")
    with pytest.raises(KeyboardInterrupt), atomic(str(path)) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["t.csv"])


def test_a_replaced_file_keeps_its_permissions_and_its_links(tmp_path):
    path = save(tmp_path / "t.csv", "old")
    path.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(path)
    with atomic(str(tmp_path / "link.csv")) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_failed_run_changes_none_of_its_outputs(tmp_path):
    path = save(tmp_path / "in" / "t.csv", loans(500))
    names = {"output": "s.parquet", "holdout_output": "held.csv", "report": "r.html"}
    outputs = {option: save(tmp_path / name, "old") for option, name in names.items()}
    with pytest.raises(squashcli.QualityError):
        squashcli.squash(path, rows=4, response="bad", holdout=0.2, strict=True, **outputs)
    assert [file.read_text() for file in outputs.values()] == ["old"] * 3
    assert len(os.listdir(tmp_path)) == 4


def test_a_failed_rename_puts_back_the_files_before_it(tmp_path):
    old = save(tmp_path / "old.csv", "old")
    with held_back() as files:
        for name in ("old.csv", "new.csv", "blocked.csv"):
            with atomic(str(tmp_path / name)) as file:
                file.write(b"new")
        (tmp_path / "blocked.csv").mkdir()
        with pytest.raises(squashcli.DataError, match=r"cannot write .*blocked\.csv"):
            publish(files)
    assert (old.read_text(), sorted(os.listdir(tmp_path))) == ("old", ["blocked.csv", "old.csv"])
