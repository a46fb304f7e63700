"""Each kind of weight and of error, and shrunk labels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import squashcli
from squashcli.errors import DataError, UsageError
from squashcli.models import clusters
from tests.benchmarks import intervals
from tests.models.oracle import coefficients

STREAMED = pytest.mark.parametrize("pool", [None, 400], ids=["held", "streamed"])
GAMMA = sm.families.Gamma(sm.families.links.Log())


@pytest.fixture(scope="module")
def rows(files):
    rng = np.random.default_rng(0)
    shop = rng.integers(150, size=len(files.rows))
    score = files.rows.score + rng.normal(0, 0.5, 150)[shop]
    return files.rows.assign(shop=shop, score=score, w=rng.gamma(3, 2, len(shop)))


def assert_alike(result, expected):
    found = coefficients(result)
    assert_allclose(found.estimate, expected.params, rtol=1e-4)
    assert_allclose(found.std_error, expected.bse, rtol=1e-4)


@STREAMED
def test_variance_weights_are_statsmodels_and_zeros_do_not_count(rows, save, pool):
    rows = rows.assign(w=rows.w.where(rows.index % 4 > 0, 0))
    options = {"family": "gamma", "weights": "w", "weight_kind": "variance", "pool": pool}
    result, kept = squashcli.fit(save(rows), formula="amount ~ age", **options), rows[rows.w > 0]
    expected = smf.glm("amount ~ age", kept, family=GAMMA, var_weights=kept.w).fit(tol=1e-12)
    assert_alike(result, expected)
    assert result.summary["log_likelihood"] == pytest.approx(expected.llf, abs=0.05)


@STREAMED
def test_survey_weights_have_robust_errors_and_no_likelihood(rows, save, pool):
    options = {"weights": "w", "weight_kind": "survey", "pool": pool}
    result = squashcli.fit(save(rows), formula="score ~ age + debt", **options)
    assert_alike(result, smf.wls("score ~ age + debt", rows, weights=rows.w).fit(cov_type="HC1"))
    assert (result.summary["errors"], result.summary["aic"]) == ("robust", None)


def test_robust_errors_take_frequencies_as_repeated_rows(rows, save):
    rows = rows.assign(w=rows.index % 3)
    result = squashcli.fit(save(rows), formula="score ~ age", weights="w", errors="robust")
    repeated = rows.loc[rows.index.repeat(rows.w)]
    assert_alike(result, smf.ols("score ~ age", repeated).fit(cov_type="HC1"))


@pytest.mark.parametrize(("pool", "held"), [(None, 10**6), (400, 10**6), (400, 50)])
def test_clustered_errors_are_statsmodels_also_from_disk(rows, save, monkeypatch, pool, held):
    monkeypatch.setattr(clusters, "HELD_ENTRIES", held)
    paths = [save(rows[start::3], f"{start}.parquet") for start in range(3)]
    result = squashcli.fit(paths, formula="score ~ age + debt", cluster="shop", pool=pool)
    how = {"cov_type": "cluster", "cov_kwds": {"groups": rows.shop}, "use_t": True}
    expected = smf.ols("score ~ age + debt", rows).fit(**how)
    assert_alike(result, expected)
    assert_allclose(coefficients(result)[["low", "high"]], expected.conf_int(), rtol=1e-4)
    assert result.summary["clusters"] == 150


def test_drop1_follows_the_stated_errors(rows, save):
    options = {"formula": "score ~ age + debt", "drop1": True}
    for errors, how in (("model", {}), ("robust", {"cov_type": "HC1"})):
        summary = squashcli.fit(save(rows), errors=errors, **options).summary
        expected = smf.ols("score ~ age + debt", rows).fit(**how).tvalues["debt"] ** 2
        assert summary["drop1"][1]["chi_square"] == pytest.approx(expected)
        assert summary["drop1_errors"] == errors


def test_errors_that_cannot_be_had_are_refused(files, rows, save):
    with pytest.raises(UsageError, match="refit"):
        squashcli.fit(files.squash, cluster="region")
    with pytest.raises(UsageError, match="survey"):
        squashcli.fit(save(rows), response="bad", weights="w", weight_kind="survey", errors="model")
    with pytest.raises(DataError, match="missing in some rows"):
        squashcli.fit(save(rows), formula="bad ~ age", cluster="income")


@pytest.mark.parametrize("case", ["variance-gamma", "survey", "survey-clustered"])
def test_the_intervals_hold_the_truth(case):
    # 150 intervals: a sound 95% falls below 88% once in thousands of runs.
    assert intervals.measure([case], 30, 2000, 0).table[case] > 88


@STREAMED
def test_a_shrunk_label_is_a_mixed_models_random_intercept(rows, save, tmp_path, pool):
    path = tmp_path / "m.parquet"
    result = squashcli.fit(save(rows), formula="score ~ age + shrink(shop)", pool=pool, output=path)
    expected = smf.mixedlm("score ~ age", rows, groups=rows.shop).fit(method="powell")
    found, sd = coefficients(result), expected.cov_re.iloc[0, 0] ** 0.5
    # statsmodels' optimiser finds the spread to about three digits.
    assert result.summary["level_sd"]["shop"] == pytest.approx(sd, rel=3e-3)
    assert_allclose(found.estimate[:2], expected.fe_params, rtol=1e-3)
    assert_allclose(found.estimate[2:], pd.concat(expected.random_effects.values()), atol=1e-3)
    unseen = squashcli.predict(pd.DataFrame({"age": [0], "shop": [999]}), model=path)
    assert unseen.table["prediction"][0].as_py() == pytest.approx(found.estimate["(intercept)"])


def test_a_shrunk_level_without_events_keeps_a_price(rows, save):
    rows = rows.assign(claims=rows.claims.where(rows.shop > 3, 0))
    result = squashcli.fit(save(rows), formula="claims ~ shrink(shop)", exposure="years")
    assert not result.summary["separated"] and coefficients(result).ratio[1:].min() > 0.3
