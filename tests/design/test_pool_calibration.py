"""The calibrated pool stands for the table, as seen through the squashes that come from it."""

import numpy as np
import pytest

import squashcli
from squashcli.design import pool_calibration
from squashcli.errors import QualityError
from squashcli.sums.pool import size_for
from tests.support import PREDICTORS, loans

SIZES = {"rows": 400, "pool": 2000}  # a pool of this size alone is five standard errors off
FREQUENCY = {"response": "claims", "exposure": "years"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    rows = loans(60_000).drop(columns="id")
    rng = np.random.default_rng(1)
    rows["tries"] = rng.integers(1, 9, len(rows))
    rows["wins"] = rng.binomial(rows.tries, 0.1 + 0.6 * rows.debt)
    rows.to_parquet(path := tmp_path_factory.mktemp("pool") / "table.parquet", row_group_size=5000)
    return path


def distance(small, table, **model):
    """From the table's fit, in its standard errors; and the same in the squash's own errors."""
    got = squashcli.fit(small, response=model["response"]).table.to_pandas()
    want = squashcli.fit(table, predictors=PREDICTORS, **model).table.to_pandas()
    misses = got.estimate - want.estimate
    return [np.sqrt(np.mean((misses / e) ** 2)) for e in (want.std_error, got.squash_error)]


def test_every_declared_model_is_as_good_as_the_table(table, tmp_path):
    small, also = tmp_path / "small.parquet", ["response=amount,family=gamma", "response=bad"]
    squashcli.squash(table, also=also, predictors=PREDICTORS, output=small, **FREQUENCY, **SIZES)
    for model in (FREQUENCY, {"response": "amount", "family": "gamma"}, {"response": "bad"}):
        in_std_errors, in_squash_errors = distance(small, table, **model)
        assert in_std_errors < 0.7 and in_squash_errors < 2.5


def test_trials_and_refine(table, tmp_path):
    small, model = tmp_path / "small.parquet", {"response": "wins", "trials": "tries"}
    for refine, most in ((False, 0.7), (True, 0.4)):
        squashcli.squash(
            table, predictors=PREDICTORS, refine=refine, output=small, **model, **SIZES
        )
        assert distance(small, table, **model)[0] < most


def test_a_poor_pilot_does_no_harm(table, tmp_path):
    small, other, pilot = (tmp_path / f"{name}.parquet" for name in ("small", "other", "pilot"))
    rows = loans(500, 3)
    rows.assign(debt=rows.debt / -50, income=rows.income / 1000).to_parquet(other)
    squashcli.fit(other, predictors=PREDICTORS, output=pilot, **FREQUENCY)
    squashcli.squash(table, pilot=pilot, predictors=PREDICTORS, output=small, **FREQUENCY, **SIZES)
    assert distance(small, table, **FREQUENCY)[0] < 0.7


def test_least_squares_is_the_same_with_a_pilot(table):
    model = {"response": "score", "family": "gaussian", "predictors": PREDICTORS}
    pilot = squashcli.fit(loans(300, 3), **model)
    days = [squashcli.moments(table, pilot=own, pool=2000, **model) for own in (None, pilot)]
    plain, piloted = (squashcli.fit(day).table.to_pandas() for day in days)
    whole = squashcli.fit(table, **model).table.to_pandas()
    for found in (plain, piloted):
        assert (abs(found.estimate - whole.estimate) < 0.02 * whole.std_error).all()


def test_a_failed_calibration_reaches_the_summary_and_strict(table, monkeypatch):
    monkeypatch.setattr(pool_calibration, "rake", lambda *_: None)
    options = {"response": "bad", "predictors": ["age"], **SIZES}
    summary = squashcli.squash(table, **options).summary
    assert "larger --pool" in summary["lapses"][0] and summary["lapses"][0] in summary["warnings"]
    with pytest.raises(QualityError, match="larger --pool"):
        squashcli.squash(table, strict=True, **options)


def test_a_pool_that_is_the_limit_is_named(table, tmp_path):
    moments = tmp_path / "moments.parquet"
    squashcli.moments(table, response="bad", predictors=["age"], pool=2000, output=moments)
    assert "--pool 60000" in squashcli.squash(moments, rows=400).summary["notes"][0]


def test_the_pool_follows_the_rows_as_far_as_memory_allows():
    assert [size_for(n, 10) for n in (500, 5000, 50_000)] == [100_000, 150_000, 1_000_000]
    assert [size_for(n, 400) for n in (2000, 50_000)] == [50_000, 150_000]
