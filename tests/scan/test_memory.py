"""What the pass holds at a time, and how many cores it takes."""

import numpy as np
import pyarrow as pa
import pytest

import squashcli
from squashcli import limits
from squashcli.process import usable_cores
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan, scan
from squashcli.scan.workers import start_workers
from squashcli.sums.moments import Accumulator
from squashcli.tables.opening import open_table
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.paths import find_sources
from tests.reading import save, small_pieces


@pytest.mark.parametrize(("room", "most"), [(1, 1), (3 * 4500, 3)])
def test_the_pieces_in_flight_are_bounded_in_bytes(tmp_path, monkeypatch, room, most):
    small_pieces(monkeypatch)
    monkeypatch.setattr(limits, "BYTES_IN_FLIGHT", room)
    rows = pa.table({"x": np.arange(10_000.0)})
    path = save(tmp_path / "t.parquet", rows, row_group_size=500, use_dictionary=False)
    table = open_table(find_sources([str(path)], Reporter()), Dialect(), Reporter())
    begun, ahead = [], []
    with start_workers(64) as workers:
        for _ in scan(Scan(table, workers, Reporter()), lambda: begun.append(1) or id):
            ahead.append(len(begun) - len(ahead))
    assert (len(ahead), max(ahead)) == (20, most)


def test_a_kept_row_does_not_keep_its_pieces_text(tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    notes = [f"{row:05}" * 200 for row in range(10_000)]
    rows = pa.table({"row": np.arange(10_000), "x": np.arange(10_000) % 7, "note": notes})
    path, held, add = save(tmp_path / "t.parquet", rows, row_group_size=500), [], Accumulator.add

    def watched(total, sums, pool):
        held.append(pool.rows.get_total_buffer_size())
        add(total, sums, pool)

    monkeypatch.setattr(Accumulator, "add", watched)
    pool = squashcli.moments(path, pool=200, predictors="x", threads=1).table
    assert pool["note"].to_pylist() == [notes[row] for row in pool["row"].to_pylist()]
    assert held[-1] < 500 * 1000 / 10


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "9900000 100000\n"}, 64),
        ({"jobs/cpu.max": "50000 100000\n", "jobs/ours/cpu.max": "max 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_the_cores_are_within_the_cpu_quota(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    save(tmp_path / "proc/self/cgroup", "0::/jobs/ours\n")
    for name, text in files.items():
        save(tmp_path / "sys/fs/cgroup" / name, text)
    assert usable_cores(tmp_path) == cores
