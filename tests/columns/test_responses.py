"""--also and --trials, as far as the arrays of the declared models."""

import numpy as np
import pytest

import squashcli
from squashcli import DataError, UsageError
from squashcli.columns.frame import read_frame
from squashcli.columns.responses import responses
from tests.reading import save, stored
from tests.support import loans

TABLE = loans(600).drop(columns=["id", "score"])
TABLE["average"] = np.where(TABLE.claims > 0, TABLE.amount, 0)


def declared(folder, frame=TABLE, **options):
    path = folder / "m.parquet"
    summary = squashcli.moments(save(folder / "t.csv", frame), output=path, **options).summary
    moments = stored(path)
    return responses(
        read_frame(moments.pool.rows, moments.roles), moments.roles, moments.outcome
    ), summary


def test_each_further_model_has_its_response_offset_and_prior(tmp_path):
    also = [
        "response=average, family=gamma, weights=claims",
        {"response": "amount", "family": "tweedie", "exposure": "years"},
        "response=grade",
        "response=bad",
    ]
    found, summary = declared(
        tmp_path, response="claims", exposure="years", also=also, variance_power=1.3
    )
    assert [own.family.name for own in found] == [
        "poisson",
        "gamma",
        "tweedie",
        "multinomial",
        "binomial",
    ]
    assert summary["predictors"] == ["age", "income", "debt", "region"]
    _, severity, premium, grade, _ = found
    np.testing.assert_array_equal(severity.prior, TABLE.claims)
    np.testing.assert_array_equal(severity.y[TABLE.claims > 0, 0], TABLE.amount[TABLE.claims > 0])
    np.testing.assert_allclose(premium.offset, np.log(TABLE.years))
    assert premium.family.variance_power == 1.3
    np.testing.assert_array_equal(grade.y, np.c_[TABLE.grade == "B", TABLE.grade == "C"])


def test_a_config_gives_further_models_as_mappings(tmp_path):
    text = "response: bad\nalso:\n  - {response: amount, family: gamma}\n  - response=claims\n"
    _, summary = declared(tmp_path, config=save(tmp_path / "job.yaml", text))
    assert summary["also"] == ["response=amount,family=gamma", "response=claims"]


def test_trials_make_shares_with_prior_weights(tmp_path):
    frame = TABLE.assign(tried=TABLE.claims + TABLE.bad)
    (found,), summary = declared(tmp_path, frame, response="claims", trials="tried")
    assert summary["family"] == "binomial"
    assert "tried" not in summary["predictors"]
    np.testing.assert_array_equal(found.prior, frame.tried)
    np.testing.assert_allclose(found.y[:, 0] * found.prior, frame.claims)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"also": "amount"}, UsageError, "takes response=COL"),
        ({"also": "response=amount,link=log"}, UsageError, "takes response=COL"),
        ({"also": "response=amont"}, UsageError, 'Did you mean "amount"'),
        ({"also": "response=amount,family=beta"}, UsageError, "must be one of"),
        ({"also": "response=average,family=gamma"}, DataError, "row 1.*tweedie"),
        ({"also": "response=age", "predictors": "age"}, UsageError, "both the response"),
        ({"trials": "bad"}, DataError, "not from 0 to the row's trials"),
        ({"trials": "age", "family": "poisson"}, UsageError, "for the binomial family"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, error, message):
    with pytest.raises(error, match=f"(?s){message}"):
        declared(tmp_path, response="claims", **options)
