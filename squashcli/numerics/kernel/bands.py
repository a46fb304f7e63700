"""Sums by band of a number's values, on a grid of round edges.

Between two neighbouring powers of two, the edges are the multiples of a round step (1 or 5 times a
power of ten) of at most 2^-precision of the lower one. A value's band is the lowest edge that is
not below it. Zero has a band to itself, and NaN the last.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.kernel.rows import TILE, Survey, aligned, as_codes

TINY = 2.0**-200  # nearer to zero than this, a grid has one band on each side
LOWEST_EXPONENT = -256
BUCKETS = 8  # of a grid's lookup table in 2^-precision of an octave; a step is over a fifth of that
SHIFT = 52 - int(math.log2(BUCKETS))  # the bits of a float within a bucket, at a precision of 0


def _round_steps(exponents: Ints) -> Floats:
    """The largest round step within 2^exponent, as a fraction whose parts are exact floats.

    Powers of ten are exact up to 1e22. Beyond that, steps double or halve.
    """
    decades = np.floor(exponents * np.log10(2)).clip(-22, 22)
    tens = np.array([float(10 ** abs(int(decade))) for decade in decades])
    ratios = 2.0**exponents / np.where(decades < 0, 1 / tens, tens)
    is_decimal = (ratios >= 1) & (decades < 22)
    factors = np.where(is_decimal, np.where(ratios >= 5, 5, 1), 2 ** np.floor(np.log2(ratios)))
    return np.c_[factors * np.where(decades < 0, 1, tens), np.where(decades < 0, tens, 1)]


_STEPS = _round_steps(np.arange(LOWEST_EXPONENT, 1024))


def grid_edges(values: Floats, precision: int) -> Floats:
    values = np.ascontiguousarray(values, float)
    edges = np.empty(values.shape)
    call("band_loops.round_up", values.size, values, precision, _STEPS, edges)
    return edges


@dataclass(frozen=True)
class _Grid:
    edges: Floats
    table: Ints  # these two lead from a value to its band: see `lay_grid`
    origins: Ints


@functools.lru_cache(maxsize=128)
def _grid(extent: tuple[float, ...], precision: int, room: int) -> _Grid | None:
    edges, origins = np.empty(room), np.empty(4, np.int64)
    table = np.empty((BUCKETS + 1) * (room + 2), np.int64)
    grid = np.array(extent), precision, _STEPS, room, edges, table, origins
    if (count := call("band_loops.lay_grid", *grid)) < 0:
        return None
    buckets = 1 + (origins[3] >> (SHIFT - precision))
    return _Grid(edges[:count].copy(), table[:buckets].copy(), origins)


def _widened(extent: Survey, precision: int) -> tuple[float, ...]:
    """Return the extent out to round bounds, so that many pieces share a grid."""

    def rounded(x: float, direction: Callable[[float], int]) -> float:
        if x == 0 or math.isinf(x):
            return x
        fraction, exponent = math.frexp(x)
        digits = 1 + max(precision - 6, 0)
        return math.ldexp(direction(math.ldexp(fraction, digits)), exponent - digits)

    return tuple(map(rounded, extent, (math.floor, math.ceil, math.floor)))


@dataclass(frozen=True)
class Terms:
    """What is added up in each band, by class. A sum is the edges and (classes, bands, terms)."""

    offsets: Ints  # of each row's class, among a band's cells
    class_count: int
    count: int
    by_row: Floats  # (rows, count rounded up to whole vectors)
    witness: int  # a column that is positive in every row, and so tells which bands hold one

    @classmethod
    def of(
        cls, classes: Ints, class_count: int, weights: Floats, values: Sequence[Floats]
    ) -> Terms:
        """The terms are the weight, and each value times it. A missing value counts as 0."""
        size, count = len(classes), 1 + len(values)
        witness = 0 if weights.min(initial=1) > 0 else count  # the first of the ones that fill
        width = -(-max(count, witness + 1) // 4) * 4
        by_row = aligned(size * width, np.empty).reshape(size, width)
        weights = np.ascontiguousarray(weights)
        call("band_loops.weigh_terms", size, weights, len(values), values, width, by_row)
        return cls(as_codes(classes) * np.int32(width), class_count, count, by_row, witness)

    def on_grid(
        self, values: Floats, extent: Survey, precision: int, room: int
    ) -> tuple[Floats, Floats] | None:
        """Return None where the grid has more edges than `room` within the extent of the values."""
        if (grid := _grid(_widened(extent, precision), precision, room)) is None:
            return None
        count = len(grid.edges)
        cells = aligned(count * self._band_size)
        lookup = precision, grid.origins, grid.table, np.empty(TILE, np.int64)
        call("band_loops.sum_on_grid", *self._rows(values), *lookup, count, cells)
        return self._gathered(grid.edges, cells, np.arange(count))

    def by_value(self, values: Floats, room: int) -> tuple[Floats, Floats] | None:
        """Give each value a band. Return None where there are more than `room`."""
        table_bits = (4 * room).bit_length()
        distinct, cells = np.empty(room), aligned(room * self._band_size)
        table = table_bits, np.full(2 << table_bits, ~np.uint64(0)), distinct
        places = np.empty(TILE, np.int64)
        count = call("band_loops.sum_by_value", *self._rows(values), room, *table, places, cells)
        return None if count < 0 else self._gathered(distinct, cells, distinct[:count].argsort())

    def _gathered(self, edges: Floats, cells: Floats, order: Ints) -> tuple[Floats, Floats]:
        sums = np.empty(self.class_count * len(order) * self.count)
        layout = len(order), self.class_count, self.by_row.shape[1]
        used = call("band_loops.gather", *layout, cells, self.witness, order, self.count, sums)
        return _first(edges[order[:used]], sums, (self.class_count, used, self.count))

    @property
    def _band_size(self) -> int:
        return self.class_count * self.by_row.shape[1]

    def _rows(self, values: Floats) -> tuple:
        terms = self.by_row, self.by_row.shape[1]
        return len(values), self.offsets, self._band_size, *terms, np.ascontiguousarray(values)


def _first(edges: Floats, sums: Floats, shape: tuple[int, int, int]) -> tuple[Floats, Floats]:
    """What a loop has filled of these buffers."""
    return edges[: shape[1]].copy(), sums[: math.prod(shape)].reshape(shape).copy()


def added(
    edges: Floats, sums: Floats, other_edges: Floats, other_sums: Floats
) -> tuple[Floats, Floats]:
    """Two sums by band as one. Their edges rise, and may repeat."""
    size, (classes, _, width) = len(edges) + len(other_edges), sums.shape
    union, total = np.empty(size), np.empty(classes * size * width)
    assert len(edges) == sums.shape[1] and other_sums.shape == (classes, len(other_edges), width)
    count = call(
        "band_loops.unite",
        *(classes, width, len(edges), edges, np.ascontiguousarray(sums)),
        *(len(other_edges), other_edges, np.ascontiguousarray(other_sums)),
        *(np.empty(size, np.int64), union, total),
    )
    return _first(union, total, (classes, count, width))
