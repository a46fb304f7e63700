"""Sums by band of a number's values, on a grid of round edges.

Between two neighbouring powers of two, the edges are the multiples of a round step (1 or 5 times a
power of ten) of at most 2^-precision of the lower one. A value's band is the lowest edge that is
not below it. Zero has a band to itself, and NaN the last.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.kernel.rows import TILE, Survey, aligned, aligned_zeros, as_codes

TINY = 2.0**-200  # nearer to zero than this, a grid has one band on each side
LOWEST_EXPONENT = -256
BUCKETS = 8  # of a grid's lookup table in 2^-precision of an octave; a step is over a fifth of that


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
class Terms:
    """What is added up in each band, by class. A sum is the edges and (classes, bands, terms)."""

    classes: Ints
    class_count: int
    count: int
    by_row: Floats  # (rows, count rounded up to whole vectors)
    witness: int  # a column that is positive in every row, and so tells which bands hold one

    @classmethod
    def of(cls, classes: Ints, class_count: int, columns: Sequence[Floats]) -> Terms:
        count, witness = len(columns), 0
        if not (columns[0] > 0).all():
            columns, witness = [*columns, np.ones(len(classes))], count
        width = -(-len(columns) // 4) * 4
        by_row = aligned_zeros(len(classes) * width).reshape(-1, width)
        for place, column in enumerate(columns):
            by_row[:, place] = column
        return cls(as_codes(classes), class_count, count, by_row, witness)

    def on_grid(
        self, values: Floats, extent: Survey, precision: int, room: int
    ) -> tuple[Floats, Floats] | None:
        """None where the grid has more edges than `room` within the extent of the values."""
        edges, sums = np.empty(room), np.empty(room * self.class_count * self.count)
        table = np.empty(4 + TILE + (BUCKETS + 1) * (room + 2), np.int64)
        count = call(
            "band_loops.sum_on_grid",
            *(*self._rows(values), room, np.array(extent[:3]), precision, _STEPS),
            *(self.witness, self.count, table, aligned(room * self._band_size), edges, sums),
        )
        return None if count < 0 else _first(edges, sums, (self.class_count, count, self.count))

    def by_value(self, values: Floats, room: int) -> tuple[Floats, Floats] | None:
        """With a band for each value; None where there are more than `room`."""
        table_bits = (4 * room).bit_length()
        distinct, cells = np.empty(room), aligned(room * self._band_size)
        table = table_bits, np.zeros(1 << table_bits, np.int64), distinct
        count = call(
            "band_loops.sum_by_value",
            *self._rows(values),
            room,
            *table,
            np.empty(TILE, np.int64),
            cells,
        )
        if count < 0:
            return None
        order = distinct[:count].argsort()
        sums = cells.reshape(room, self.class_count, self.by_row.shape[1]).take(order, 0)
        return distinct[order], np.ascontiguousarray(sums.swapaxes(0, 1)[:, :, : self.count])

    @property
    def _band_size(self) -> int:
        return self.class_count * self.by_row.shape[1]

    def _rows(self, values: Floats) -> tuple:
        terms = self.by_row, self.by_row.shape[1]
        return len(values), self.classes, self.class_count, *terms, np.ascontiguousarray(values)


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
