"""The loop that sums the products of columns. products.py calls it. Matrices are flat."""

from __future__ import annotations

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    Ints,
    OffsetColumns,
    Offsets,
    inlined,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.label_loops import add_to_cells
from squashcli.numerics.kernel.vectors import (
    add_to,
    load,
    or_else,
    pack,
    prefetch,
    repeat,
    store,
    times,
    times_plus,
    transposed,
)

_RUN = 64  # rows of a tile that stay in the first cache while all their products are summed


@inlined
def _add_block(
    left: Floats, right: Floats, rows: Count, width: Count, out: Floats, vectors: Count
) -> None:
    """Add the products of four columns of a tile with up to twelve others, in registers."""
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
    _add_column(out, width, a0, b0, c0, d0)
    if vectors > 1:
        _add_column(past(out, 4), width, a1, b1, c1, d1)
    if vectors > 2:
        _add_column(past(out, 8), width, a2, b2, c2, d2)


@inlined
def _add_column(out: Floats, width: Count, a: Floats, b: Floats, c: Floats, d: Floats) -> None:
    add_to(out, 0, a)
    add_to(out, width, b)
    add_to(out, 2 * width, c)
    add_to(out, 3 * width, d)


@inner
def _add_products(
    weighted: Floats, plain: Floats, rows: Count, width: Count, paired: Count, gram: Floats
) -> None:
    for left in range(0, width, 4):
        stop = min(left + 4, paired)
        for right in range(0, stop, 12):
            a, b, out = past(weighted, left), past(plain, right), past(gram, left * width + right)
            if stop - right > 8:
                _add_block(a, b, rows, width, out, 3)
            elif stop - right > 4:
                _add_block(a, b, rows, width, out, 2)
            else:
                _add_block(a, b, rows, width, out, 1)


@inner
def _sort_by_class(rows: Count, classes: Offsets, count: Count, ends: Ints, order: Ints) -> None:
    for place in range(count):
        ends[place] = 0
    for row in range(rows):
        order[row] = ends[classes[row]]
        ends[classes[row]] += 1
    for place in range(1, count):
        ends[place] += ends[place - 1]
    for row in range(rows):
        order[row] = ends[classes[row]] - 1 - order[row]


@inlined
def _fill(
    tile: Floats, ranks: Ints, rows: Count, width: Count, columns: FloatColumns, start: Count,
    lanes: Floats,
) -> None:  # fmt: skip
    """Put four columns into a tile's rows."""
    a, b = past(columns[0], start), past(columns[1], start)
    c, d = past(columns[2], start), past(columns[3], start)
    factor, offset, if_missing = load(lanes, 0), load(lanes, width), load(lanes, 2 * width)
    for row in range(0, rows & -4, 4):
        for column in (a, b, c, d):  # the next tile's: a processor does not follow so many streams
            prefetch(column, rows + row)
        e, f, g, h = transposed(load(a, row), load(b, row), load(c, row), load(d, row))
        store(tile, ranks[row], or_else(times_plus(e, factor, offset), if_missing))
        store(tile, ranks[row + 1], or_else(times_plus(f, factor, offset), if_missing))
        store(tile, ranks[row + 2], or_else(times_plus(g, factor, offset), if_missing))
        store(tile, ranks[row + 3], or_else(times_plus(h, factor, offset), if_missing))
    for row in range(rows & -4, rows):
        v = pack(a[row], b[row], c[row], d[row])
        store(tile, ranks[row], or_else(times_plus(v, factor, offset), if_missing))


@inner
def _scale(
    tile: Floats, ranks: Ints, rows: Count, width: Count, factors: Floats, count: Count, out: Floats
) -> None:
    """Multiply the first so many columns of a tile, and copy the others."""
    for first in range(0, width, 4):
        n = count - first
        is_in = pack(1.0 * (n > 0), 1.0 * (n > 1), 1.0 * (n > 2), 1.0 * (n > 3))
        is_out = times_plus(is_in, repeat(-1.0), repeat(1.0))
        given, to = past(tile, first), past(out, first)
        for row in range(rows):
            factor = times_plus(repeat(factors[row]), is_in, is_out)
            store(to, ranks[row], times(load(given, ranks[row]), factor))


@loop(
    classes="size * (class_count > 1)",
    weights="size * (weighted > 0)",
    columns=("width", "size"),
    lanes="3 * width",
    labels=("label_count", "size"),
    sizes="label_count",
    factors=("factor_count", "size"),
    tiles="2 * tile_rows * width + 8",
    scratch="3 * tile_rows + class_count",
    grams="class_count * width * width * (paired > 0)",
    level_sums=("label_count", "class_count * sizes[k] * width"),
)
def sum_products(
    size: Count,
    classes: Offsets,
    class_count: Count,
    weighted: Count,
    weights: Floats,
    width: Count,
    columns: FloatColumns,
    lanes: Floats,
    paired: Count,
    label_count: Count,
    labels: OffsetColumns,
    sizes: Ints,
    factor_count: Count,
    factors: FloatColumns,
    tile_rows: Count,
    tiles: Floats,
    scratch: Ints,
    grams: Floats,
    level_sums: FloatColumns,
) -> int:
    """A tile has a row for each of the table's, sorted by class. `lanes` has each column's factor,
    then its offset, then what stands for NaN. Only a gram's lower triangle is right."""
    plain, spare = tiles, past(tiles, tile_rows * width)
    ranks, order = scratch, past(scratch, tile_rows)  # a row's place in a tile: in cells, in rows
    places, ends = past(scratch, 2 * tile_rows), past(scratch, 3 * tile_rows)
    for row in range(tile_rows):
        ranks[row] = row * width
    for tile in range((size + tile_rows - 1) // tile_rows):  # a range's step of 0 would raise
        start = tile * tile_rows
        rows, of = min(tile_rows, size - start), past(classes, start)
        ends[0] = rows
        if class_count > 1:
            _sort_by_class(rows, of, class_count, ends, order)
            for row in range(rows):
                ranks[row] = order[row] * width
        for first in range(0, width, 4):
            four = past(columns, first)
            _fill(past(plain, first), ranks, rows, width, four, start, past(lanes, first))
        summed, free = (spare, plain) if weighted else (plain, spare)
        if weighted:
            _scale(plain, ranks, rows, width, past(weights, start), weighted, summed)
        done = 0
        for place in range(class_count if paired else 0):
            gram = past(grams, place * width * width)
            while done < ends[place]:
                run, at = min(_RUN, ends[place] - done), done * width
                _add_products(past(summed, at), past(plain, at), run, width, paired, gram)
                done += run
        for label in range(label_count):
            codes, levels = past(labels[label], start), sizes[label]
            if class_count > 1:
                for row in range(rows):
                    places[order[row]] = (of[row] * levels + codes[row]) * width
            else:
                for row in range(rows):
                    places[row] = codes[row] * width
            values, factor = summed, label - label_count + factor_count
            if factor >= 0:
                _scale(summed, ranks, rows, width, past(factors[factor], start), width, free)
                values = free
            add_to_cells(rows, places, values, width, level_sums[label])
    return 0
