"""Files of format version 1, which every later release must go on reading."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import squashcli
from tests.reading import save

HERE = Path(__file__).parent
TABLE = pd.read_csv(HERE / "table.csv")


@pytest.mark.parametrize(
    ("name", "kind"), [("moments", "moments"), ("squash", "squash"), ("glm", "model")]
)
def test_each_file_is_shown(name, kind):
    summary = squashcli.show(HERE / f"{name}.parquet").summary
    assert (summary["kind"], summary["format_version"], summary["response"]) == (kind, 1, "bad")


def totals(rows, weights):
    return weights @ np.c_[np.ones(len(rows)), rows.bad, rows.region == "north", rows.grade == "A"]


@pytest.mark.parametrize("name", ["moments", "squash"])
def test_moments_and_a_squash_still_stand_for_their_table(name):
    small = squashcli.squash(HERE / f"{name}.parquet", rows=75).table.to_pandas()
    found = totals(small, small.squash_weight)
    np.testing.assert_allclose(found, totals(TABLE, np.ones(len(TABLE))), rtol=1e-4)


def test_old_moments_merge_with_new_and_know_their_own_data(tmp_path):
    roles = {"response": "bad", "missing": "income=-1", "match": "age^2", "power": "auto"}
    files = [HERE / "moments.parquet", tmp_path / "new.parquet"]
    squashcli.moments(save(tmp_path / "t.csv", TABLE[:100]), output=files[1], **roles)
    assert squashcli.merge(files).summary["rows_in"] == 400
    squashcli.moments(HERE / "table.csv", output=files[1], **roles)
    with pytest.raises(squashcli.DataError, match="the same data"):
        squashcli.merge(files)


def test_the_squash_still_gives_its_model():
    found = squashcli.fit(HERE / "squash.parquet").table.to_pandas()
    wanted = pd.read_parquet(HERE / "glm.parquet")
    assert found.term.tolist() == wanted.term.tolist()
    np.testing.assert_allclose(found.estimate, wanted.estimate, rtol=1e-4)
    assert np.isfinite(found.squash_error).all()


@pytest.mark.parametrize("learner", ["glm", "qda", "trees"])
def test_a_model_still_predicts_what_it_did(tmp_path, learner):
    if learner == "trees":
        pytest.importorskip("lightgbm")
    output = tmp_path / "out.csv"
    squashcli.predict(HERE / "table.csv", model=HERE / f"{learner}.parquet", output=output)
    wanted = pd.read_csv(HERE / f"{learner}.csv").iloc[:, 0]
    np.testing.assert_allclose(pd.read_csv(output).iloc[:20, -1], wanted, rtol=1e-9)
