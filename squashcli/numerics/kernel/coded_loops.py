"""Loops over the labels of a design matrix, held as codes. numerics/products.py calls them.

The levels of all labels are numbered in one run: label a's start at `starts[a]`.
"""

from __future__ import annotations

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    Ints,
    OffsetColumns,
    loop,
    past,
)
from squashcli.numerics.kernel.rows import TILE_ROWS
from squashcli.numerics.kernel.vectors import add_to, load


@loop(codes=("labels", "size"), starts="labels + 1", effects="starts[labels]", out="size")
def add_effects(
    size: Count, labels: Count, codes: OffsetColumns, starts: Ints, effects: Floats, out: Floats
) -> int:
    """Add to each row the effects of its levels."""
    for label in range(labels):
        levels, table = codes[label], past(effects, starts[label])
        for row in range(size):
            out[row] += table[levels[row]]
    return 0


@loop(
    curvature="size",
    values=("count", "size"),
    codes=("labels", "size"),
    starts="labels + 1",
    factors=("labels - plain", "size"),
    vectors=f"{TILE_ROWS} * width",
    cells=f"{TILE_ROWS} * labels",
    table="starts[labels] * (width + has_pairs * starts[labels])",
)
def add_products(
    size: Count,
    curvature: Floats,
    count: Count,
    curved: Count,
    values: FloatColumns,
    labels: Count,
    plain: Count,
    codes: OffsetColumns,
    starts: Ints,
    factors: FloatColumns,
    has_pairs: Count,
    width: Count,
    vectors: Floats,
    cells: Ints,
    table: Floats,
) -> int:
    """Each level has a line of `table`, to which each of its rows adds.

    A line starts with the sums of `values`, of which the first `curved` are multiplied by the
    curvature, padded to a `width` that 4 divides. With `has_pairs` it goes on with the curvature
    in each level of its own and the earlier labels. Labels after the `plain` ones have a factor.
    """
    stride = width + has_pairs * starts[labels]
    for first in range(0, size, TILE_ROWS):
        rows, weights = min(TILE_ROWS, size - first), past(curvature, first)
        for place in range(count):
            column = past(values[place], first)
            for row in range(rows):
                vectors[row * width + place] = column[row] * (weights[row] if place < curved else 1)
        for a in range(labels):
            levels, start = past(codes[a], first), starts[a]
            for row in range(rows):
                cells[row * labels + a] = start + levels[row]
        for a in range(plain):
            for row in range(rows):
                at, vector = past(cells, row * labels), past(vectors, row * width)
                line = past(table, at[a] * stride)
                for place in range(0, width, 4):
                    add_to(line, place, load(vector, place))
                line, weight = past(line, width), weights[row]
                for b in range(has_pairs * (a + 1)):
                    line[at[b]] += weight
        for a in range(plain, labels):
            for row in range(rows):
                at, vector = past(cells, row * labels), past(vectors, row * width)
                line, factor = past(table, at[a] * stride), factors[a - plain][first + row]
                for place in range(count):
                    line[place] += factor * vector[place]
                line, weight = past(line, width), weights[row] * factor
                for b in range(has_pairs * (a + 1)):
                    line[at[b]] += weight * (1 if b < plain else factors[b - plain][first + row])
    return 0
