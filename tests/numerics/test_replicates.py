import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose
from squashcli.numerics.calibration.newton import Curvature

from squashcli.numerics.calibration.replicates import residual_replicates, signs


def test_replicates_carry_the_residuals_of_fits_without_each_row():
    rng = np.random.default_rng(0)
    matched, function = sm.add_constant(rng.lognormal(size=(30, 8))), rng.normal(size=30)
    slopes, spread = rng.uniform(0.5, 2, (2, 30))
    left_out = [
        function[row]
        - matched[row] @ sm.WLS(function, matched, slopes * (np.arange(30) != row)).fit().params
        for row in range(30)
    ]
    leverage = sm.OLS(function, matched * np.sqrt(slopes)[:, None]).fit().get_influence()
    left_out = left_out / (1 + leverage.hat_matrix_diag) ** 0.65
    curvature = Curvature.at(matched, slopes, np.zeros(9))
    found = function @ residual_replicates(curvature, spread, np.random.default_rng(1))
    assert_allclose(found, (spread * left_out) @ signs(30, np.random.default_rng(1)), atol=1e-6)
