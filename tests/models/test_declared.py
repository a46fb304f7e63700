"""Weights on a squash, further models, trials, references, ratios and separation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import squashcli
from squashcli.errors import UsageError
from tests.models import oracle
from tests.models.oracle import coefficients
from tests.support import PREDICTORS, loans

SEVERITY = "response=amount,family=gamma,weights=claims"


@pytest.fixture(scope="module")
def priced(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("priced") / "small.parquet"
    roles = {"response": "claims", "exposure": "years", "predictors": PREDICTORS}
    squashcli.squash(files.table, rows=600, also=SEVERITY, output=path, **roles)
    return path


def test_weights_multiply_those_of_a_squash(files):
    options = {"response": "amount", "family": "gamma", "weights": "claims"}
    result = squashcli.fit(files.squash, **options)
    rows = pd.read_parquet(files.squash).query("claims > 0")
    expected = oracle.glm(rows, "amount", rows.squash_weight * rows.claims)
    assert_allclose(coefficients(result).estimate, expected.params, rtol=1e-6)
    assert result.summary["squash_error"] == "replicates"
    whole = coefficients(squashcli.fit(files.table, predictors=PREDICTORS, **options))
    off = (coefficients(result).estimate - whole.estimate) / coefficients(result).squash_error
    # A handful of rows cannot show their own spread.
    assert rows.income.isna().sum() < 5 and off.drop("income[missing]").abs().max() < 4


def test_a_further_model_takes_its_roles_from_the_squash(priced):
    result = squashcli.fit(priced, response="amount")
    rows = pd.read_parquet(priced).query("claims > 0")
    expected = oracle.glm(rows, "amount", rows.squash_weight * rows.claims)
    assert result.summary["family"] == "gamma"
    assert result.summary["exposure"] is None
    assert_allclose(coefficients(result).estimate, expected.params, rtol=1e-6)


def test_a_further_model_is_judged_with_its_weights(files, priced, tmp_path):
    model = tmp_path / "model.parquet"
    squashcli.fit(priced, response="amount", output=model)
    rows = squashcli.predict(files.table, model=model).table.to_pandas()
    (found,) = squashcli.evaluate(files.table, model=model).summary["models"]
    ratio = rows.claims @ rows.amount / (rows.claims @ rows.prediction)
    assert found["actual_over_expected"] == pytest.approx(ratio)


@pytest.mark.parametrize("pool", [None, 300])
def test_trials_fit_predict_and_rank_as_single_rows_do(save, tmp_path, pool):
    rows, rng, model = loans(1500), np.random.default_rng(0), tmp_path / "model.parquet"
    rows["n"] = rng.integers(0, 9, len(rows))
    rows["won"] = rng.binomial(rows.n, 1 / (1 + np.exp(1 - 3 * rows.debt)))
    path, formula = save(rows), "age + debt + region"
    result = squashcli.fit(
        path, response="won", trials="n", formula=formula, pool=pool, output=model
    )
    some = rows[rows.n > 0]
    x = oracle.design(some).drop(columns=["income", "income[missing]"])
    expected = sm.GLM(np.c_[some.won, some.n - some.won], x, sm.families.Binomial()).fit(tol=1e-12)
    assert_allclose(coefficients(result).estimate, expected.params, rtol=1e-6)
    assert_allclose(coefficients(result).std_error, expected.bse, rtol=1e-5)
    new = save(some.drop(columns=["n", "won"]), "new.parquet")
    chance = squashcli.predict(new, model=model).table["prediction"].to_numpy()
    assert_allclose(chance, expected.predict(x), rtol=1e-6)
    weights = np.r_[some.won, some.n - some.won]
    auc = roc_auc_score(np.repeat([1, 0], len(some)), np.tile(chance, 2), sample_weight=weights)
    (measured,) = squashcli.evaluate(path, model=model).summary["models"]
    assert measured["deviance"] == pytest.approx(expected.deviance)
    assert measured["gini"] == pytest.approx(2 * auc - 1)
    assert squashcli.roc(path, model=model).summary["curves"][0]["auc"] == pytest.approx(auc)


def test_a_reference_holds_in_a_crossing_and_in_bands(files):
    formula = "region * grade + cut(age, 30, 60)"
    reference = ["region=south", "grade=B", "age=45"]
    result = squashcli.fit(files.table, response="bad", formula=formula, reference=reference)
    rows = files.rows.assign(band=np.searchsorted([30, 60], files.rows.age))
    twin = "C(region, Treatment('south')) * C(grade, Treatment('B')) + C(band, Treatment(1))"
    expected = smf.glm(f"bad ~ {twin}", rows, family=sm.families.Binomial()).fit(tol=1e-12)
    found = coefficients(result)
    assert_allclose(np.sort(found.estimate), np.sort(expected.params), atol=1e-6)
    assert_allclose(found.ratio, np.exp(found.estimate))
    assert not [term for term in found.index if "south" in term or "B" in term]
    assert result.summary["reference_levels"]["region"] == "south"


@pytest.mark.parametrize(
    ("reference", "message"),
    [("region=moon", "Its levels are"), ("debt=1", "no labels or bands"), ("region", "COL=LEVEL")],
)
def test_a_reference_that_is_not_there_is_refused(files, reference, message):
    with pytest.raises(UsageError, match=message):
        squashcli.fit(files.squash, reference=reference)


def test_a_gaussian_takes_no_exposure(files):
    with pytest.raises(UsageError, match="tweedie"):
        squashcli.fit(files.table, response="amount", family="gaussian", exposure="years")


@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("spread", [2, 3, 4])
def test_a_skewed_number_is_no_separation(save, family, spread):
    rng = np.random.default_rng(spread)
    rows = pd.DataFrame({"a": rng.normal(size=20_000), "b": rng.lognormal(0, spread, 20_000)})
    rows["y"] = rng.poisson(np.exp(0.3 * rows.a - rows.b)).clip(0, 1 if family != "poisson" else 99)
    result = squashcli.fit(save(rows), response="y", family=family)
    near = rows[rows.b < 60]  # the others add nothing, and make statsmodels overflow
    twin = sm.families.Poisson() if family == "poisson" else sm.families.Binomial()
    assert not result.summary["separated"]
    assert_allclose(
        coefficients(result).std_error, smf.glm("y ~ a + b", near, family=twin).fit().bse, rtol=2e-3
    )


@pytest.mark.parametrize("pool", [None, 500])
@pytest.mark.parametrize("response", ["bad", "claims"])
def test_a_separated_first_level_spares_the_others(save, response, pool):
    rows = loans(3000)
    rows.loc[:5, ["region", response]] = "alps", 0
    family = "poisson" if response == "claims" else None
    result = squashcli.fit(
        save(rows), response=response, family=family, formula="age + region", pool=pool
    )
    assert result.summary["separated"] == ["region[alps]"]
    twin = f"{response} ~ C(region, Treatment('north')) + age"
    expected = smf.glm(twin, rows[6:], family=oracle.FAMILIES[response]).fit()
    assert_allclose(np.sort(coefficients(result).std_error.dropna()), np.sort(expected.bse), 1e-4)


def test_a_separated_first_band_spares_the_others(save):
    rows = loans(3000)
    rows.loc[rows.age < 20, "bad"] = 0
    result = squashcli.fit(save(rows), response="bad", formula="cut(age, 19, 25, 30)")
    assert result.summary["separated"] == ["cut(age, 19, 25, 30)[(-inf, 19]]"]
    assert coefficients(result).std_error.isna().sum() == 1


def test_a_moments_file_is_fitted_through_its_pool(files, tmp_path):
    path, formula = tmp_path / "moments.parquet", ". + cut(years, 0.2, 0.4, 0.6, 0.8)"
    roles = {"response": "bad", "predictors": PREDICTORS}
    squashcli.moments(files.table, pool=1500, output=path, **roles)
    result = squashcli.fit(path, formula=formula)
    whole = squashcli.fit(files.table, formula=formula, **roles)
    found, expected = coefficients(result), coefficients(whole)
    assert result.summary["table_rows"] == pytest.approx(6000)
    assert 0.1 < ((found.estimate - expected.estimate) / found.squash_error).abs().max() < 3.5
    assert_allclose(found.std_error, expected.std_error, rtol=0.1)
