"""Loops of a GLM's pass. numerics/row_terms.py and numerics/surrogate.py call them."""

from __future__ import annotations

import math

import numpy as np

from squashcli.numerics.kernel.compiler import (
    Count,
    Floats,
    Ints,
    Real,
    bits,
    from_bits,
    fused,
    inlined,
    inner_in_any_order,
    loop,
    past,
)
from squashcli.numerics.kernel.rows import TILE

_IDENTITY, _LOGIT = 0, 2  # their places in `Link`
_ROUNDER = 1.5 * 2**52  # adding it leaves no fraction, and the whole number in the lowest bits
_LOG_2 = 0.6931471803691238, 1.9082149292705877e-10  # small multiples of the first are exact
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(31, 0, -2))


@inlined
def _series(x: float, coefficients: tuple[float, ...]) -> float:
    """The highest power comes first, and is odd. Two sums of half the length run side by side."""
    odd = even = 0.0
    for place in range(0, len(coefficients), 2):
        odd = fused(odd, x * x, coefficients[place])
        even = fused(even, x * x, coefficients[place + 1])
    return fused(odd, x, even)


@inlined
def _exp(x: float) -> float:
    """Unlike the C library's, this runs in vector registers. It takes -700 to 700."""
    rounded = fused(x, 1 / math.log(2), _ROUNDER)
    doublings = rounded - _ROUNDER
    rest = fused(doublings, -_LOG_2[1], fused(doublings, -_LOG_2[0], x))
    return from_bits(bits(_series(rest, _EXP_SERIES)) + (bits(rounded) << np.uint64(52)))


@inlined
def _log1p(x: float) -> float:
    """It takes 0 to 1."""
    ratio = x / (2 + x)
    return ratio * _series(ratio * ratio, _ATANH_SERIES)


@inner_in_any_order
def _add_up(rows: Count, weights: Floats, y: Floats, tile: Floats, sums: Floats) -> None:
    weight = response = loss = pearson = 0.0
    for row in range(rows):
        weight += weights[row]
        response += weights[row] * y[row]
        loss += weights[row] * tile[row]
        pearson += weights[row] * tile[TILE + row]
    for place, value in enumerate((weight, response, loss, pearson)):
        sums[place] += value


@loop(
    **dict.fromkeys(["linear", "offset", "y", "weights", "residual", "curvature"], "size"),
    tile=f"4 * {TILE}",
    sums="4",
)
def canonical_terms(
    size: Count,
    link: Count,
    largest_eta: Real,
    linear: Floats,
    offset: Floats,
    y: Floats,
    weights: Floats,
    residual: Floats,
    curvature: Floats,
    tile: Floats,
    sums: Floats,
) -> int:
    """Do the arithmetic of a link's canonical family, as numerics/families.py has it.

    `sums` gets the weight, and the weighted response, loss and Pearson's statistic.
    """
    for start in range(0, size, TILE):
        rows, w, given = min(TILE, size - start), past(weights, start), past(y, start)
        for row in range(rows):
            tile[row] = linear[start + row] + offset[start + row]
            tile[TILE + row] = given[row]
        if link == _IDENTITY:
            for row in range(rows):
                _put(tile, row, (tile[TILE + row] - tile[row]) ** 2 / 2, tile[row], 1.0)
        elif link == _LOGIT:
            for row in range(rows):
                tile[2 * TILE + row] = _exp(-min(abs(tile[row]), largest_eta))
            for row in range(rows):
                eta, odds = tile[row], tile[2 * TILE + row]
                mu = (1.0 if eta > 0 else odds) / (1 + odds)
                loss = _log1p(odds) + (max(eta, 0.0) - tile[TILE + row] * eta)
                _put(tile, row, loss, mu, mu * (1 - mu))
        else:
            for row in range(rows):
                eta = tile[row]
                mu = _exp(max(min(eta, largest_eta), -largest_eta))
                _put(tile, row, mu - tile[TILE + row] * eta, mu, mu)
        for row in range(rows):
            residual[start + row] = w[row] * tile[2 * TILE + row]
        for row in range(rows):
            curvature[start + row] = w[row] * tile[3 * TILE + row]
        _add_up(rows, w, given, tile, sums)
    return 0


@inlined
def _put(tile: Floats, row: Count, loss: float, mu: float, variance: float) -> None:
    gap = tile[TILE + row] - mu
    tile[row], tile[TILE + row] = loss, gap * gap / max(variance, 1e-200)
    tile[2 * TILE + row], tile[3 * TILE + row] = gap, variance


@loop(lengths="size", factors="size", points="count + 1", hit="size")
def hit_rows(
    size: Count, lengths: Floats, factors: Floats, sure: Real, count: Count, points: Floats,
    hit: Ints,
) -> int:  # fmt: skip
    """Lay the rows end to end, and list those that hold a point or are `sure` long. The points
    rise, and one more follows them, which is inf."""
    end, found, next_point = 0.0, 0, 0
    for row in range(size):
        length = lengths[row] * factors[row]
        end += length
        if points[next_point] < end or length >= sure:
            hit[found], found = row, found + 1
            while points[next_point] < end:
                next_point += 1
    return found
