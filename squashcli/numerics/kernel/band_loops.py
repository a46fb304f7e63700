"""Loops for the sums by band. bands.py calls them, and describes the grid. Matrices are flat."""

from __future__ import annotations

import math

import numpy as np

from squashcli.numerics.kernel.bands import BUCKETS, LOWEST_EXPONENT, SHIFT, TINY
from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    Ints,
    Offsets,
    Words,
    bits,
    from_bits,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.label_loops import add_to_cells
from squashcli.numerics.kernel.rows import TILE
from squashcli.numerics.kernel.vectors import look_up, pack, prefetch, store

_WORD = np.uint64
_NEGATIVE = 1 << 11  # added to the exponent of a negative number
_BIAS = 1023
_MAGNITUDE = (1 << 63) - 1
_STEPS = f"{2 * (1024 - LOWEST_EXPONENT)}"
_NO_VALUE = _WORD((1 << 64) - 1)  # a NaN, but not the one that stands for a missing value


@inner
def _octave(x: float) -> int:
    """The sign and exponent. A positive power of two closes the octave below it."""
    word = bits(x)
    return np.int64((word - _WORD(1) + (word >> _WORD(63))) >> _WORD(52))


@inner
def _octave_end(octave: Count) -> float:
    return from_bits(_WORD(octave + (octave < _NEGATIVE)) << _WORD(52))


@inner
def _step(steps: Floats, octave: Count, precision: Count) -> tuple[float, float]:
    step = past(steps, 2 * ((octave & _NEGATIVE - 1) - _BIAS - precision - LOWEST_EXPONENT))
    return step[0], step[1]


@inner
def _multiple_above(x: float, numerator: float, denominator: float) -> float:
    nearest = np.rint(x * denominator / numerator)
    return nearest + (x > nearest * numerator / denominator)


@loop(values="size", steps=_STEPS, edges="size")
def round_up(size: Count, values: Floats, precision: Count, steps: Floats, edges: Floats) -> int:
    for row in range(size):
        x = values[row]
        if x == 0 or not math.isfinite(x):
            edges[row] = x + 0.0
            continue
        x = x if abs(x) > TINY else math.copysign(TINY, x)
        octave = _octave(x)
        numerator, denominator = _step(steps, octave, precision)
        multiple = _multiple_above(x, numerator, denominator)
        edges[row] = min(multiple * numerator / denominator, _octave_end(octave))
    return 0


@inner
def _rank(x: float) -> int:
    """A whole number in the order of the floats. Its leading bits are alike within an octave."""
    word = np.int64(bits(x))
    return (-(word & _MAGNITUDE) if word < 0 else word) - 1


@loop(
    extent="3",
    steps=_STEPS,
    edges="room",
    table=f"{BUCKETS + 1} * (room + 2)",
    origins="4",
)
def lay_grid(
    extent: Floats, precision: Count, steps: Floats, room: Count, edges: Floats, table: Ints,
    origins: Ints,
) -> int:  # fmt: skip
    """Return the count of edges that a value within the extent can have, or -1 where they need
    more room.

    Ranks are cut into buckets that hold one edge at most. A bucket's entry in the table, added to
    a rank, has the band in its leading bits: it carries just beyond the edge.
    `origins` gets those of the ranks below and above zero, and the ranks for zero and for NaN.
    """
    low, high, least = extent[0], extent[1], extent[2]
    shift, count, bucket = SHIFT - precision, 0, 0
    if least <= TINY:
        return -1
    for side in range(2):
        start, stop = (max(low, least), high) if side else (low, min(high, -least))
        origins[side] = origin = ((_rank(start) >> shift) - bucket) << shift
        x, octave = start, -1
        numerator = denominator = multiple = 1.0
        while x <= stop:
            if count + 3 > room:
                return -1
            if _octave(x) != octave:
                octave = _octave(x)
                numerator, denominator = _step(steps, octave, precision)
                multiple = _multiple_above(x, numerator, denominator)
            edges[count] = edge = min(multiple * numerator / denominator, _octave_end(octave))
            last, rest = (_rank(edge) - origin) >> shift, ~_rank(edge) & (1 << shift) - 1
            if last >= bucket:  # else the octave ends in the bucket of the edge before
                for place in range(2 * BUCKETS):
                    table[bucket + place] = count << shift
                table[last] = (count << shift) + rest
                bucket = last + 1
            x = from_bits(bits(edge) + _WORD(2 * side - 1))  # the next float
            count, multiple = count + 1, multiple + 1
        edges[count] = math.nan if side else 0.0
        table[bucket], origins[2 + side] = count << shift, bucket << shift
        count, bucket = count + 1, bucket + 1
    for place in range(bucket):
        table[place] -= place << shift
    return count


@loop(weights="size", columns=("count", "size"), out="size * width")
def weigh_terms(
    size: Count, weights: Floats, count: Count, columns: FloatColumns, width: Count, out: Floats
) -> int:
    """Give each row its weight, its values times that, or 0 where missing, and ones to fill."""
    for start in range(0, size, TILE):
        w, to, rows = past(weights, start), past(out, start * width), min(TILE, size - start)
        for part in range(0, width, 4):
            for row in range(rows):
                store(to, row * width + part, pack(1.0 if part else w[row], 1.0, 1.0, 1.0))
        for column in range(count):
            x = past(columns[column], start)
            for row in range(rows):
                value = look_up(x, row)
                to[row * width + 1 + column] = value * w[row] if value == value else 0.0
    return 0


