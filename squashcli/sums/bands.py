"""A number's sums by fine band and class.

A band is named by its upper edge, and holds the values above the edge before it. While a number has
few values, each is its own edge. Otherwise the edges lie on a grid of round values that widens with
a heavy tail: see numerics/kernel/bands.py.

Only bands that hold a row are kept, at the highest precision that leaves few enough of them, so a
column near 1e9 gets the digits that it needs. Each grid is part of all finer ones. The bands thus
depend on the set of values alone, and not on the order in which parts are merged.
"""

from __future__ import annotations

import bisect
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.bands import Terms, added, grid_edges
from squashcli.numerics.kernel.rows import Survey

EXACT = 45  # the precision that stands for one band a value; finer steps would not be exact floats
MOST_BANDS = 2048  # most of a grid's lie in the tails and near zero, and a few hundred in the bulk
_FEWEST_BANDS = 128
_CELLS = 1 << 19  # bands of all numbers and classes together, which bounds a file's size
_ROOM = 8  # times the bands that are kept: the edges of a grid, most of which no row may have


def most_bands(numbers: int, classes: int) -> int:
    return int(np.clip(_CELLS // max(numbers * classes, 1), _FEWEST_BANDS, MOST_BANDS))


def upper_edges(values: Floats, precision: int) -> Floats:
    """The lowest edge of the grid that is not below each value. NaN stays."""
    return values + 0.0 if precision == EXACT else grid_edges(values, precision)


@dataclass(frozen=True)
class Bands:
    precision: int
    upper: Floats  # (bands,) rising; a last one of NaN holds the rows where the number is missing
    sums: Floats  # (classes, bands, 1 + m): the weight, then the weighted sums of `Sums.banded`

    @property
    def weight(self) -> Floats:
        return self.sums[:, :, 0]

    @property
    def is_exact(self) -> bool:
        """Each band holds one value, which is its edge."""
        return self.precision == EXACT

    def places(self, values: Floats) -> Ints:
        """The band of each of the table's values."""
        return np.searchsorted(self.upper, upper_edges(values, self.precision))

    def at(self, precision: int) -> Bands:
        """Move the sums to a grid that is no finer."""
        if precision == self.precision:
            return self
        edges = upper_edges(self.upper, precision)
        return Bands(precision, *added(edges, self.sums, edges[:0], self.sums[:, :0]))

    def within(self, most: int) -> Bands:
        return self.at(fitting_precision(self.upper, self.precision, most))

    def merge(self, other: Bands) -> Bands:
        """Both must have the same classes."""
        precision = min(self.precision, other.precision)
        a, b = (
            bands.upper if bands.precision == precision else upper_edges(bands.upper, precision)
            for bands in (self, other)
        )
        return Bands(precision, *added(a, self.sums, b, other.sums))


def fitting_precision(upper: Floats, precision: int, most: int) -> int:
    """The highest, up to their own, at which rising edges make at most so many bands; or 0."""
    if len(upper) <= most:
        return precision

    def count(trial: int) -> int:
        edges = upper_edges(upper, trial)
        return 1 + int(np.count_nonzero(edges[1:] != edges[:-1]))

    if precision and count(precision - 1) <= most:  # as is usual after a merge
        return precision - 1
    return max(bisect.bisect_right(range(precision), most, key=count) - 1, 0)


def band_sums(
    values: Floats, extent: Survey, terms: Terms, most: int, precision: int = EXACT
) -> Bands:
    """`precision` is the highest that can still fit, as far as other rows of the table tell."""

    def summed(room: int) -> tuple[Floats, Floats] | None:
        if precision == EXACT:
            return terms.by_value(values, most)
        found = terms.on_grid(values, extent, precision, room)
        return found or terms.by_value(upper_edges(values, precision), room)

    # Some of the rows bound the precision too, and only where that is too loose are all sorted.
    room, found = _ROOM * most, summed(_ROOM * most)
    for step in (1 + len(values) // (_ROOM * most), 1):
        if found is None:
            edges = np.unique(upper_edges(values[::step], precision))
            precision = fitting_precision(edges, precision, most)
            found = summed(room if precision else max(room, len(edges)))
    assert found is not None
    return Bands(precision, *found).within(most)
