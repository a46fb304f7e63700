import numpy as np
import pytest
import statsmodels.api as sm

from squashcli.numerics import families, glm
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
