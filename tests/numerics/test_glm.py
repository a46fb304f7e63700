import numpy as np
import pytest
import statsmodels.api as sm

from squashcli.numerics import families, glm
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.row_terms import row_terms
from squashcli.numerics.surrogate import draw_checks
from tests.support import loans

TABLE = loans(3000)
X = np.c_[np.ones(3000), TABLE.age / 50, TABLE.debt]
WEIGHTS = 1 + np.arange(3000) % 3
FAMILIES = {
    "binomial": ("bad", sm.families.Binomial()),
    "poisson": ("claims", sm.families.Poisson()),
    "gamma": ("amount", sm.families.Gamma(sm.families.links.Log())),
    "gaussian": ("score", sm.families.Gaussian()),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_agrees_with_statsmodels(name):
    response, family = FAMILIES[name]
    y, offset = TABLE[response].to_numpy(float), np.log(TABLE.years.to_numpy())
    expected = sm.GLM(y, X, family, offset, freq_weights=WEIGHTS).fit(tol=1e-12).params
    beta = glm.fit(families.FAMILIES[name], X, y[:, None], offset, WEIGHTS * 1.0, ridge=0).beta
    np.testing.assert_allclose(beta[:, 0], expected, atol=1e-6)


def test_multinomial_weights_are_repeated_rows():
    codes = TABLE.grade.factorize(sort=True)[0]
    expected = sm.MNLogit(codes.repeat(WEIGHTS), X.repeat(WEIGHTS, 0)).fit(disp=False).params
    y = (codes[:, None] == [1, 2]) * 1.0
    beta = glm.fit(
        families.FAMILIES["multinomial"], X, y, np.zeros(3000), WEIGHTS * 1.0, ridge=0
    ).beta
    np.testing.assert_allclose(beta, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["binomial", "poisson", "gaussian"])
def test_compiled_row_terms_are_the_familys(name):
    family, y = families.FAMILIES[name], TABLE[[FAMILIES[name][0]]].to_numpy(float)
    eta = np.random.default_rng(0).uniform(-25, 25, y.shape)
    terms = row_terms(family, y, WEIGHTS * 1.0, eta - 1, np.ones(len(y)))
    mu = family.mean(eta)
    close = {"rtol": 1e-12, "atol": 1e-14}
    np.testing.assert_allclose(terms.residual[0], WEIGHTS * (y - mu)[:, 0], **close)
    np.testing.assert_allclose(terms.curvature[0], WEIGHTS * family.curvature(y, mu)[:, 0], **close)
    assert terms.loss == pytest.approx(WEIGHTS @ family.loss(y, eta), rel=1e-12)


def test_check_rows_come_with_their_chances_and_a_far_value_always():
    x = np.c_[np.ones(60), np.r_[np.linspace(-1, 1, 59), 100]]
    rows = glm.Observations(CodedMatrix.of(x), np.zeros((60, 1)), np.zeros(60), np.ones(60))
    rng, drawn, chances = np.random.default_rng(0), np.zeros(60), np.zeros(60)
    for _ in range(2000):
        at, chances[at] = draw_checks(rows, np.linspace(1, 3, 60), (x**2).sum(0), 40, rng)
        drawn[at] += 1
    np.testing.assert_allclose(drawn / 2000, chances, atol=0.04)  # four standard errors
    assert drawn[-1] == 2000 and chances[:-1].max() < 0.5
