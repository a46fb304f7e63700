import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

from squashcli.numerics.calibration.replicates import residual_replicates


def test_replicates_carry_the_residuals_enlarged_for_their_leverage():
    rng = np.random.default_rng(0)
    matched, function = sm.add_constant(rng.lognormal(size=(30, 8))), rng.normal(size=30)
    weights, noise = rng.uniform(0.5, 2, 30), rng.normal(size=(30, 5))
    fit = sm.OLS(function * weights**0.5, matched * weights[:, None] ** 0.5).fit()
    residuals = fit.resid / (1 - fit.get_influence().hat_matrix_diag) ** 0.75
    found = function @ residual_replicates(matched, weights, noise, 0)
    assert_allclose(found, residuals @ noise, atol=1e-6)
