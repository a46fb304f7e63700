"""Natural cubic splines."""

from __future__ import annotations

import functools

import numpy as np

from squashcli.numerics.arrays import Floats


@functools.lru_cache(maxsize=256)
def natural_pieces(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """The basis, as a cubic in (x - start) below, between and above the knots.

    Returns the starts (pieces,), and the coefficients (4, pieces, len(knots) - 1) with the highest
    power first. The functions are the combinations of cubic B-splines that are 0 at the first knot
    and have no curvature at the outer ones. Beyond those they go on straight.
    """
    starts = np.r_[knots[0], knots]
    cubics = _b_splines(knots, starts)[:, :, 1:]
    natural = np.linalg.qr(cubics[1, [0, -1]].T + 0.0, "complete").Q[:, 2:]  # -0 would flip a sign
    taylor = cubics @ natural
    taylor[:2, [0, -1]] = 0
    return starts, taylor


def _b_splines(knots: tuple[float, ...], starts: Floats) -> Floats:
    """The coefficients (4, pieces, len(knots) + 2) of the cubic B-splines, by Cox and de Boor."""
    t = np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3]
    pieces = np.arange(len(starts))
    splines = np.zeros((4, len(starts), len(t) - 1))
    splines[-1, pieces, 3 + np.clip(pieces - 1, 0, len(knots) - 2)] = 1
    for degree in (1, 2, 3):
        low, high = t[:-degree], t[degree:]
        scaled = splines / np.where(high > low, high - low, 1)
        # Rolling the powers multiplies by x - start.
        rising = np.roll(scaled, -1, 0) + scaled * (starts[:, None] - low)
        falling = scaled * (high - starts[:, None]) - np.roll(scaled, -1, 0)
        splines = rising[:, :, :-1] + falling[:, :, 1:]
    return splines


def natural_spline(x: Floats, knots: tuple[float, ...], function: int) -> Floats:
    """One function of the basis; NaN where x is."""
    starts, taylor = natural_pieces(knots)
    piece = np.searchsorted(knots, x, "right")
    distance, values = x - starts[piece], np.zeros(len(x))
    for coefficients in taylor[:, :, function]:
        values = values * distance + coefficients[piece]
    return values
