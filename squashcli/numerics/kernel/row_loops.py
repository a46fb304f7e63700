"""Loops over a piece's columns. rows.py calls them, and gives the shapes. Matrices are flat."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    Ints,
    OffsetColumns,
    Offsets,
    Words,
    bits,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.label_loops import add_to_cells
from squashcli.numerics.kernel.rows import BLOCK
from squashcli.numerics.kernel.vectors import (
    add_to,
    below_magnitude,
    load,
    or_else,
    pack,
    repeat,
    smaller,
    store,
    times,
    times_plus,
)

_WORD = np.uint64
_ALL = _WORD((1 << 64) - 1)
_GOLDEN = _WORD(0x9E3779B97F4A7C15)
_RUN = 64  # rows of a tile that stay in the first cache while all their products are summed


@inner
def _mixed(word: Count, row: Count) -> Count:
    """Return SplitMix64's finaliser of a value at its place. A digest is the sum of these."""
    word += _WORD(row) * _GOLDEN
    word = (word ^ (word >> _WORD(30))) * _WORD(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> _WORD(27))) * _WORD(0x94D049BB133111EB)
    return word ^ (word >> _WORD(31))


@inner
def _widen(extent: Floats, x: Floats, rows: Count) -> None:
    """The extent is four vectors: the lowest values, the highest negated, what is just below the
    least magnitudes but for zero, and a sum that a missing value makes NaN."""
    low, high, least, gaps = load(extent, 0), load(extent, 4), load(extent, 8), load(extent, 12)
    for row in range(0, rows, 4):
        if row + 4 <= rows:
            v = load(x, row)
        else:
            v = pack(x[row], x[min(row + 1, rows - 1)], x[rows - 1], x[rows - 1])
        low, high = smaller(v, low), smaller(times(v, repeat(-1.0)), high)
        least, gaps = smaller(below_magnitude(v), least), times_plus(v, v, gaps)
    store(extent, 0, low)
    store(extent, 4, high)
    store(extent, 8, least)
    store(extent, 12, gaps)


@loop(
    columns=("count", "size"),
    coefficients="3 * count * outputs",
    extents="16 * count",
    digests="count",
    linear="outputs * size",
)
def survey_numbers(
    size: Count,
    count: Count,
    columns: FloatColumns,
    outputs: Count,
    coefficients: Floats,
    extents: Floats,
    digests: Words,
    linear: Floats,
) -> int:
    for start in range(0, size, BLOCK):
        rows = min(BLOCK, size - start)
        for column in range(count):
            x, digest = past(columns[column], start), digests[column]
            for row in range(rows):
                digest += _mixed(bits(x[row] + 0.0) if x[row] == x[row] else _ALL, start + row)
            digests[column] = digest
            _widen(past(extents, 16 * column), x, rows)
            for output in range(outputs):
                eta = past(linear, output * size + start)
                term = past(coefficients, 3 * (output * count + column))
                centre, slope, if_missing = term[0], term[1], term[2]
                for row in range(rows):
                    eta[row] += (x[row] - centre) * slope if x[row] == x[row] else if_missing
    return 0


@loop(codes="size", words="levels")
def digest_labels(size: Count, codes: Offsets, levels: Count, words: Words) -> int:
    digest = _WORD(0)
    for row in range(size):
        digest += _mixed(words[codes[row]], row)
    return np.int64(digest)


@loop(
    classes="size",
    columns=("count", "size"),
    curves=("count", "4 * class_count"),
    labels=("label_count", "size"),
    tables=("label_count", "class_count"),
    out="size",
)
def raise_rates(
    size: Count,
    classes: Offsets,
    count: Count,
    columns: FloatColumns,
    curves: FloatColumns,
    class_count: Count,
    label_count: Count,
    labels: OffsetColumns,
    tables: FloatColumns,
    out: Floats,
) -> int:
    for start in range(0, size, BLOCK):
        rates, of, rows = past(out, start), past(classes, start), min(BLOCK, size - start)
        for column in range(count):
            x, by_class = past(columns[column], start), curves[column]
            for row in range(rows):
                curve = past(by_class, 4 * of[row])
                distance, if_missing = x[row] - curve[0], curve[3]
                rate = curve[1] + curve[2] * (distance * distance)
                rate = rate if x[row] == x[row] else if_missing
                rates[row] = rate if rate > rates[row] else rates[row]
        for label in range(label_count):
            codes, table = past(labels[label], start), tables[label]
            for row in range(rows):
                rate = table[codes[row] * class_count + of[row]]
                rates[row] = rate if rate > rates[row] else rates[row]
    return 0


