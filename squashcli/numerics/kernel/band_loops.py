"""Loops for the sums by band. bands.py calls them, and describes the grid. Matrices are flat."""

from __future__ import annotations

import math

import numpy as np

from squashcli.numerics.kernel.bands import BUCKETS, LOWEST_EXPONENT, TINY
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
from squashcli.numerics.kernel.row_loops import add_to_cells
from squashcli.numerics.kernel.rows import TILE

_WORD = np.uint64
_NEGATIVE = 1 << 11  # added to the exponent of a negative number
_BIAS = 1023
_MAGNITUDE = (1 << 63) - 1
_SHIFT = 52 - int(math.log2(BUCKETS))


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


@loop(values="size", steps="0", edges="size")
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


@inner
def _lay_grid(
    extent: Floats, precision: Count, steps: Floats, room: Count, edges: Floats, table: Ints,
    origins: Ints,
) -> int:  # fmt: skip
    """Every edge that a value within the extent can have, in order; or -1 where they need more
    room.

    Ranks are cut into buckets that hold one edge at most. A bucket's entry in the table, added to
    a rank's last bits, has the band in its leading bits: it carries just beyond the edge.
    `origins` gets those of the ranks below and above zero, and the ranks for zero and for NaN.
    """
    low, high, least = extent[0], extent[1], extent[2]
    shift, count, bucket = _SHIFT - precision, 0, 0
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
    return count


@inner
def _add_terms(
    start: Count, rows: Count, bands: Ints, classes: Ints, class_count: Count, terms: Floats,
    width: Count, cells: Floats,
) -> None:  # fmt: skip
    for row in range(rows):
        bands[row] = (bands[row] * class_count + classes[start + row]) * width
    add_to_cells(rows, bands, past(terms, start * width), width, cells)


@inner
def _gather(
    class_count: Count, cells: Floats, width: Count, size: Count, at: Ints, count: Count,
    sums: Floats,
) -> None:  # fmt: skip
    for place in range(class_count):
        for band in range(size):
            own = past(cells, (at[band] * class_count + place) * width)
            for term in range(count):
                sums[(place * size + band) * count + term] = own[term]


@loop(
    classes="size",
    terms="size * width",
    values="size",
    extent="3",
    steps="0",
    table="0",
    cells="room * class_count * width",
    edges="room",
    sums="0",
)
def sum_on_grid(
    size: Count,
    classes: Ints,
    class_count: Count,
    terms: Floats,
    width: Count,
    values: Floats,
    room: Count,
    extent: Floats,
    precision: Count,
    steps: Floats,
    witness: Count,
    term_count: Count,
    table: Ints,
    cells: Floats,
    edges: Floats,
    sums: Floats,
) -> int:
    """The count of bands that hold a row, or -1 where the grid needs more room."""
    origins, places, table = table, past(table, 4), past(table, 4 + TILE)
    count = _lay_grid(extent, precision, steps, room, edges, table, origins)
    if count < 0:
        return count
    for cell in range(count * class_count * width):
        cells[cell] = 0.0
    shift = _WORD(_SHIFT - precision)
    last_bits = (_WORD(1) << shift) - _WORD(1)
    below, above, zero, missing = origins[0], origins[1], origins[2], origins[3]
    for start in range(0, size, TILE):
        rows = min(TILE, size - start)
        for row in range(rows):
            x = values[start + row]
            rank = _rank(x) - (below if x < 0 else above)
            places[row] = (rank if x != 0 else zero) if x == x else missing
        of, own = past(classes, start), past(terms, start * width)
        for part in range(0, width, 4):
            for row in range(rows):  # one loop, as vectors gather from a table slowly
                rank = _WORD(places[row])
                band = np.int64((_WORD(table[rank >> shift]) + (rank & last_bits)) >> shift)
                cell = (band * class_count + of[row]) * width + part
                add_four(past(cells, cell), past(own, row * width + part))
    used = 0
    for band in range(count):
        total = 0.0
        for place in range(class_count):
            total += cells[(band * class_count + place) * width + witness]
        table[used], edges[used] = band, edges[band]
        used += total > 0
    _gather(class_count, cells, width, used, table, term_count, sums)
    return used


@loop(
    classes="size",
    terms="size * width",
    values="size",
    table="1 << table_bits",
    distinct="room",
    places="0",
    cells="room * class_count * width",
)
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
        _add_terms(start, rows, places, classes, class_count, terms, width, cells)
    return count


@inner
def _add_bands(
    class_count: Count, size: Count, width: Count, sums: Floats, places: Ints, total_size: Count,
    total: Floats,
) -> None:  # fmt: skip
    for place in range(class_count):
        for term in range(width):
            to, own = (
                past(total, place * total_size * width + term),
                past(sums, place * size * width + term),
            )
            for band in range(size):
                to[places[band] * width] += own[band * width]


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
