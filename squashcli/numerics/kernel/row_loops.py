"""Loops over a piece's columns. rows.py calls them, and gives the shapes. Matrices are flat."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    IntColumns,
    Ints,
    Words,
    add_four,
    bits,
    from_bits,
    inner,
    inner_in_any_order,
    loop,
    past,
    root,
)
from squashcli.numerics.kernel.rows import BLOCK, STRIDE, TILE

_WORD = np.uint64
_SIGN, _INFINITY = _WORD(1 << 63), _WORD(0x7FF << 52)
_ALL = _WORD((1 << 64) - 1)
_GOLDEN = _WORD(0x9E3779B97F4A7C15)


@inner
def _mixed(word: Count, row: Count) -> Count:
    """SplitMix64's finaliser, of a value at its place. A digest is the sum of these."""
    word += _WORD(row) * _GOLDEN
    word = (word ^ (word >> _WORD(30))) * _WORD(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> _WORD(27))) * _WORD(0x94D049BB133111EB)
    return word ^ (word >> _WORD(31))


@inner
def _unranked(rank: Count) -> float:
    return from_bits(rank ^ _SIGN if rank & _SIGN else ~rank)


@loop(columns=("count", "size"), out="4 * count", sums="count")
def survey_numbers(
    size: Count, count: Count, columns: FloatColumns, out: Floats, sums: Words
) -> int:
    # Floats are compared as whole numbers of the same order, which vectorises despite NaN.
    for column in range(count):
        x = columns[column]
        low, high = _INFINITY | _SIGN, ~(_INFINITY | _SIGN)
        least, largest, digest = _INFINITY - _WORD(1), _WORD(0), _WORD(0)
        for row in range(size):
            word = bits(x[row] + 0.0)
            magnitude = word & ~_SIGN
            rank = word ^ (_WORD(np.int64(word) >> 63) | _SIGN)
            is_missing = magnitude > _INFINITY
            low = min(low, _ALL if is_missing else rank)
            high = max(high, _WORD(0) if is_missing else rank)
            least, largest = min(least, magnitude - _WORD(1)), max(largest, magnitude)
            digest += _mixed(_ALL if is_missing else word, row)
        own = past(out, 4 * column)
        own[0], own[1] = _unranked(low), _unranked(high)
        own[2], own[3] = from_bits(least + _WORD(1)), largest > _INFINITY
        sums[column] = digest
    return 0


@loop(codes="size", words="0")
def digest_labels(size: Count, codes: Ints, words: Words) -> int:
    digest = _WORD(0)
    for row in range(size):
        digest += _mixed(words[codes[row]], row)
    return np.int64(digest)


@loop(codes="size", lanes="0")
def count_levels(size: Count, codes: Ints, lanes: Ints) -> int:
    for row in range(size):
        lanes[4 * codes[row] + (row & 3)] += 1  # so that a row need not wait for the one before
    return 0


@loop(
    columns=("count", "size"),
    coefficients="3 * count",
    labels=("label_count", "size"),
    effects=("label_count", "0"),
    out="size",
)
def add_linear(
    size: Count,
    count: Count,
    columns: FloatColumns,
    coefficients: Floats,
    label_count: Count,
    labels: IntColumns,
    effects: FloatColumns,
    out: Floats,
) -> int:
    for start in range(0, size, BLOCK):
        eta, rows = past(out, start), min(BLOCK, size - start)
        for column in range(count):
            x, own = past(columns[column], start), past(coefficients, 3 * column)
            centre, slope, if_missing = own[0], own[1], own[2]
            for row in range(rows):
                eta[row] += (x[row] - centre) * slope if x[row] == x[row] else if_missing
        for label in range(label_count):
            codes, effect = past(labels[label], start), effects[label]
            for row in range(rows):
                eta[row] += effect[codes[row]]
    return 0


