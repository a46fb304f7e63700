"""Bands and knots respect ties, and are plain quantiles where there are none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from squashcli.numerics.quantiles import band_cuts, round_histogram, spline_knots


def tied(seed):
    """A number with up to three ties, at its ends or within it."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=2000).round(rng.choice([0, 1, 6]))
    for value in rng.choice([x.min(), x.max(), 0.0, 0.123456, 97.3], rng.integers(4)):
        x[rng.random(2000) < rng.uniform(0.05, 0.9)] = value
    return x, rng.uniform(0.5, 2, 2000), int(rng.integers(2, 12))


def test_without_ties_they_are_quantiles():
    x, ones = np.random.default_rng(0).lognormal(size=1003), np.ones(1003)
    assert_allclose(band_cuts(x, ones, 4), np.quantile(x, [0.25, 0.5, 0.75], method="lower"))
    assert_allclose(spline_knots(x, ones, 3), np.quantile(x, [0, 1 / 3, 2 / 3, 1]))


def test_a_value_that_fills_a_band_has_it_to_itself():
    for x, weights, count in map(tied, range(200)):
        cuts = band_cuts(x, weights, count)
        bands = np.searchsorted(cuts, x)
        assert len(np.unique(bands)) == len(cuts) + 1
        values, codes = np.unique(x, return_inverse=True)
        for value in values[np.bincount(codes, weights) * count >= weights.sum()]:
            assert (x[bands == np.searchsorted(cuts, value)] == value).all()


def test_the_other_values_share_the_other_bands():
    x = np.r_[-np.arange(1.0, 101), np.zeros(700), np.arange(1.0, 201)]
    assert band_cuts(x, np.ones(1000), 4).tolist() == [-1, 0, 100]


def test_a_cap_under_a_bands_share_is_a_tie_too():
    x = np.minimum(np.arange(1000.0), 930.5)
    assert band_cuts(x, np.ones(1000), 10)[-1] == 930


def test_a_spline_keeps_its_columns_while_the_values_allow():
    for x, weights, count in map(tied, range(200)):
        knots = spline_knots(x, weights, count)
        assert len(knots) == min(count + 1, len(np.unique(x)))
        assert (np.diff(knots) > 0).all() and (knots[0], knots[-1]) == (x.min(), x.max())


@pytest.mark.parametrize("shape", ["age", "income", "arrears"])
def test_a_curves_points_are_round_and_lie_where_the_rows_do(shape):
    rng = np.random.default_rng(0)
    x = {
        "age": rng.integers(18, 90, 5000).astype(float),
        "income": rng.lognormal(8, 1.5, 5000),
        "arrears": rng.uniform(0, 0.7, 5000) * (rng.random(5000) < 0.2),
    }[shape]
    points, weights = round_histogram(np.r_[x, np.nan], np.ones(5001))
    assert 10 <= len(points) <= 50 and weights.sum() == 5000
    assert all(float(f"{point:.2g}") == point for point in points)
    assert weights[points != 0].max() < 0.3 * 5000
