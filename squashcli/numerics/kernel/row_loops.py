"""Loops over a piece's columns. rows.py calls them, and gives the shapes. Matrices are flat."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    OffsetColumns,
    Offsets,
    Words,
    bits,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.rows import BLOCK
from squashcli.numerics.kernel.vectors import (
    below_magnitude,
    load,
    pack,
    prefetch,
    repeat,
    smaller,
    store,
    times,
    times_plus,
)

_WORD = np.uint64
_ALL = _WORD((1 << 64) - 1)
_GOLDEN = _WORD(0x9E3779B97F4A7C15)


@inner
def _mixed(word: Count, row: Count) -> Count:
    """Return SplitMix64's finaliser of a value at its place. A digest is the sum of these."""
    word += _WORD(row) * _GOLDEN
    word = (word ^ (word >> _WORD(30))) * _WORD(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> _WORD(27))) * _WORD(0x94D049BB133111EB)
    return word ^ (word >> _WORD(31))


@inner
def _widen(extent: Floats, x: Floats, rows: Count, upcoming: Floats) -> None:
    """The extent is four vectors: the lowest values, the highest negated, what is just below the
    least magnitudes but for zero, and a sum that a missing value makes NaN."""
    low, high, least, gaps = load(extent, 0), load(extent, 4), load(extent, 8), load(extent, 12)
    for row in range(0, rows, 4):
        prefetch(upcoming, row)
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
            upcoming = past(columns[(column + 1) % count], start + BLOCK * (column + 1 == count))
            _widen(past(extents, 16 * column), x, rows, upcoming)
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
