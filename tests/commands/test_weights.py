"""The kind of a weight goes wherever the weight goes."""

import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli import UsageError
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.files.model import read_model
from squashcli.reporting import Reporter
from tests.reading import said, save
from tests.support import loans

TABLE = loans(3000).assign(people=np.random.default_rng(0).gamma(3, 50, 3000))
MODEL = {"response": "amount", "family": "gamma", "predictors": ["age", "debt"]}
FURTHER = "response=amount,family=gamma,weights=years"


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return save(tmp_path_factory.mktemp("weights") / "t.parquet", TABLE)


def kinds(source, tmp_path, **options):
    squashcli.fit(source, output=tmp_path / "model.parquet", **options)
    return read_model(str(tmp_path / "model.parquet"), Reporter()).roles.weight_kinds


def sample(source, **options):
    return squashcli.squash(source, rows=300, method="random", **options)


@pytest.mark.parametrize("kind", ["frequency", "variance", "survey"])
def test_the_kind_travels_from_the_pass_to_the_model(table, tmp_path, kind):
    moments = squashcli.moments(table, weights="years", weight_kind=kind, **MODEL)
    small = sample(moments)
    for source in (moments, small):
        assert kinds(source, tmp_path) == {"years": kind}
    assert "--weight-kind" not in said(moments) + said(squashcli.fit(small))


def test_the_kind_can_be_stated_at_any_later_step(table, tmp_path):
    moments = squashcli.moments(table, weights="years", **MODEL)
    assert kinds(sample(moments, weight_kind="survey"), tmp_path) == {"years": "survey"}
    assert kinds(sample(moments), tmp_path, weight_kind="variance") == {"years": "variance"}


def test_days_without_a_kind_merge_with_those_that_have_one(tmp_path):
    def day(place, kind):
        path = save(tmp_path / f"{place}.parquet", TABLE[place::3])
        options = {"weights": "people", "weight_kind": kind, "also": FURTHER}
        return squashcli.moments(path, response="bad", predictors="age", **options)

    days = [day(0, None), day(1, "survey")]
    assert kinds(days, tmp_path, response="amount") == {"people": "survey", "years": "survey"}
    with pytest.raises(squashcli.DataError, match="same --weight-kind"):
        squashcli.merge([*days, day(2, "variance")])


def test_a_squash_of_a_squash_keeps_the_kind(table, tmp_path):
    first = squashcli.squash(table, rows=2000, weights="years", weight_kind="variance", **MODEL)
    assert kinds(sample(first), tmp_path) == {"years": "variance"}


def test_a_further_model_has_a_kind_of_its_own(table, tmp_path):
    first = {"response": "bad", "predictors": ["age"], "weights": "people"}
    small = sample(table, weight_kind="frequency", also=f"{FURTHER},weight_kind=variance", **first)
    assert kinds(small, tmp_path) == {"people": "frequency"}
    assert kinds(small, tmp_path, response="amount") == {"people": "frequency", "years": "variance"}
    small = sample(table, weight_kind="variance", also=FURTHER, response="bad", predictors="age")
    assert kinds(small, tmp_path, response="amount") == {"years": "variance"}
    assert kinds(small, tmp_path, response="amount", weight_kind="survey") == {"years": "survey"}


def test_a_config_tells_a_csv_squash_its_kind(table, tmp_path):
    config = save(
        tmp_path / "job.yaml",
        f"input: {table}\nresponse: amount\npredictors: [age]\nweights: years\n"
        "weight_kind: variance\nsquash: {rows: 300, method: random, output: s.csv}\n",
    )
    squashcli.squash(config=config)
    assert kinds(None, tmp_path, config=config) == {"years": "variance"}


def test_a_squashs_rows_stand_for_the_tables_observations(table):
    small = squashcli.squash(table, rows=1000, weights="years", weight_kind="variance", **MODEL)
    roles = Roles().with_weights(["squash_weight"], {"years": "variance"})
    # No function of the squash's keeps this sum, of one over the years, which has a long tail.
    assert read_frame(small.table, roles).frequencies.sum() == pytest.approx(3000, rel=0.1)


def test_fractions_of_no_stated_kind_get_a_warning(table):
    small = sample(table, weights="years", **MODEL)
    further = sample(table, response="bad", predictors="age", also=FURTHER)
    for result in (small, further, squashcli.fit(small), squashcli.fit(further, response="amount")):
        assert any("--weight-kind" in text for text in result.summary["warnings"])
    counts = squashcli.fit(table, response="amount", predictors="debt", weights="age")
    assert not counts.summary["warnings"]


@pytest.mark.parametrize("family", ["tweedie", "gamma"])
def test_an_exposure_that_is_no_weight_gets_a_warning(table, family):
    result = squashcli.fit(table, **MODEL | {"family": family}, exposure="years")
    assert "--weights years --weight-kind variance" in " ".join(result.summary["warnings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs --weights"),
        ({"weights": "years", "weight_column": "years"}, "another --weight-column"),
        ({"weights": "years", "method": "synthetic"}, "makes up rows"),
        ({"also": "response=bad,weight_kind=survey"}, "needs weights=COL"),
        ({"also": f"{FURTHER},weight_kind=other"}, "must be one of"),
    ],
)
def test_a_kind_that_cannot_work_is_refused(table, options, message):
    with pytest.raises(UsageError, match=message):
        squashcli.squash(table, rows=300, weight_kind="variance", response="score", **options)


def test_a_table_has_no_drift_from_its_weighted_squash(tmp_path):
    table = save(tmp_path / "t.parquet", TABLE.assign(people=np.exp(TABLE.age / 20)))
    small = squashcli.squash(table, rows=600, weights="people", **MODEL)
    columns = squashcli.profile(table, against=small).summary["columns"]
    assert max(column["psi"] for column in columns) < 0.02


def test_profile_takes_a_further_response_of_a_moments_file(table):
    first = {"response": "claims", "exposure": "years", "predictors": ["age", "region"]}
    moments = squashcli.moments(table, also=FURTHER, **first)
    groups = pd.DataFrame(
        squashcli.profile(moments, response="amount", by="region").summary["groups"]
    )
    sums = (
        TABLE.assign(total=TABLE.amount * TABLE.years).groupby("region")[["total", "years"]].sum()
    )
    np.testing.assert_allclose(groups.response_mean, sums.total / sums.years)
    drift = squashcli.profile(table, against=moments, response="amount").summary["columns"]
    assert max(column["psi"] for column in drift) < 1e-3
