"""Sums over a piece's rows. A number is a column of floats, and a label one of level codes.

The loops check no code: all must lie within their levels.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call

BLOCK = 2048  # rows that stay in the cache while the columns take their turns
TILE = 512  # rows whose cells are all found before any is added to


class Survey(NamedTuple):
    low: float  # inf where there is no value
    high: float
    least: float  # magnitude but for zero
    has_missing: bool
    digest: int  # of the values in their order


def survey(columns: Sequence[Floats]) -> list[Survey]:
    size = len(columns[0]) if columns else 0
    return survey_with_linear(size, columns, np.zeros((0, len(columns), 3)))[0]


def survey_with_linear(
    size: int, columns: Sequence[Floats], coefficients: Floats
) -> tuple[list[Survey], Floats]:
    """Survey the columns, and in the same fetch take k linear functions of them: (k, rows).

    `coefficients` is (k, columns, 3): the centre, the slope, and the term where it is missing.
    """
    extents, digests = np.full((len(columns), 4, 4), math.inf), np.zeros(len(columns), np.uint64)
    linear = np.zeros((len(coefficients), size))
    call(
        "row_loops.survey_numbers",
        *(size, len(columns), columns, len(linear), np.ascontiguousarray(coefficients)),
        *(extents, digests, linear),
    )
    low, negated_high, below_least, squares = extents.min(2).T
    least = np.nextafter(below_least, math.inf)
    found = low + 0.0, 0.0 - negated_high, least, np.isnan(squares), digests
    return list(map(Survey, *(values.tolist() for values in found))), linear


def label_digest(codes: Ints, words: Sequence[int]) -> int:
    """Return a digest of each row's level, which its word stands for."""
    levels = len(words), np.array(words, np.uint64)
    return call("row_loops.digest_labels", len(codes), as_codes(codes), *levels)


def as_codes(codes: Ints) -> NDArray[np.int32]:
    return np.ascontiguousarray(codes, np.int32)


def largest_rates(
    classes: Ints,
    base: Floats,
    numbers: Sequence[Floats],
    curves: Sequence[Floats],
    labels: Sequence[Ints],
    tables: Sequence[Floats],
) -> Floats:
    """Give each row the largest of its class's base rate and of its rates by each column.

    A number's curve is (classes, 4): with m, a, b and c, the rate is a + b (x - m)^2, or c where x
    is missing. A label's table is (levels, classes).
    """
    rates = base.take(classes)
    by_number, by_label = (len(numbers), numbers, curves), (len(labels), labels, tables)
    rows = len(classes), as_codes(classes)
    call("row_loops.raise_rates", *rows, *by_number, len(base), *by_label, rates)
    return rates


def aligned(size: int, make: Callable[[int], Floats] = np.zeros) -> Floats:
    """Return an array at the start of a cache line, so that no vector lies across two."""
    cells = make(size + 8)
    return cells[-cells.ctypes.data % 64 // 8 :][:size]
