import numpy as np
import pandas as pd
import pytest

import squashcli
from tests.oracle import WEIGHT, assert_valid, squash_frame, worth
from tests.support import PREDICTORS, loans

TABLE = loans(30_000)
OPTIONS = {"predictors": PREDICTORS, "pool": 8000}


def mean(small, values):
    return np.average(values, weights=small[WEIGHT])


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("bad", "binomial"),
        ("grade", "multinomial"),
        ("claims", "poisson"),
        ("amount", "gamma"),
        ("score", "gaussian"),
    ],
)
def test_each_family_is_worth_many_random_rows(tmp_path, response, family):
    small, summary = squash_frame(TABLE, tmp_path, 400, response=response, family=family, **OPTIONS)
    assert_valid(small, TABLE, 400)
    assert not summary["off"] and not summary["warnings"]
    # The sums say least about a gamma's score, so there the pool's 20 rows per row set the gain.
    least = 8 if family == "gamma" else 100
    assert worth(small, TABLE, response, PREDICTORS, family) > least
    assert worth(small, TABLE, response, ["age", "region"], family) > least / 2


def test_models_that_nobody_declared(tmp_path):
    def extended(rows):
        return rows.assign(square=rows.age**2, product=rows.age * rows.debt)

    small, _ = squash_frame(TABLE, tmp_path, 600, response="bad", **OPTIONS)
    terms = [*PREDICTORS, "square", "product"]
    assert worth(extended(small), extended(TABLE), "bad", terms) > 8
    assert worth(small, TABLE, "age", PREDICTORS[1:], "gaussian") > 30


def test_exposure_keeps_totals_by_level(tmp_path):
    small, summary = squash_frame(
        TABLE, tmp_path, 400, response="claims", exposure="years", **OPTIONS
    )
    assert summary["family"] == "poisson"
    for column in ("claims", "years"):
        totals = (small[column] * small[WEIGHT]).groupby(small.region).sum()
        np.testing.assert_allclose(totals, TABLE.groupby("region")[column].sum(), rtol=1e-6)


@pytest.mark.parametrize(("response", "family"), [("bad", "binomial"), ("amount", "gamma")])
def test_refine_takes_out_the_pools_error(tmp_path, response, family):
    options = {"response": response, "family": family, "predictors": PREDICTORS, "pool": 5000}
    gains = [
        worth(squash_frame(TABLE, tmp_path, 300, refine=refine, **options)[0], TABLE, response,
              PREDICTORS, family, ridge=1e-9)
        for refine in (False, True)
    ]  # fmt: skip
    assert gains[1] > max(20 * gains[0], 1000)


def test_without_a_response_correlations_are_kept(tmp_path):
    numbers = ["age", "debt", "amount", "score", "years"]
    small, summary = squash_frame(TABLE[numbers], tmp_path, 300, pool=8000)
    covariance = np.cov(small[numbers].T, aweights=small[WEIGHT], bias=True)
    np.testing.assert_allclose(
        covariance, np.cov(TABLE[numbers].T, bias=True), rtol=1e-5, atol=1e-7
    )
    assert summary["family"] is None


def test_other_columns_beat_a_random_sample(tmp_path):
    others, errors = ["years", "amount", "score", "claims"], []
    for seed in range(3):
        small, _ = squash_frame(TABLE, tmp_path, 400, response="bad", seed=seed, **OPTIONS)
        errors += [(mean(small, small[n]) - TABLE[n].mean()) / TABLE[n].std() for n in others]
    assert np.mean(np.square(errors)) < 0.3 / 400


def test_match_keeps_further_terms(tmp_path):
    terms = ["age^2", "age:debt", "cut(age, 30, 65):region", "debt:region"]
    small, _ = squash_frame(TABLE, tmp_path, 600, response="bad", match=terms, **OPTIONS)
    for function in (
        lambda t: t.age**2 * t.bad,
        lambda t: t.age * t.debt,
        lambda t: (t.age <= 30) * (t.region == "west") * t.bad,
        lambda t: t.debt * (t.region == "east"),
    ):
        assert mean(small, function(small)) == pytest.approx(function(TABLE).mean(), rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "stratified"])
def test_strata_keep_rows_and_exact_counts(tmp_path, method):
    table = TABLE.assign(branch=np.where(TABLE.index == 77, 99, TABLE.index % 5))
    options = {"strata": ["branch", "region"], "method": method, **OPTIONS}
    small, _ = squash_frame(table, tmp_path, 200, response="bad", **options)
    counts = small.groupby(["branch", "region"])[WEIGHT].sum()
    np.testing.assert_allclose(counts, table.groupby(["branch", "region"]).size(), rtol=1e-9)
    with pytest.raises(squashcli.QualityError, match="21 combinations"):
        squash_frame(table, tmp_path, 20, response="bad", **options)


def test_rare_classes_keep_rows_and_exact_counts(tmp_path):
    table = TABLE.assign(grade=TABLE.grade.where(TABLE.index % 10_000 > 0, "Z"))
    small, _ = squash_frame(table, tmp_path, 100, response="grade", **OPTIONS)
    np.testing.assert_allclose(small.groupby("grade")[WEIGHT].sum(), table.groupby("grade").size())


