"""Threads and a Dask cluster of real processes give the same result."""

import os
import signal

import numpy as np
import pytest

import squashcli
from squashcli import DataError
from squashcli.reporting import Reporter
from tests.reading import save, small_pieces
from tests.support import PREDICTORS, loans

OPTIONS = {"rows": 200, "response": "bad", "pool": 1000, "holdout": 0.1}
FRAME = loans(8000)[["id", *PREDICTORS, "bad"]]


@pytest.fixture(params=["csv", "parquet"])
def table(request, tmp_path, monkeypatch):
    small_pieces(monkeypatch, csv_bytes=16_384)
    how = {"row_group_size": 500} if request.param == "parquet" else {}
    return save(tmp_path / f"t.{request.param}", FRAME.sort_values("debt"), **how)


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


def assert_same(found, wanted):
    assert found.table["id"].equals(wanted.table["id"])
    np.testing.assert_allclose(found.table["squash_weight"], wanted.table["squash_weight"], 1e-9)


def test_the_count_of_threads_changes_nothing(table):
    one = squashcli.squash(table, threads=1, **OPTIONS)
    for threads in (2, 5):
        assert_same(squashcli.squash(table, threads=threads, **OPTIONS), one)


def test_dask_gives_what_threads_give(table, cluster):
    options = OPTIONS | {"refine": True}
    found = squashcli.squash(table, scheduler=cluster.scheduler_address, **options)
    assert_same(found, squashcli.squash(table, threads=1, **options))


def test_a_bad_cell_on_a_worker_is_reported_as_at_home(tmp_path, monkeypatch, cluster):
    small_pieces(monkeypatch, csv_bytes=65_536)
    path = save(tmp_path / "t.csv", FRAME.to_csv(index=False) + "1,forty,1,1,west,0\n")
    with pytest.raises(DataError, match=r't\.csv, row 8001, column "age": "forty"'):
        squashcli.moments(path, scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("table", ["csv"], indirect=True)
def test_a_worker_killed_in_the_middle_changes_nothing(table, cluster, monkeypatch):
    wanted = squashcli.squash(table, threads=1, **OPTIONS)
    victims = [cluster.workers[0].pid]

    def kill_a_third_of_the_way(reporter, done, total):
        if victims and total / 3 < done < total:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Reporter, "progress", kill_a_third_of_the_way)
    assert_same(squashcli.squash(table, scheduler=cluster.scheduler_address, **OPTIONS), wanted)
    assert not victims
