"""A model's deviance less the first model's, and its error from the rows' paired differences.

A row stands for f observations, each of which adds v d to the difference: d is its own difference,
and v its variance or survey weight. Over n = sum f observations, the total D has the variance

    sum f (v d)^2 - D^2 / n

Where the rows are a squash or a pool, their distance from the table's total is added.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.sums.exact import ratio


@dataclass(frozen=True)
class SquashDraw:
    """How the rows of a squash came from their table."""

    rows_per_weight: float = 1.0
    replicates: Floats | None = None  # (rows, count), relative to the weights

    def variance(self, parts: Floats) -> float:
        """The variance of the sum of the rows' parts; without replicates, an upper bound."""
        if self.replicates is None:
            return float(parts @ parts)
        return float(np.mean((parts @ self.replicates) ** 2))


@dataclass(frozen=True)
class PoolDraw:
    """A pool's rows were drawn one by one, and their weights meet each class's total."""

    factors: Floats  # by which the rows' weights in the table become these weights
    weights: Floats
    inclusion: Floats
    classes: Ints
    rows_per_weight = 1.0

    def variance(self, parts: Floats) -> float:
        means = ratio(np.bincount(self.classes, parts), np.bincount(self.classes, self.weights))
        return float((1 - self.inclusion) @ (parts - self.weights * means[self.classes]) ** 2)


Draw = SquashDraw | PoolDraw


def difference_sums(parts: Floats, frequencies: Floats) -> Floats:
    """Sum n, D and f (v d)^2. A row's part is f v d, or NaN where either model has no value."""
    at = np.flatnonzero(~np.isnan(parts) & (frequencies > 0))
    parts, frequencies = parts[at], frequencies[at]
    return np.array([frequencies.sum(), parts.sum(), parts @ (parts / frequencies)])


def difference_error(sums: Floats, draw: Draw | None, parts: Floats) -> float:
    """The `parts` of all the rows are needed only with a draw."""
    count, total, squares = sums
    variance = max(squares - total**2 / count, 0) if count else np.nan
    if draw:
        variance = variance / draw.rows_per_weight + draw.variance(np.nan_to_num(parts))
    return float(np.sqrt(variance))