@loop(
    offsets="size",
    terms="size * width",
    values="size",
    origins="4",
    table=f"1 + (origins[3] >> ({SHIFT} - precision))",
    places=f"{TILE}",
    cells="count * band_size",
)
def sum_on_grid(
    size: Count,
    offsets: Offsets,
    band_size: Count,
    terms: Floats,
    width: Count,
    values: Floats,
    precision: Count,
    origins: Ints,
    table: Ints,
    places: Ints,
    count: Count,
    cells: Floats,
) -> int:
    """`offsets` has each row's place among a band's cells. All values must lie within the extent
    for which the grid was laid."""
    shift = _WORD(SHIFT - precision)
    below, above, zero, missing = origins[0], origins[1], origins[2], origins[3]
    for start in range(0, size, TILE):
        rows, of = min(TILE, size - start), past(offsets, start)
        for row in range(rows):
            x = values[start + row]
            rank = _rank(x) - (below if x < 0 else above)
            places[row] = (rank if x != 0 else zero) if x == x else missing
        for row in range(rows):
            prefetch(values, start + TILE + row)
            prefetch(terms, (start + row) * width)
            rank = _WORD(places[row])
            band = np.int64((_WORD(look_up(table, rank >> shift)) + rank) >> shift)
            places[row] = band * band_size + of[row]
        add_to_cells(rows, places, past(terms, start * width), width, cells)
    return 0


@loop(
    offsets="size",
    terms="size * width",
    values="size",
    table="2 << table_bits",
    distinct="room",
    places=f"{TILE}",
    cells="room * band_size",
)
def sum_by_value(
    size: Count,
    offsets: Offsets,
    band_size: Count,
    terms: Floats,
    width: Count,
    values: Floats,
    room: Count,
    table_bits: Count,
    table: Words,
    distinct: Floats,
    places: Ints,
    cells: Floats,
) -> int:
    """Return the count of distinct values, or -1 where they need more room.

    `table` starts with all bits set, and becomes a hash table of pairs: a value and its cells.
    """
    count, mask, shift = 0, (1 << table_bits) - 1, _WORD(64 - table_bits)
    for start in range(0, size, TILE):
        rows, of = min(TILE, size - start), past(offsets, start)
        for row in range(rows):
            x = values[start + row] + 0.0
            places[row] = bits(x if x == x else math.nan)
        for row in range(rows):
            prefetch(values, start + TILE + row)
            prefetch(terms, (start + row) * width)
            word = _WORD(places[row])
            at = np.int64(((word ^ (word >> _WORD(32))) * _WORD(0x9E3779B97F4A7C15)) >> shift)
            while table[2 * at] != word:
                if table[2 * at] != _NO_VALUE:
                    at = (at + 1) & mask
                elif count == room:
                    return -1
                else:
                    table[2 * at], table[2 * at + 1] = word, count * band_size
                    distinct[count], count = from_bits(word), count + 1
            places[row] = np.int64(table[2 * at + 1]) + of[row]
        add_to_cells(rows, places, past(terms, start * width), width, cells)
    return count


@loop(
    cells="size * class_count * width",
    order="size",
    sums="class_count * size * count",
)
def gather(
    size: Count, class_count: Count, width: Count, cells: Floats, witness: Count, order: Ints,
    count: Count, sums: Floats,
) -> int:  # fmt: skip
    """Keep in `order` the bands that hold a row, put their sums by class, and return how many."""
    used = 0
    for at in range(size):
        band, total = order[at], 0.0
        for place in range(class_count):
            total += cells[(band * class_count + place) * width + witness]
        order[used] = band
        used += total > 0
    for place in range(class_count):
        for term in range(count):
            to, column = past(sums, place * used * count + term), past(cells, place * width + term)
            for at in range(used):
                to[at * count] = look_up(column, order[at] * class_count * width)
    return used


@inner
def _add_bands(
    class_count: Count, size: Count, width: Count, sums: Floats, places: Ints, total_size: Count,
    total: Floats,
) -> None:  # fmt: skip
    for place in range(class_count):
        for term in range(width):
            to, given = (
                past(total, place * total_size * width + term),
                past(sums, place * size * width + term),
            )
            for band in range(size):
                to[places[band] * width] += given[band * width]


@loop(
    edges="size",
    sums="class_count * size * width",
    others="other_size",
    other_sums="class_count * other_size * width",
    places="size + other_size",
    out="size + other_size",
    total="class_count * (size + other_size) * width",
)
def unite(
    class_count: Count, width: Count, size: Count, edges: Floats, sums: Floats, other_size: Count,
    others: Floats, other_sums: Floats, places: Ints, out: Floats, total: Floats,
) -> int:  # fmt: skip
    """The count of distinct edges in two rising lists, in which NaN is last."""
    a = b = count = 0
    while a + b < size + other_size:
        if b == other_size or (a < size and (edges[a] <= others[b] or others[b] != others[b])):
            edge, at, a = edges[a], a, a + 1
        else:
            edge, at, b = others[b], size + b, b + 1
        if not count or (edge != out[count - 1] and out[count - 1] == out[count - 1]):
            out[count], count = edge, count + 1
        places[at] = count - 1
    for cell in range(class_count * count * width):
        total[cell] = 0.0
    _add_bands(class_count, size, width, sums, places, count, total)
    _add_bands(class_count, other_size, width, other_sums, past(places, size), count, total)
    return count
