"""Loops over one column of floats. tables/schema/long_columns.py and design/matrix.py call them."""

from __future__ import annotations

import math

import numpy as np

from squashcli.numerics.kernel.compiler import Count, Floats, Real, Singles, bits, loop

_ROUNDER = 1.5 * 2**52  # adding it leaves no fraction
_SMALLEST, _LARGEST = 1e-12, 1e11  # between them, each step below rounds only once


@loop(narrow="size", divisors="256", factors="256", wide="size")
def shortest_decimals(
    size: Count, narrow: Singles, divisors: Floats, factors: Floats, wide: Floats
) -> int:
    """Round to ever fewer digits while the float32 stays the same. An extreme one becomes inf."""
    for row in range(size):
        value = best = np.float64(narrow[row])
        exponent = min(max(np.int64(bits(value) >> np.uint64(52)) % 2048 - 896, 0), 255)
        divisor, factor = divisors[exponent], factors[exponent]
        for digits in (1e4, 1e3, 1e2, 1e1, 1e0):
            whole = (value * (factor * digits) / divisor + _ROUNDER) - _ROUNDER
            shorter = whole * divisor / (factor * digits)
            best = shorter if np.float32(shorter) == narrow[row] else best
        is_extreme = abs(value) > _LARGEST or 0 < abs(value) < _SMALLEST
        wide[row] = math.inf if is_extreme else best
    return 0


@loop(values="size", out="size")
def standardise(
    size: Count, values: Floats, fill: Real, centre: Real, scale: Real, out: Floats
) -> int:
    factor = 1 / scale
    for row in range(size):
        out[row] = ((values[row] if values[row] == values[row] else fill) - centre) * factor
    return 0
