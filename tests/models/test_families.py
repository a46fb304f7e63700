"""The families beyond the usual five, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import squashcli
from squashcli.errors import DataError, UsageError
from squashcli.numerics.families import FAMILIES
from tests.models import oracle
from tests.models.oracle import coefficients
from tests.support import PREDICTORS, loans

STREAMED = pytest.mark.parametrize("pool", [None, 400], ids=["held", "streamed"])
COST = {"response": "cost", "exposure": "years", "predictors": PREDICTORS}
VISITS = COST | {"response": "visits", "family": "negative-binomial"}


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    rows, rng = loans(4000), np.random.default_rng(1)
    rows["cost"] = rng.gamma(2.0 * rows.claims, 300).round(2)
    rows["visits"] = rng.poisson(rows.years * np.exp(2 * rows.debt) * rng.gamma(2, 1, len(rows)))
    path = tmp_path_factory.mktemp("families") / "policies.parquet"
    rows.to_parquet(path, row_group_size=1500)
    return rows, path


@pytest.mark.parametrize("family", [f for f in FAMILIES.values() if not f.is_multiclass], ids=str)
def test_the_residual_curvature_and_deviance_follow_from_the_loss(family):
    y, eta, h = np.array([[0.25], [0.5], [1.0]]), np.array([[-1.0], [0.3], [2.0]]), 1e-4
    low, mid, high = (family.loss(y, eta + shift) for shift in (-h, 0, h))
    mu, twin = family.mean(eta), family.statsmodels(sm.families)
    assert_allclose(family.residual(y, mu)[:, 0], (low - high) / (2 * h), rtol=1e-6)
    assert_allclose(family.curvature(y, mu)[:, 0], (low - 2 * mid + high) / h**2, rtol=1e-4)
    assert_allclose(family.deviance(y, eta), twin.resid_dev(y[:, 0], mu[:, 0]) ** 2)
    assert_allclose(family.pearson(y, mu), (y - mu) ** 2 / twin.variance(mu))


@STREAMED
@pytest.mark.parametrize(
    ("options", "twin"),
    [
        ({"family": "quasipoisson"}, sm.families.Poisson()),
        ({"family": "tweedie"}, sm.families.Tweedie(var_power=1.5)),
        ({"family": "tweedie", "variance_power": 1.8}, sm.families.Tweedie(var_power=1.8)),
    ],
)
def test_amounts_fit_as_in_statsmodels(policies, options, twin, pool):
    rows, path = policies
    result = squashcli.fit(path, pool=pool, **COST, **options)
    model = sm.GLM(rows.cost, oracle.design(rows), twin, exposure=rows.years)
    expected = model.fit(scale="X2", tol=1e-13)
    assert_allclose(coefficients(result).estimate, expected.params, rtol=1e-4)
    assert_allclose(coefficients(result).std_error, expected.bse, rtol=1e-4)
    assert result.summary["dispersion"] == pytest.approx(expected.scale, rel=1e-4)


@STREAMED
def test_the_negative_binomial_and_its_shape_fit_as_in_statsmodels(policies, tmp_path, pool):
    rows, path = policies
    result = squashcli.fit(path, pool=pool, output=tmp_path / "m.parquet", **VISITS)
    x = oracle.design(rows)
    joint = sm.NegativeBinomial(rows.visits, x / x.abs().max(), exposure=rows.years)
    joint = joint.fit(joint.fit(disp=False).params, method="newton", disp=False)
    alpha = joint.params["alpha"]
    # A streamed fit stops within 0.05 standard errors; a fit in memory converges fully.
    near = 0.05 * result.summary["theta_std_error"] if pool else 1e-5
    assert result.summary["theta"] == pytest.approx(1 / alpha, abs=near)
    alpha = 1 / result.summary["theta"]
    assert result.summary["theta_std_error"] == pytest.approx(joint.bse["alpha"] / alpha**2, 0.01)
    twin = sm.families.NegativeBinomial(alpha=alpha)
    expected = sm.GLM(rows.visits, x, twin, exposure=rows.years).fit(tol=1e-13)
    assert_allclose(coefficients(result).estimate, expected.params, rtol=1e-4)
    assert_allclose(coefficients(result).std_error, expected.bse, rtol=1e-4)
    (judged,) = squashcli.evaluate(path, model=tmp_path / "m.parquet").summary["models"]
    assert judged["deviance"] == pytest.approx(expected.deviance, rel=1e-5)


def test_counts_without_overdispersion_get_poissons_fit(policies, save):
    path = save(policies[0].assign(visits=policies[0].bad))
    result, plain = (
        squashcli.fit(path, **VISITS),
        squashcli.fit(path, **VISITS | {"family": "poisson"}),
    )
    assert_allclose(coefficients(result).estimate, coefficients(plain).estimate, atol=1e-4)
    assert "no finite estimate" in result.summary["notes"][-1]


def test_an_overdispersed_poisson_is_named(policies):
    def warnings(response):
        options = COST | {"response": response, "family": "poisson"}
        return squashcli.fit(policies[1], **options).summary["warnings"]

    assert "--family quasipoisson" in warnings("cost")[0]
    assert not warnings("claims")


def test_the_variance_power_travels_in_every_file(policies, tmp_path):
    moments, squash, model = (tmp_path / f"{name}.parquet" for name in "msf")
    options = COST | {"family": "tweedie", "variance_power": 1.7}
    squashcli.moments(policies[1], output=moments, **options)
    squashcli.squash(moments, rows=400, family="tweedie", output=squash)
    result, full = squashcli.fit(squash, output=model), squashcli.fit(policies[1], **options)
    assert result.summary["variance_power"] == 1.7
    off = (coefficients(result).estimate - coefficients(full).estimate) / coefficients(
        full
    ).std_error
    assert off.abs().max() < 0.2
    assert squashcli.fit(squash, variance_power=1.2).summary["variance_power"] == 1.2
    with pytest.raises(UsageError, match="does not agree"):
        squashcli.evaluate(policies[1], model=model, variance_power=1.2)
    with pytest.raises(UsageError, match="needs --family tweedie"):
        squashcli.fit(squash, family="poisson", variance_power=1.2)


@pytest.mark.parametrize("options", [VISITS, COST | {"family": "tweedie"}])
def test_trees_and_compare_take_the_family(policies, options):
    assert squashcli.fit(policies[1], learner="trees", **options).summary["trees"] == 150
    found = squashcli.compare(policies[1], sizes=300, seeds=1, methods="auto", **options)
    assert found.summary["medians"][0]["gain"] > 20


def test_zeros_under_gamma_are_offered_tweedie(policies):
    with pytest.raises(DataError, match="--family tweedie") as caught:
        squashcli.fit(policies[1], family="gamma", **COST)
    assert "--missing" not in str(caught.value)
