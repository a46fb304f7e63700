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
_TILE_CELLS = 1 << 15  # of the rows whose products are summed together; half of the second cache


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


def products(
    classes: Ints,
    class_count: int,
    weights: Floats | None,
    numbers: Sequence[Floats],
    centre: Floats,
    flagged: Sequence[Floats],
    labels: Sequence[Ints],
    sizes: Sequence[int],
) -> tuple[Floats, list[Floats]]:
    """Return the weighted sums of v v' by class, and for each label those of v by class and level.

    v is 1, then the numbers less their centres, or 0 where missing, then for each of the `flagged`
    columns whether it is missing.
    """
    size, used = len(classes), 1 + len(numbers) + len(flagged)
    width = -(-used // 4) * 4
    filler = numbers[0] if numbers else np.zeros(size)  # its factor is 0
    columns = [filler, *numbers, *flagged, *[filler] * (width - used)]
    factor, offset, if_missing = lanes = np.zeros((3, width))
    factor[1 : 1 + len(numbers)], offset[: 1 + len(numbers)] = 1, [1, *-centre]
    if_missing[0] = if_missing[1 + len(numbers) : used] = 1
    tile_rows = min(max(_TILE_CELLS // width // (1 + (weights is not None)), 256), TILE)
    grams = aligned(class_count * width * (width + 8)).reshape(-1, width, width + 8)
    by_level = [aligned(class_count * levels * width) for levels in sizes]
    call(
        "row_loops.sum_products",
        *(size, as_codes(classes), class_count, weights is not None),
        np.ascontiguousarray(filler if weights is None else weights),
        *(width, columns, lanes, len(labels), labels, np.array(sizes, np.int64), tile_rows),
        aligned(2 * tile_rows * width + 8),
        *(np.empty(2 * tile_rows + class_count, np.int64), grams, by_level),
    )
    lower = np.tril(grams[:, :used, :used])
    return lower + np.tril(lower, -1).swapaxes(1, 2), [
        sums.reshape(class_count, levels, width)[:, :, :used]
        for sums, levels in zip(by_level, sizes, strict=True)
    ]


def aligned(size: int, make: Callable[[int], Floats] = np.zeros) -> Floats:
    """Return an array at the start of a cache line, so that no vector lies across two."""
    cells = make(size + 8)
    return cells[-cells.ctypes.data % 64 // 8 :][:size]
