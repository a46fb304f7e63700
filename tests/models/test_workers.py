import pytest
from numpy.testing import assert_allclose

import squashcli
from squashcli.tables.formats.parquet import file as parquet_file
from tests.support import PREDICTORS


@pytest.mark.filterwarnings("ignore:Setting `dashboard`")
def test_threads_and_dask_give_the_same_results(files, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(parquet_file, "PIECE_ROWS", 1500)

    def results(**where):
        roles = {"response": "bad", "predictors": PREDICTORS, "pool": 500}
        yield squashcli.fit(files.table, **roles, **where).table["estimate"]
        yield squashcli.roc(files.table, model=files.model, **where).table["tpr"]
        yield squashcli.evaluate(files.table, model=files.model, **where).table["gain"]
        yield squashcli.predict(files.table, model=files.model, **where).table["prediction"]

    # Dask serves HTTP even without a dashboard, and by default on every interface.
    local = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    how = {"host": "127.0.0.1", "worker_dashboard_address": "127.0.0.1:0", **local}
    how["scheduler_kwargs"] = local
    with distributed.LocalCluster(n_workers=1, processes=True, **how) as cluster:
        runs = results(threads=1), results(threads=3), results(scheduler=cluster.scheduler_address)
        for one, many, dask in zip(*runs, strict=True):
            assert one == many
            assert_allclose(dask, one, rtol=1e-12)
