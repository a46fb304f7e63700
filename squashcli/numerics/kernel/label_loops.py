"""Loops over labels, held as codes. labels.py calls them. Matrices are flat."""

from __future__ import annotations

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    Ints,
    OffsetColumns,
    Offsets,
    Real,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.rows import TILE
from squashcli.numerics.kernel.vectors import add_to, load, look_up


@loop(
    columns=("count", "size"),
    slopes="count",
    labels=("label_count", "size"),
    sizes="label_count",
    effects=("label_count", "sizes[k]"),
    factors=("factor_count", "size"),
    out="size",
)
def sum_terms(
    size: Count,
    is_squared: Count,
    constant: Real,
    count: Count,
    columns: FloatColumns,
    slopes: Floats,
    label_count: Count,
    labels: OffsetColumns,
    sizes: Ints,
    effects: FloatColumns,
    factor_count: Count,
    factors: FloatColumns,
    out: Floats,
) -> int:
    """The factors belong to the last labels."""
    for start in range(0, size, TILE):
        eta, rows = past(out, start), min(TILE, size - start)
        for row in range(rows):
            eta[row] = constant
        for column in range(count):
            x, slope = past(columns[column], start), slopes[column]
            for row in range(rows):
                eta[row] += x[row] * (x[row] * slope if is_squared else slope)
        plain = label_count - factor_count
        for label in range(0, plain - 1, 2):
            a, b = past(labels[label], start), past(labels[label + 1], start)
            of_a, of_b = effects[label], effects[label + 1]
            for row in range(rows):
                eta[row] += look_up(of_a, a[row]) + look_up(of_b, b[row])
        for label in range(plain & -2, label_count):
            codes, table = past(labels[label], start), effects[label]
            x = past(factors[label - plain], start) if label >= plain else eta
            for row in range(rows):
                factor = 1.0 if label < plain else x[row] * x[row] if is_squared else x[row]
                eta[row] += look_up(table, codes[row]) * factor
    return 0


@loop(values="size", cuts="(count + 7) // 8 * 8", out="size")
def count_below(size: Count, values: Floats, count: Count, cuts: Floats, out: Offsets) -> int:
    """The cuts are filled up with inf. NaN gets one more than their count."""
    for start in range(0, size, TILE):
        x, codes, rows = past(values, start), past(out, start), min(TILE, size - start)
        for first in range(0, count, 8):
            c = past(cuts, first)
            c0, c1, c2, c3, c4, c5, c6, c7 = c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
            for row in range(rows):
                v = x[row]
                below = (v > c0) + (v > c1) + (v > c2) + (v > c3)
                below += (v > c4) + (v > c5) + (v > c6) + (v > c7)
                codes[row] = (below + (codes[row] if first else 0)) if v == v else count + 1
    return 0


@loop(values="size", cuts="1 << depth", out="size")
def search_cuts(size: Count, values: Floats, depth: Count, cuts: Floats, out: Offsets) -> int:
    """Count the cuts below each value. It is a binary search, in which a tile's
    values take each step together so that none waits for the step before."""
    for start in range(0, size, TILE):
        x, codes, rows = past(values, start), past(out, start), min(TILE, size - start)
        for row in range(rows):
            codes[row] = 0
        for level in range(depth - 1, -1, -1):
            half = 1 << level
            for row in range(rows):
                codes[row] += half * (look_up(cuts, codes[row] + half - 1) < x[row])
    return 0


@loop(labels=("count", "size"), sizes="count", out="size")
def join(size: Count, count: Count, labels: OffsetColumns, sizes: Ints, out: Offsets) -> int:
    for start in range(0, size, TILE):
        joint, rows = past(out, start), min(TILE, size - start)
        for row in range(rows):
            joint[row] = 0
        for label in range(count):
            codes, levels = past(labels[label], start), sizes[label]
            for row in range(rows):
                joint[row] = joint[row] * levels + codes[row]
    return 0


@loop(codes="size", table="levels", out="size")
def recode(size: Count, codes: Offsets, levels: Count, table: Offsets, out: Offsets) -> int:
    for row in range(size):
        out[row] = look_up(table, codes[row])
    return 0


@inner
def add_to_cells(rows: Count, places: Ints, values: Floats, width: Count, cells: Floats) -> None:
    """Add each row of values to the cells from its place on. The width is a multiple of four.

    Places are fetched four at a time, as a load may have to wait for the address of a store.
    """
    for part in range(0, width, 4):
        to, v = past(cells, part), past(values, part)
        for _ in range(rows >> 2):
            a, b, c, d = places[0], places[1], places[2], places[3]
            add_to(to, a, load(v, 0))
            add_to(to, b, load(v, width))
            add_to(to, c, load(v, 2 * width))
            add_to(to, d, load(v, 3 * width))
            places, v = past(places, 4), past(v, 4 * width)
        for row in range(rows & 3):
            add_to(to, places[row], load(v, row * width))
        places = past(places, -(rows & -4))


@loop(weights="size", first="size", second="size", places=f"{TILE}", table="height * width")
def sum_crossing(
    size: Count,
    weights: Floats,
    first: Offsets,
    height: Count,
    second: Offsets,
    width: Count,
    places: Offsets,
    table: Floats,
) -> int:
    for start in range(0, size, TILE):
        w, rows = past(weights, start), min(TILE, size - start)
        for row in range(start, start + rows):
            places[row - start] = first[row] * width + second[row]
        for row in range(0, rows & -4, 4):  # as in `add_to_cells`
            a, b, c, d = places[row], places[row + 1], places[row + 2], places[row + 3]
            table[a] += w[row]
            table[b] += w[row + 1]
            table[c] += w[row + 2]
            table[d] += w[row + 3]
        for row in range(rows & -4, rows):
            table[places[row]] += w[row]
    return 0
