"""Stored models rest on the very basis, so its functions must not change, even in sign."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

from squashcli.numerics.splines import natural_spline


def test_the_basis_is_that_of_scipys_b_splines():
    for seed in range(200):
        rng = np.random.default_rng(seed)
        knots = np.cumsum(rng.lognormal(0, 2, 2 + seed % 12)) + rng.choice([-50, 0, 1e4])
        low, high = knots[[0, -1]]
        cubic = BSpline(np.r_[[low] * 3, knots, [high] * 3], np.eye(len(knots) + 2)[:, 1:], 3)
        natural = np.linalg.qr(cubic([low, high], nu=2).T, "complete").Q[:, 2:]
        x = np.r_[knots, rng.uniform(low, high, 20)]
        found = [natural_spline(x, tuple(knots), at) for at in range(len(knots) - 1)]
        assert_allclose(np.transpose(found), cubic(x) @ natural, atol=1e-7)