@loop(
    classes="size",
    columns=("count", "size"),
    curves=("count", "4 * class_count"),
    labels=("label_count", "size"),
    tables=("label_count", "0"),
    out="size",
)
def raise_rates(
    size: Count,
    classes: Ints,
    count: Count,
    columns: FloatColumns,
    curves: FloatColumns,
    class_count: Count,
    label_count: Count,
    labels: IntColumns,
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


@inner_in_any_order
def _add_block(left: Floats, right: Floats, rows: Count, out: Floats, width: Count) -> None:
    """The products of four columns of a tile with four others, in sixteen registers."""
    s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = 0.0
    s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
    for row in range(rows):
        a, b = past(left, row), past(right, row)
        a0, a1, a2, a3 = a[0], a[STRIDE], a[2 * STRIDE], a[3 * STRIDE]
        b0, b1, b2, b3 = b[0], b[STRIDE], b[2 * STRIDE], b[3 * STRIDE]
        s00, s01, s02, s03 = s00 + a0 * b0, s01 + a0 * b1, s02 + a0 * b2, s03 + a0 * b3
        s10, s11, s12, s13 = s10 + a1 * b0, s11 + a1 * b1, s12 + a1 * b2, s13 + a1 * b3
        s20, s21, s22, s23 = s20 + a2 * b0, s21 + a2 * b1, s22 + a2 * b2, s23 + a2 * b3
        s30, s31, s32, s33 = s30 + a3 * b0, s31 + a3 * b1, s32 + a3 * b2, s33 + a3 * b3
    _add_row(out, s00, s01, s02, s03)
    _add_row(past(out, width), s10, s11, s12, s13)
    _add_row(past(out, 2 * width), s20, s21, s22, s23)
    _add_row(past(out, 3 * width), s30, s31, s32, s33)


@inner
def _add_row(out: Floats, a: float, b: float, c: float, d: float) -> None:
    out[0], out[1], out[2], out[3] = out[0] + a, out[1] + b, out[2] + c, out[3] + d


@inner
def add_to_cells(rows: Count, places: Ints, values: Floats, width: Count, cells: Floats) -> None:
    """Each row of values, to the cells from its place on. The width is a multiple of four.

    Places are fetched four at a time, as a load may have to wait for the address of a store.
    """
    for part in range(0, width, 4):
        to, v = past(cells, part), past(values, part)
        for row in range(0, rows & -4, 4):
            a, b, c, d = places[row], places[row + 1], places[row + 2], places[row + 3]
            add_four(past(to, a), past(v, row * width))
            add_four(past(to, b), past(v, (row + 1) * width))
            add_four(past(to, c), past(v, (row + 2) * width))
            add_four(past(to, d), past(v, (row + 3) * width))
        for row in range(rows & -4, rows):
            add_four(past(to, places[row]), past(v, row * width))


@inner
def _sort_by_class(
    classes: Ints, start: Count, stop: Count, count: Count, ends: Ints, order: Ints
) -> None:
    for place in range(count + 1):
        ends[place] = 0
    for row in range(start, stop):
        ends[classes[row] + 1] += 1
    for place in range(count):
        ends[place + 1] += ends[place]
    for row in range(start, stop):
        order[ends[classes[row]]] = row
        ends[classes[row]] += 1


@inner
def _fill_tile(
    at: Ints, rows: Count, count: Count, columns: FloatColumns, centre: Floats, flags: Ints,
    tile: Floats,
) -> None:  # fmt: skip
    """Its first column holds the root of each row's weight already."""
    for column in range(count):
        x, middle, v = columns[column], centre[column], past(tile, (1 + column) * STRIDE)
        for row in range(rows):
            v[row] = x[at[row]]
        if flags[column]:
            flag = past(tile, flags[column] * STRIDE)
            for row in range(rows):
                flag[row] = 0.0 if v[row] == v[row] else tile[row]
        for row in range(rows):
            v[row] = (v[row] - middle) * tile[row] if v[row] == v[row] else 0.0


@loop(
    classes="size",
    weights="size",
    columns=("count", "size"),
    centre="count",
    flags="count",
    labels=("label_count", "size"),
    starts="label_count + 1",
    tile="0",
    by_row="0",
    order="0",
    grams="class_count * width * width",
    level_sums="0",
)
def sum_products(
    size: Count,
    classes: Ints,
    class_count: Count,
    weights: Floats,
    count: Count,
    columns: FloatColumns,
    centre: Floats,
    flags: Ints,
    width: Count,
    label_count: Count,
    labels: IntColumns,
    starts: Ints,
    tile: Floats,
    by_row: Floats,
    order: Ints,
    grams: Floats,
    level_sums: Floats,
) -> int:
    places, ends = past(order, BLOCK), past(order, BLOCK + TILE)
    for start in range(0, size, BLOCK):
        _sort_by_class(classes, start, min(start + BLOCK, size), class_count, ends, order)
        done = 0
        for place in range(class_count):
            gram = past(grams, place * width * width)
            while done < ends[place]:
                at, rows = past(order, done), min(TILE, ends[place] - done)
                done += rows
                for row in range(rows):
                    tile[row] = root(weights[at[row]])
                _fill_tile(at, rows, count, columns, centre, flags, tile)
                whole = (rows + 7) & -8  # vectors, so that no row is left for a scalar loop
                for column in range(width):
                    for row in range(rows, whole):
                        tile[column * STRIDE + row] = 0.0
                for a in range(0, width, 4):
                    for b in range(0, a + 4, 4):
                        left, right = past(tile, a * STRIDE), past(tile, b * STRIDE)
                        _add_block(left, right, whole, past(gram, a * width + b), width)
                if not label_count:
                    continue
                for row in range(rows):
                    by_row[row * width] = weights[at[row]]
                for column in range(1, width):
                    for row in range(rows):
                        by_row[row * width + column] = tile[column * STRIDE + row] * tile[row]
                for label in range(label_count):
                    codes = labels[label]
                    own = past(level_sums, (place * starts[label_count] + starts[label]) * width)
                    for row in range(rows):
                        places[row] = codes[at[row]] * width
                    add_to_cells(rows, places, by_row, width, own)
    return 0


@loop(
    classes="size",
    weights="size",
    labels=("0", "size"),
    pairs="4 * count",
    places="0",
    tables=("count", "0"),
)
def sum_crossings(
    size: Count,
    classes: Ints,
    weights: Floats,
    labels: IntColumns,
    count: Count,
    pairs: Ints,
    places: Ints,
    tables: FloatColumns,
) -> int:
    for start in range(0, size, TILE):
        of, w, rows = past(classes, start), past(weights, start), min(TILE, size - start)
        for place in range(count):
            pair, table = past(pairs, 4 * place), tables[place]
            first, second = past(labels[pair[0]], start), past(labels[pair[1]], start)
            height, width = pair[2], pair[3]
            for row in range(rows):
                places[row] = (of[row] * height + first[row]) * width + second[row]
            for row in range(0, rows & -4, 4):  # as in `add_to_cells`
                a, b, c, d = places[row], places[row + 1], places[row + 2], places[row + 3]
                table[a] += w[row]
                table[b] += w[row + 1]
                table[c] += w[row + 2]
                table[d] += w[row + 3]
            for row in range(rows & -4, rows):
                table[places[row]] += w[row]
    return 0
