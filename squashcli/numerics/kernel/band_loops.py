"""Loops for the sums by band. bands.py calls them, and describes the grid. Matrices are flat."""

from __future__ import annotations

import math

import numpy as np

from squashcli.numerics.kernel.bands import LOWEST_EXPONENT, OCTAVES, TINY
from squashcli.numerics.kernel.compiler import (
    Count,
    Floats,
    Ints,
    add_four,
    bits,
    from_bits,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.rows import TILE

_WORD = np.uint64
_NEGATIVE = OCTAVES // 2
_BIAS = 1023
_FOR_MISSING = 1e200  # beyond all numbers that are summed, so it has an octave to itself


@inner
def _octave(x: float) -> int:
    """The sign and exponent. A positive power of two closes the octave below it."""
    word = bits(x)
    return np.int64((word - _WORD(1) + (word >> _WORD(63))) >> _WORD(52))


@inner
def _power(octave: Count) -> float:
    """The end of an octave that is nearer to zero."""
    return from_bits(_WORD(octave) << _WORD(52))


@inner
def _octave_end(octave: Count) -> float:
    return _power(octave + (octave < _NEGATIVE))


@inner
def _step(steps: Floats, octave: Count, precision: Count) -> tuple[float, float]:
    step = past(steps, 2 * ((octave & _NEGATIVE - 1) - _BIAS - precision - LOWEST_EXPONENT))
    return step[0], step[1]


@loop
def round_up(size: Count, values: Floats, precision: Count, steps: Floats, edges: Floats) -> int:
    for row in range(size):
        x = values[row]
        if x == 0 or not math.isfinite(x):
            edges[row] = x + 0.0
            continue
        x = x if abs(x) > TINY else math.copysign(TINY, x)
        octave = _octave(x)
        numerator, denominator = _step(steps, octave, precision)
        count = np.rint(x * denominator / numerator)
        count += x > count * numerator / denominator
        edges[row] = min(count * numerator / denominator, _octave_end(octave))
    return 0


@loop
def lay_grid(
    extent: Floats, precision: Count, steps: Floats, room: Count, edges: Floats, lines: Floats
) -> int:
    """Every edge that a value within the extent can have, in order; or -1 where they need more
    room. An octave's line takes a value to the place of its nearest edge."""
    low, high, least, count = extent[0], extent[1], extent[2], 0
    if least <= TINY:
        return -1
    for sign in (-1, 1):
        start, stop = (low, min(high, -least)) if sign < 0 else (max(low, least), high)
        for index in range(sign * (_octave(stop) - _octave(start)) + 1 if start <= stop else 0):
            octave = _octave(start) + sign * index
            numerator, denominator = _step(steps, octave, precision)
            scale, end = denominator / numerator, _octave_end(octave)
            first = np.floor(max(start, _power(octave + (sign < 0))) * scale) - 1
            size = np.int64(np.ceil(min(stop, end) * scale) + 2 - first)
            if count + size + 2 > room:
                return -1
            lines[2 * octave], lines[2 * octave + 1] = scale, count - first + 0.5
            for place in range(size):
                edges[count + place] = min((first + place) * numerator / denominator, end)
            count += size
        own = 0.0 if sign < 0 else _FOR_MISSING
        for octave in (_octave(own), _octave(-own)):
            lines[2 * octave], lines[2 * octave + 1] = 0.0, count
        edges[count] = 0.0 if sign < 0 else math.nan
        count += 1
    return count


@inner
def _add_terms(
    rows: Count, places: Ints, classes: Ints, class_count: Count, terms: Floats, width: Count,
    cells: Floats,
) -> None:  # fmt: skip
    for part in range(0, width, 4):
        for row in range(rows):
            cell = (places[row] * class_count + classes[row]) * width
            add_four(past(cells, cell + part), past(terms, row * width + part))


@loop
def sum_on_grid(
    size: Count,
    classes: Ints,
    class_count: Count,
    terms: Floats,
    width: Count,
    values: Floats,
    edges: Floats,
    lines: Floats,
    places: Ints,
    is_used: Ints,
    cells: Floats,
) -> int:
    for start in range(0, size, TILE):
        rows = min(TILE, size - start)
        for row in range(rows):
            x = values[start + row]
            x = x if x == x else _FOR_MISSING
            line = past(lines, 2 * _octave(x))
            place = np.int64(x * line[0] + line[1])
            places[row] = place = place + (x > edges[place])
            is_used[place] = 1
        of, own = past(classes, start), past(terms, start * width)
        _add_terms(rows, places, of, class_count, own, width, cells)
    return 0


@loop
def sum_by_value(
    size: Count,
    classes: Ints,
    class_count: Count,
    terms: Floats,
    width: Count,
    values: Floats,
    room: Count,
    table_bits: Count,
    table: Ints,
    distinct: Floats,
    places: Ints,
    cells: Floats,
) -> int:
    """The count of distinct values, or -1 where they need more room. `table` is a hash table of
    their places, from 1."""
    count, mask, shift = 0, (1 << table_bits) - 1, _WORD(64 - table_bits)
    for start in range(0, size, TILE):
        rows = min(TILE, size - start)
        for row in range(rows):
            x = values[start + row] + 0.0
            x = x if x == x else math.nan
            word = bits(x)
            at = np.int64(((word ^ (word >> _WORD(32))) * _WORD(0x9E3779B97F4A7C15)) >> shift)
            while table[at] and bits(distinct[table[at] - 1]) != word:
                at = (at + 1) & mask
            if not table[at]:
                if count == room:
                    return -1
                for cell in range(count * class_count * width, (count + 1) * class_count * width):
                    cells[cell] = 0.0
                distinct[count] = x
                table[at] = count = count + 1
            places[row] = table[at] - 1
        of, own = past(classes, start), past(terms, start * width)
        _add_terms(rows, places, of, class_count, own, width, cells)
    return count


@loop
def unite(
    size: Count, edges: Floats, other_size: Count, others: Floats, out: Floats, places: Ints
) -> int:
    """The distinct edges of two rising lists, and the place there of each; NaN is last."""
    a = b = count = 0
    while a + b < size + other_size:
        if b == other_size or (a < size and (edges[a] <= others[b] or others[b] != others[b])):
            edge, at, a = edges[a], a, a + 1
        else:
            edge, at, b = others[b], size + b, b + 1
        if not count or (edge != out[count - 1] and out[count - 1] == out[count - 1]):
            out[count], count = edge, count + 1
        places[at] = count - 1
    return count


@loop
def add_bands(
    class_count: Count, size: Count, width: Count, sums: Floats, places: Ints, total_size: Count,
    total: Floats,
) -> int:  # fmt: skip
    for place in range(class_count):
        for band in range(size):
            to = past(total, (place * total_size + places[band]) * width)
            own = past(sums, (place * size + band) * width)
            for term in range(width):
                to[term] += own[term]
    return 0
