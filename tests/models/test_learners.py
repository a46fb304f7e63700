import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor

import squashcli
from tests.models import oracle
from tests.support import PREDICTORS, loans


@pytest.fixture
def weighted(save):
    rows = loans(1500).assign(w=1 + np.arange(1500) % 3)
    return save(rows), rows.loc[rows.index.repeat(rows.w)]


def predictions(path, tmp_path, **options):
    model = tmp_path / "model.parquet"
    squashcli.fit(path, predictors=PREDICTORS, output=model, **options)
    assert squashcli.show(model).summary["learner"] == options["learner"]
    return squashcli.predict(path, model=model).table.to_pandas()


@pytest.mark.parametrize("pool", [None, 300])
@pytest.mark.parametrize(
    ("response", "options", "learner"),
    [
        ("score", {"l1": 0.03, "l2": 0.01}, ElasticNet(0.04, l1_ratio=0.75, tol=1e-10)),
        ("claims", {"l2": 0.1, "family": "poisson"}, PoissonRegressor(alpha=0.1, tol=1e-10)),
        ("bad", {"l1": 0.01}, LogisticRegression(C=1 / 30, l1_ratio=1, solver="saga", tol=1e-9)),
    ],
)
def test_penalties_agree_with_scikit_learn(weighted, response, options, learner, pool):
    path, repeated = weighted
    result = squashcli.fit(
        path, response=response, predictors=PREDICTORS, weights="w", pool=pool, **options
    )
    x = oracle.design(repeated).iloc[:, 1:]
    learner.set_params(max_iter=5000).fit((x - x.mean()) / x.std(ddof=0), repeated[response])
    found = oracle.coefficients(result).estimate[1:] * x.std(ddof=0)
    assert_allclose(found, learner.coef_.ravel(), atol=1e-5)
    assert (found == 0).any() == ("l1" in options)


@pytest.mark.parametrize("pool", [None, 300])
def test_lda_agrees_with_scikit_learn_on_repeated_rows(weighted, tmp_path, pool):
    path, repeated = weighted
    found = predictions(path, tmp_path, learner="lda", response="grade", weights="w", pool=pool)
    x = oracle.design(repeated).iloc[:, 1:]
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(x, repeated.grade).predict_proba(x)
    assert_allclose(found.filter(like="probability").loc[repeated.index], expected, atol=1e-6)


def test_lda_names_a_column_that_gives_the_class_away(save):
    path = save(loans(300).assign(leak=lambda rows: rows.bad))
    result = squashcli.fit(path, formula="bad ~ age + leak", learner="lda")
    assert 'separation in "leak"' in result.summary["warnings"][0]


def test_qda_is_the_ratio_of_normal_densities(weighted, tmp_path):
    path, repeated = weighted
    found = predictions(path, tmp_path, learner="qda", response="bad", weights="w")
    x = oracle.design(repeated).iloc[:, 1:]
    table = pd.read_parquet(tmp_path / "model.parquet").query("`class` == '1'")
    assert_allclose(table["mean"], x[repeated.bad == 1].mean())
    assert_allclose(table["sd"], x[repeated.bad == 1].std(ddof=0))
    x = x / x.std()
    no, yes = (
        len(own) * multivariate_normal(own.mean(), own.cov(ddof=0)).pdf(x)
        for own in (x[repeated.bad == 0], x[repeated.bad == 1])
    )
    assert_allclose(found.prediction[repeated.index], yes / (no + yes), atol=1e-8)


def test_trees_find_what_a_line_cannot_whatever_the_scale_of_the_weights(save, tmp_path):
    rows = loans(1500).assign(w=1 + np.arange(1500) % 3)
    rows["y"] = 1e9 + (rows.age.between(40, 60) ^ (rows.region == "south"))
    options = {"learner": "trees", "response": "y", "family": "gaussian", "weights": "w"}
    found = predictions(save(rows), tmp_path, **options).prediction
    assert np.abs(found - rows.y).mean() < 0.05
    scaled = predictions(save(rows.assign(w=rows.w * 1024)), tmp_path, **options).prediction
    assert_allclose(scaled - 1e9, found - 1e9, atol=1e-6)


@pytest.mark.parametrize(
    "roles",
    [{"response": "bad"}, {"response": "claims", "exposure": "years"}, {"response": "grade"}],
)
def test_trees_keep_the_mean(save, tmp_path, roles):
    found = predictions(save(loans(1500)), tmp_path, learner="trees", **roles)
    is_graded = roles["response"] == "grade"
    actual = found.grade == "C" if is_graded else found[roles["response"]]
    expected = found.probability_C if is_graded else found.prediction
    assert expected.mean() == pytest.approx(actual.mean(), rel=0.03)
    assert np.corrcoef(actual, expected)[0, 1] > 0.3