@inner
def _add_block(left: Floats, right: Floats, rows: Count, width: Count, out: Floats) -> None:
    """Add the products of four columns of a tile with twelve others, in twelve registers."""
    a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = repeat(0.0)
    for row in range(rows):
        at = row * width
        x, y, z = load(right, at), load(right, at + 4), load(right, at + 8)
        v = repeat(left[at])
        a0, a1, a2 = times_plus(v, x, a0), times_plus(v, y, a1), times_plus(v, z, a2)
        v = repeat(left[at + 1])
        b0, b1, b2 = times_plus(v, x, b0), times_plus(v, y, b1), times_plus(v, z, b2)
        v = repeat(left[at + 2])
        c0, c1, c2 = times_plus(v, x, c0), times_plus(v, y, c1), times_plus(v, z, c2)
        v = repeat(left[at + 3])
        d0, d1, d2 = times_plus(v, x, d0), times_plus(v, y, d1), times_plus(v, z, d2)
    _add_three(out, a0, a1, a2)
    _add_three(past(out, width + 8), b0, b1, b2)
    _add_three(past(out, 2 * (width + 8)), c0, c1, c2)
    _add_three(past(out, 3 * (width + 8)), d0, d1, d2)


@inner
def _add_three(out: Floats, a: Floats, b: Floats, c: Floats) -> None:
    add_to(out, 0, a)
    add_to(out, 4, b)
    add_to(out, 8, c)


@inner
def _sort_by_class(rows: Count, classes: Offsets, count: Count, ends: Ints, ranks: Ints) -> None:
    for place in range(count):
        ends[place] = 0
    for row in range(rows):
        ranks[row] = ends[classes[row]]
        ends[classes[row]] += 1
    for place in range(1, count):
        ends[place] += ends[place - 1]
    for row in range(rows):
        ranks[row] = ends[classes[row]] - 1 - ranks[row]


@loop(
    classes="size",
    weights="size * is_weighted",
    columns=("width", "size"),
    lanes="3 * width",
    labels=("label_count", "size"),
    sizes="label_count",
    tiles="2 * tile_rows * width + 8",
    scratch="2 * tile_rows + class_count",
    grams="class_count * width * (width + 8)",
    level_sums=("label_count", "class_count * sizes[k] * width"),
)
def sum_products(
    size: Count,
    classes: Offsets,
    class_count: Count,
    is_weighted: Count,
    weights: Floats,
    width: Count,
    columns: FloatColumns,
    lanes: Floats,
    label_count: Count,
    labels: OffsetColumns,
    sizes: Ints,
    tile_rows: Count,
    tiles: Floats,
    scratch: Ints,
    grams: Floats,
    level_sums: FloatColumns,
) -> int:
    """A tile has a row v for each of the table's, sorted by class. `lanes` has each column's
    factor, then its offset, then what stands for NaN. Only a gram's lower triangle is right."""
    plain, weighted = tiles, past(tiles, is_weighted * tile_rows * width)
    ranks, places, ends = scratch, past(scratch, tile_rows), past(scratch, 2 * tile_rows)
    for tile in range((size + tile_rows - 1) // tile_rows):  # a range's step of 0 would raise
        start = tile * tile_rows
        rows, of = min(tile_rows, size - start), past(classes, start)
        _sort_by_class(rows, of, class_count, ends, ranks)
        for first in range(0, width, 4):
            a, b = past(columns[first], start), past(columns[first + 1], start)
            c, d = past(columns[first + 2], start), past(columns[first + 3], start)
            factor, offset = load(lanes, first), load(lanes, width + first)
            if_missing = load(lanes, 2 * width + first)
            for row in range(rows):
                v = times_plus(pack(a[row], b[row], c[row], d[row]), factor, offset)
                v, at = or_else(v, if_missing), ranks[row] * width + first
                store(plain, at, v)
                if is_weighted:
                    store(weighted, at, times(v, repeat(weights[start + row])))
        done = 0
        for place in range(class_count):
            gram = past(grams, place * width * (width + 8))
            while done < ends[place]:
                run = min(_RUN, ends[place] - done)
                for left in range(0, width, 4):
                    for right in range(0, left + 4, 12):
                        _add_block(
                            past(weighted, done * width + left),
                            past(plain, done * width + right),
                            run,
                            width,
                            past(gram, left * (width + 8) + right),
                        )
                done += run
        for label in range(label_count):
            codes, levels = past(labels[label], start), sizes[label]
            for row in range(rows):
                places[ranks[row]] = (of[row] * levels + codes[row]) * width
            add_to_cells(rows, places, weighted, width, level_sums[label])
    return 0
