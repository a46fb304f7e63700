"""Sums over a piece's rows. A number is a column of floats, and a label one of level codes.

The loops check no index: all columns must be of one length, and all codes within their levels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call

BLOCK = 2048  # rows that stay in the cache while the columns take their turns
TILE = 512  # rows of one class whose products are summed together
STRIDE = TILE + 8  # between a tile's columns, which a power of two would put in one cache set


class Survey(NamedTuple):
    low: float  # inf where there is no value
    high: float
    least: float  # magnitude but for zero
    has_missing: bool
    digest: int  # of the values in their order


def survey(columns: Sequence[Floats]) -> list[Survey]:
    found, digests = np.empty((len(columns), 4)), np.empty(len(columns), np.uint64)
    call(
        "row_loops.survey_numbers",
        len(columns[0]) if columns else 0,
        len(columns),
        columns,
        found,
        digests,
    )
    return [
        Survey(low, high, least, bool(has_missing), digest)
        for (low, high, least, has_missing), digest in zip(
            found.tolist(), digests.tolist(), strict=True
        )
    ]


def label_digest(codes: Ints, words: Sequence[int]) -> int:
    """Of each row's level, which its word stands for."""
    return call("row_loops.digest_labels", len(codes), as_codes(codes), np.array(words, np.uint64))


def level_counts(codes: Ints, levels: int) -> Ints:
    lanes = np.zeros((levels, 4), np.int64)
    call("row_loops.count_levels", len(codes), as_codes(codes), lanes)
    return lanes.sum(1)


def as_codes(codes: Ints) -> Ints:
    return np.ascontiguousarray(codes, np.int64)


def linear(
    size: int,
    intercept: float,
    numbers: Sequence[Floats],
    coefficients: Floats,
    labels: Sequence[Ints],
    effects: Sequence[Floats],
) -> Floats:
    """`coefficients` is (numbers, 3): the centre, the slope, and the term where it is missing."""
    eta = np.full(size, intercept)
    coefficients = np.ascontiguousarray(coefficients)
    call(
        "row_loops.add_linear",
        size,
        len(numbers),
        numbers,
        coefficients,
        len(labels),
        labels,
        effects,
        eta,
    )
    return eta


def largest_rates(
    classes: Ints,
    base: Floats,
    numbers: Sequence[Floats],
    curves: Sequence[Floats],
    labels: Sequence[Ints],
    tables: Sequence[Floats],
) -> Floats:
    """For each row, the largest of its class's base rate and of its rates by each column.

    A number's curve is (classes, 4): with m, a, b and c, the rate is a + b (x - m)^2, or c where x
    is missing. A label's table is (levels, classes).
    """
    rates = base[classes]
    by_number, by_label = (len(numbers), numbers, curves), (len(labels), labels, tables)
    call(
        "row_loops.raise_rates",
        len(classes),
        as_codes(classes),
        *by_number,
        len(base),
        *by_label,
        rates,
    )
    return rates


def products(
    classes: Ints,
    class_count: int,
    weights: Floats,
    numbers: Sequence[Floats],
    centre: Floats,
    has_missing: Sequence[bool],
    labels: Sequence[Ints],
    sizes: Sequence[int],
) -> tuple[Floats, Floats]:
    """With v = [1, x - centre, missing flags]: the weighted sums of v v' by class, and of v by
    class and level, with one label's levels after another's."""
    q, flagged = len(numbers), np.flatnonzero(has_missing)
    used = np.r_[np.arange(1 + q), 1 + q + flagged]
    flags = np.zeros(q, np.int64)
    flags[flagged] = np.arange(1 + q, len(used))
    width, starts = -(-len(used) // 4) * 4, np.cumsum([0, *sizes])
    grams = np.zeros((class_count, width, width))
    by_level = aligned_zeros(class_count * starts[-1] * width)
    call(
        "row_loops.sum_products",
        *(len(classes), as_codes(classes), class_count, np.ascontiguousarray(weights)),
        *(q, numbers, centre, flags, width, len(labels), labels, starts),
        *(aligned_zeros(width * STRIDE), aligned_zeros(width * TILE if labels else 0)),
        *(np.empty(BLOCK + TILE + class_count + 1, np.int64), grams, by_level),
    )
    lower = np.tril(grams[:, : len(used), : len(used)])
    gram = np.zeros((class_count, 1 + 2 * q, 1 + 2 * q))
    gram[:, used[:, None], used] = lower + np.tril(lower, -1).swapaxes(1, 2)
    level_sums = np.zeros((class_count, starts[-1], 1 + 2 * q))
    level_sums[:, :, used] = by_level.reshape(class_count, starts[-1], width)[:, :, : len(used)]
    return gram, level_sums


def crossings(
    classes: Ints,
    class_count: int,
    weights: Floats,
    labels: Sequence[Ints],
    sizes: Sequence[int],
    pairs: Sequence[tuple[int, int]],
) -> list[Floats]:
    """For each pair of labels, (classes, levels, levels): the weight."""
    shapes = np.array([(a, b, sizes[a], sizes[b]) for a, b in pairs], np.int64)
    tables = [np.zeros((class_count, height, width)) for _, _, height, width in shapes]
    rows = len(classes), as_codes(classes), np.ascontiguousarray(weights)
    call(
        "row_loops.sum_crossings",
        *rows,
        labels,
        len(pairs),
        shapes,
        np.empty(TILE, np.int64),
        tables,
    )
    return tables


def aligned(size: int, make: Callable[[int], Floats] = np.empty) -> Floats:
    """At the start of a cache line, so that no vector lies across two."""
    cells = make(size + 8)
    return cells[-cells.ctypes.data % 64 // 8 :][:size]


def aligned_zeros(size: int) -> Floats:
    return aligned(size, np.zeros)