def test_rows_without_a_response_count_towards_the_total(tmp_path):
    table = TABLE.assign(bad=TABLE.bad.where(TABLE.age < 80))
    small, _ = squash_frame(table, tmp_path, 400, response="bad", **OPTIONS)
    assert small[WEIGHT][small.bad.isna()].sum() == pytest.approx(table.bad.isna().sum())
    assert mean(small, small.age) == pytest.approx(table.age.mean(), rel=1e-7)


def test_positive_sets_one_class_against_the_rest(tmp_path):
    small, summary = squash_frame(TABLE, tmp_path, 300, response="grade", positive="B", **OPTIONS)
    assert (summary["family"], summary["positive"]) == ("binomial", "B")
    assert summary["response_rate"] == pytest.approx((TABLE.grade == "B").mean())
    assert mean(small, small.age * (small.grade == "B")) == pytest.approx(
        (TABLE.age * (TABLE.grade == "B")).mean()
    )


@pytest.mark.parametrize("distance", ["el", "entropy", "hellinger", "euclidean"])
def test_each_distance_under_a_cap(tmp_path, distance):
    options = {"response": "bad", "distance": distance, **OPTIONS}
    _, free = squash_frame(TABLE, tmp_path, 400, **options)
    small, capped = squash_frame(TABLE, tmp_path, 400, max_weight=1.45, **options)
    assert capped["largest_ratio"] <= 1.45 < free["largest_ratio"]
    assert not capped["off"] and not free["off"]
    assert small[WEIGHT].sum() == pytest.approx(len(TABLE))
    assert any("negative" in warning for warning in free["warnings"]) == (distance == "euclidean")


def test_strict_refuses_what_is_otherwise_a_warning(tmp_path):
    with pytest.raises(squashcli.QualityError, match="not met"):
        squash_frame(TABLE, tmp_path, 12, response="bad", strict=True, **OPTIONS)


def test_many_rows_are_chosen_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr("squashcli.squashing.engine.plan._PART_ROWS", (250, 250))
    small, summary = squash_frame(TABLE, tmp_path, 900, response="bad", **OPTIONS)
    assert not summary["off"]
    assert worth(small, TABLE, "bad", ["age", "region"]) > 50


def test_input_weights_count_as_repeated_rows(tmp_path):
    table = TABLE.assign(count=1 + TABLE.index % 4 * (TABLE.age > 50))
    small, _ = squash_frame(table, tmp_path, 400, response="bad", weights="count", **OPTIONS)
    repeated = table.loc[table.index.repeat(table["count"])]
    assert small[WEIGHT].sum() == pytest.approx(len(repeated))
    assert worth(small, repeated, "bad", PREDICTORS) > 100


def test_the_seed_decides_the_rows_and_threads_do_not(tmp_path):
    def squash(**options):
        return squash_frame(TABLE, tmp_path, 300, response="bad", **OPTIONS, **options)[0]

    pd.testing.assert_frame_equal(squash(threads=1), squash(threads=3), check_exact=True)
    assert len(set(squash(seed=1).id) & set(squash(seed=2).id)) < 100


def test_folds_are_separate_and_together_meet_the_means(tmp_path):
    table = TABLE.assign(household=TABLE.index // 3)
    options = {"response": "bad", "folds": 3, "split_by": "household", **OPTIONS}
    small, summary = squash_frame(table, tmp_path, 600, **options)
    assert small.squash_fold.value_counts().to_dict() == {1: 200, 2: 200, 3: 200}
    assert small.groupby("household").squash_fold.nunique().max() == 1
    assert not summary["off"]
    rates = [mean(fold, fold.bad) for _, fold in small.groupby("squash_fold")]
    assert 1e-4 < np.ptp(rates) < 0.05  # each is its own part's rate, not the table's


def cumulative_gap(small, table, name, weighted_by=None):
    """The largest gap between the two distribution functions."""
    cuts = table[name].quantile(np.linspace(0.02, 0.98, 49)).to_numpy()
    shares = [
        np.average(
            rows[name].to_numpy()[:, None] <= cuts,
            0,
            rows.get(WEIGHT, np.ones(len(rows))) * rows.get(weighted_by, 1),
        )
        for rows in (small, table)
    ]
    return np.abs(np.subtract(*shares)).max()


@pytest.mark.parametrize("method", ["auto", "synthetic"])
def test_without_a_response_each_distribution_is_kept(tmp_path, method):
    table = TABLE[["debt", "years", "amount", "score"]]
    small, _ = squash_frame(table, tmp_path, 500, method=method, pool=8000)
    # A random sample of 500 rows is typically off by 0.04.
    assert max(cumulative_gap(small, table, name) for name in ("debt", "amount")) < 0.012


def test_a_date_that_is_no_predictor_keeps_its_trend(tmp_path):
    days = pd.to_timedelta(np.arange(len(TABLE)) % 700, "D")
    table = TABLE[[*PREDICTORS, "bad"]].assign(day=pd.Timestamp("2024-01-01") + days)
    small, summary = squash_frame(table, tmp_path, 1000, response="bad")
    assert "day" not in summary["predictors"]
    # The 170 bad loans among 1,000 random rows would typically be off by 0.06.
    assert cumulative_gap(small, table, "day", "bad") < 0.02


def test_rows_without_a_response_cost_the_others_no_mean(tmp_path):
    table = TABLE.assign(bad=TABLE.bad.where(np.arange(len(TABLE)) % 200 > 0))
    for seed in range(3):
        _, summary = squash_frame(table, tmp_path, 150, response="bad", seed=seed, **OPTIONS)
        assert not summary["off"]
