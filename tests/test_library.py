"""The public functions, as a program that calls them meets them."""

import inspect
import json
import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import squashcli
from squashcli import process
from squashcli.files.metadata import footer_metadata
from squashcli.numerics import families
from squashcli.options.table import COMMANDS, FAMILIES, options_of
from tests.docs import signatures
from tests.reading import save
from tests.support import PREDICTORS, loans


@pytest.fixture
def table(tmp_path):
    return save(tmp_path / "t.parquet", loans(800))


def test_the_signatures_are_up_to_date():
    assert signatures.PATH.read_text() == signatures.text(), "run `make docs`"
    for name in COMMANDS:
        found = inspect.signature(getattr(squashcli, name)).parameters
        assert list(found) == ["input", *options_of(name), "config"]


def test_the_option_table_names_every_family():
    assert set(FAMILIES) == set(families.FAMILIES)


def test_numpy_values_are_taken_as_pythons_are(table):
    plain = {"rows": 100, "holdout": 0.25, "strict": False, "predictors": PREDICTORS}
    wrapped = {name: np.array(value)[()] for name, value in plain.items()}
    first, second = (squashcli.squash(table, response="bad", **own) for own in (plain, wrapped))
    assert first.table.equals(second.table)


def test_an_unknown_keyword_is_offered_the_nearest(table):
    with pytest.raises(squashcli.UsageError, match='Did you mean "rows"'):
        squashcli.squash(table, row=10)


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_calls_that_overlap_leave_blas_as_it_was(table):
    entered, leave = threading.Event(), threading.Event()

    def earlier_call():
        with process.one_blas_thread():
            entered.set()
            leave.wait(30)

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before, earlier = blas_threads(), pool.submit(earlier_call)
        entered.wait(30)
        with process.one_blas_thread():
            leave.set()
            earlier.result()
            assert blas_threads() == {1}
        squashcli.squash(table, rows=50, response="bad")
        assert blas_threads() == before


def test_dasks_logger_is_left_as_it_was(table):
    distributed = pytest.importorskip("distributed")
    how = {"processes": False, "n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(protocol="tcp", **how) as cluster, threadpool_limits(2, "blas"):
        level, threads = logging.getLogger("distributed").level, blas_threads()
        squashcli.moments(table, scheduler=cluster.scheduler_address)
        assert (logging.getLogger("distributed").level, blas_threads()) == (level, threads)


def test_the_example_table_is_read_as_parquet(tmp_path):
    path = tmp_path / "loans.parquet"
    subprocess.run([sys.executable, "-m", "squashcli.examples.loans", path], check=True)
    assert squashcli.moments(path, pool=100).summary["rows_in"] == 200_000


def test_an_example_table_with_the_first_releases_footer_is_read(tmp_path):
    metadata = footer_metadata("table", {})
    assert "summary" not in json.loads(metadata[b"squashcli"])
    pq.write_table(pa.table({"x": [1.5, 2.5]}, metadata=metadata), tmp_path / "t.parquet")
    assert squashcli.moments(tmp_path / "t.parquet").summary["rows_in"] == 2
