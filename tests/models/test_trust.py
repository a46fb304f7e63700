"""Small runs of tests/benchmarks/trust.py, with bounds to suit their few seeds."""

import pytest

import squashcli
from tests.benchmarks import trust
from tests.support import PREDICTORS, loans

SMALL = {"table_rows": 9000, "pool": 3000, "rows": 300}


@pytest.mark.parametrize("method", ["auto", "el", "random"])
def test_the_squash_error_covers_the_full_fit(tmp_path, method):
    found = trust.coverage(trust.simulated([method], 10, tmp_path, **SMALL))
    assert 0.85 < found.coverage.mean() < 1
    assert (found.std_error_off_median < 0.1).all()


def test_noise_is_seldom_significant(tmp_path):
    assert trust.noise(["auto"], 10, tmp_path, **SMALL)["mean"].mean() <= 0.2


def test_folds_rank_models_as_a_holdout_does(save, tmp_path):
    roles = {"response": "claims", "exposure": "years", "predictors": PREDICTORS}
    formulas = ["age", "age + debt", "."]
    found = trust.folds(save(loans(20_000)), roles, formulas, 0, tmp_path, rows=600, count=3)
    assert found.rank().to_dict("list") == {"folds": [3, 2, 1], "holdout": [3, 2, 1]}


def test_made_up_rows_have_no_squash_error(files, tmp_path):
    options = {"response": "bad", "predictors": ["age", "debt"], "method": "likelihood"}
    squashcli.squash(files.table, rows=100, output=tmp_path / "s.parquet", **options)
    result = squashcli.fit(tmp_path / "s.parquet")
    assert (result.table["squash_error"].null_count, result.table["std_error"].null_count) == (3, 0)
    assert "made-up rows" in result.summary["notes"][0]
