from types import SimpleNamespace

import pytest

import squashcli
from tests.support import PREDICTORS, loans


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A simulated table, a squash of it, and a model of each."""
    folder = tmp_path_factory.mktemp("models")
    names = ("table", "squash", "model", "full")
    made = SimpleNamespace(rows=loans(6000), **{n: folder / f"{n}.parquet" for n in names})
    made.rows.to_parquet(made.table, row_group_size=1500)
    roles = {"response": "bad", "predictors": PREDICTORS}
    squashcli.squash(made.table, rows=300, output=made.squash, **roles)
    squashcli.fit(made.squash, output=made.model)
    squashcli.fit(made.table, output=made.full, **roles)
    return made


@pytest.fixture
def save(tmp_path):
    def save(rows, name="rows.parquet"):
        path = tmp_path / name
        rows.to_csv(path, index=False) if name.endswith(".csv") else rows.to_parquet(path)
        return path

    return save
