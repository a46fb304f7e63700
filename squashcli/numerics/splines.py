"""Natural cubic splines."""

from __future__ import annotations

import functools
import math

import numpy as np

from squashcli.numerics.arrays import Floats


@functools.lru_cache(maxsize=256)
def natural_pieces(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The basis, as a cubic in (x - start) below, between and above the knots.

    Returns the starts (pieces,), and the coefficients (4, pieces, len(knots) - 1) with the highest
    power first. The functions are the combinations of cubic B-splines that are 0 at the first knot
    and have no curvature at the outer ones. Beyond those they go on straight.
    """
    from scipy.interpolate import BSpline

    low, high = knots[0], knots[-1]
    cubic = BSpline(np.r_[[low] * 3, knots, [high] * 3], np.eye(len(knots) + 2)[:, 1:], 3)
    natural = np.linalg.qr(cubic([low, high], nu=2).T, "complete").Q[:, 2:]
    starts = np.r_[low, knots]
    taylor = np.array([cubic(starts, nu=n) / math.factorial(n) for n in (3, 2, 1, 0)]) @ natural
    taylor[:2, [0, -1]] = 0
    return starts, taylor


def natural_spline(x: Floats, knots: tuple[float, ...], function: int) -> Floats:
    """One function of the basis; NaN where x is."""
    starts, taylor = natural_pieces(knots)
    piece = np.searchsorted(knots, x, "right")
    distance, values = x - starts[piece], np.zeros(len(x))
    for coefficients in taylor[:, :, function]:
        values = values * distance + coefficients[piece]
    return values
