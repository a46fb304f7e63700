"""Sums of rows by a number, on a fine grid, for a smooth function that is known only later."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.kernel.products import Grouping, products

_STEPS = 2048  # in each unit; the sum of exp over the grid is then right to 3 parts in 10^8


@dataclass(frozen=True)
class GridSums:
    """sum_i f(position_i) value_i is nearly f(points) @ sums, and exactly so for a linear f."""

    points: Floats
    sums: Floats  # (points, values)

    @classmethod
    def of(cls, positions: Floats, values: list[Floats]) -> GridSums:
        """Each row is shared between the two points around it."""
        if not positions.any():
            return cls(np.zeros(1), np.array([[column.sum() for column in values]]))
        shares = positions * _STEPS
        below = np.floor(shares)
        shares -= below
        first = below.min()
        at = (below - first).astype(np.int32)
        (cells,) = products(shares, values, values, [Grouping(at, int(at.max()) + 2)])[1]
        above, sums = np.split(cells, 2, 1)
        sums = np.maximum(sums - above, 0) + np.roll(above, 1, 0)
        used = np.flatnonzero(sums[:, 0])
        return cls((first + used) / _STEPS, sums[used])

    def __add__(self, other: GridSums) -> GridSums:
        if np.array_equal(self.points, other.points):
            return GridSums(self.points, self.sums + other.sums)
        points, at = np.unique(np.r_[self.points, other.points], return_inverse=True)
        columns = np.r_[self.sums, other.sums].T
        return GridSums(points, np.array([np.bincount(at, column) for column in columns]).T)
