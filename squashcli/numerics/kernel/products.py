"""Weighted sums of columns: of their products with each other, and by the levels of labels.

The loop checks no code: all must lie within their levels.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.kernel.rows import aligned, as_codes

_TILE_ROWS = 128


class Grouping(NamedTuple):
    codes: Ints
    size: int
    factor: Floats | None = None  # of all that a row adds to its level. Such groupings come last.


def class_products(
    classes: Ints,
    class_count: int,
    weights: Floats | None,
    numbers: Sequence[Floats],
    centre: Floats,
    flagged: Sequence[Floats],
    groupings: Sequence[Grouping],
) -> tuple[Floats, list[Floats]]:
    """Return the weighted sums of v v' by class, and those of v by class and level.

    v is 1, then the numbers less their centres, or 0 where missing, then for each of the `flagged`
    columns whether it is missing.
    """
    columns = [numbers[0] if numbers else np.zeros(len(classes)), *numbers, *flagged]
    factor, offset, if_missing = lanes = np.zeros((3, len(columns)))
    factor[1 : 1 + len(numbers)], offset[: 1 + len(numbers)] = 1, [1, *-centre]
    if_missing[0] = if_missing[1 + len(numbers) :] = 1
    weighted = 0 if weights is None else len(columns)
    by_class = as_codes(classes), class_count
    grams, sums = _sums(*by_class, weighted, weights, columns, lanes, len(columns), groupings)
    return _symmetric(grams), sums


def products(
    weights: Floats,
    weighted: Sequence[Floats | None],
    others: Sequence[Floats],
    groupings: Sequence[Grouping],
    paired: int = 0,
) -> tuple[Floats, list[Floats]]:
    """Sum the columns, the first ones times the weights. None is a column of ones.

    Return their sums times each of the first `paired` columns, as (paired, columns), and for each
    grouping their sums as (levels, columns).
    """
    given = [*weighted, *others]
    columns = [weights if column is None else column for column in given]
    lanes = np.array([(column is not None, column is None, np.nan) for column in given]).T
    one_class = np.zeros(0, np.int32), 1
    grams, sums = _sums(*one_class, len(weighted), weights, columns, lanes, paired, groupings)
    gram = _symmetric(grams)[0, :paired] if paired else np.zeros((0, len(columns)))
    return gram, [by_level[0] for by_level in sums]


def _sums(
    classes: Ints,
    class_count: int,
    weighted: int,
    weights: Floats | None,
    columns: list[Floats],
    lanes: Floats,
    paired: int,
    groupings: Sequence[Grouping],
) -> tuple[Floats, list[Floats]]:
    used, width = len(columns), -(-len(columns) // 4) * 4
    padded = np.zeros((3, width))
    padded[:, :used] = lanes
    grams = aligned(class_count * width * width * (paired > 0)).reshape(-1, width, width)
    sizes = np.array([grouping.size for grouping in groupings], np.int64)
    sums = [aligned(class_count * size * width) for size in sizes]
    factors = [grouping.factor for grouping in groupings if grouping.factor is not None]
    tile_rows = _TILE_ROWS * min(class_count, 4)
    if paired or groupings:
        call(
            "product_loops.sum_products",
            *(len(columns[0]), classes, class_count, weighted),
            np.ascontiguousarray(weights if weighted else (), float),
            *(width, columns + columns[-1:] * (width - used), padded, paired),
            *(len(groupings), [grouping.codes for grouping in groupings], sizes),
            *(len(factors), factors, tile_rows, aligned(2 * tile_rows * width + 8)),
            *(np.empty(3 * tile_rows + class_count, np.int64), grams, sums),
        )
    return grams[:, :used, :used], [
        cells.reshape(class_count, size, width)[:, :, :used]
        for cells, size in zip(sums, sizes, strict=True)
    ]


def _symmetric(grams: Floats) -> Floats:
    return np.where(np.tri(grams.shape[1], dtype=bool), grams, grams.swapaxes(1, 2))
