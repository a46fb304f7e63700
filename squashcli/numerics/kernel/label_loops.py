"""Loops over labels, held as codes. labels.py calls them. Matrices are flat."""

from __future__ import annotations

from squashcli.numerics.kernel.compiler import (
    Count,
    FloatColumns,
    Floats,
    Ints,
    OffsetColumns,
    Offsets,
    inner,
    loop,
    past,
)
from squashcli.numerics.kernel.rows import TILE
from squashcli.numerics.kernel.vectors import add_to, load, look_up, pack, store, times


@loop(codes="size", effects="levels", out="size")
def add_effects(size: Count, codes: Offsets, levels: Count, effects: Floats, out: Floats) -> int:
    for row in range(size):
        out[row] += look_up(effects, codes[row])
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


@loop(
    weights="size",
    columns=("width", "size"),
    labels=("label_count", "size"),
    sizes="label_count",
    tile=f"{TILE} * width",
    places=f"{TILE}",
    sums=("label_count", "sizes[k] * width"),
)
def sum_by_level(
    size: Count,
    weights: Floats,
    weighted: Count,
    width: Count,
    columns: FloatColumns,
    label_count: Count,
    labels: OffsetColumns,
    sizes: Ints,
    tile: Floats,
    places: Ints,
    sums: FloatColumns,
) -> int:
    """The first `weighted` columns are multiplied by the weights."""
    for start in range(0, size, TILE):
        rows = min(TILE, size - start)
        for first in range(0, width, 4):
            a, b = past(columns[first], start), past(columns[first + 1], start)
            c, d = past(columns[first + 2], start), past(columns[first + 3], start)
            n = weighted - first
            for row in range(rows):
                w = weights[start + row]
                factor = pack(
                    w if n > 0 else 1.0,
                    w if n > 1 else 1.0,
                    w if n > 2 else 1.0,
                    w if n > 3 else 1.0,
                )
                store(
                    tile, row * width + first, times(pack(a[row], b[row], c[row], d[row]), factor)
                )
        for label in range(label_count):
            codes = past(labels[label], start)
            for row in range(rows):
                places[row] = codes[row] * width
            add_to_cells(rows, places, tile, width, sums[label])
    return 0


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
