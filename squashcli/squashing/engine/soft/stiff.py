"""The hard functions as soft ones of a high importance.

The pursuit then chooses rows on which they can be met, and leaves the exact solver next to nothing
to change.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.indicators import Indicators
from squashcli.numerics.parallel import gram
from squashcli.numerics.sampling.products import Metric, Product, ProductSums
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample
from squashcli.squashing.engine.constraints import THIN_ROWS, HardFunctions

_IMPORTANCE = 10.0  # of each function, on the scale of `functions.IMPORTANCE`
_AMPLE_ROWS = 1000  # with fewer, the soft errors are larger, and would drown the hard ones
_DENSE_LEVELS = 160  # of the shortest labels, which are whitened together with the numbers
_NEW_PART = 1e-6  # of a column's square, below which it repeats the others


@dataclass(frozen=True)
class Stiff:
    """The design's columns times the hard functions' multipliers, and the strata's counts."""

    columns: Ints  # of v
    rotation: Floats  # which whitens those
    multipliers: Callable[[RowArrays], Floats]  # whitened too
    labels: list[int]  # the places of v's other labels, whose levels are scaled one by one
    by_level: Metric | None
    by_stratum: Metric | None

    @classmethod
    def of(cls, pool: PoolArrays, sample: Sample, hard: HardFunctions, inclusion: Floats) -> Stiff:
        v, weights = pool.rows.v, sample.weights
        order = sorted(
            range(len(v.labels)),
            key=lambda at: (v.labels[at].factor is None, len(v.labels[at].columns)),
        )
        count = (np.cumsum([len(v.labels[at].columns) for at in order]) <= _DENSE_LEVELS).sum()
        columns = np.concatenate(
            [v.number_columns, *(v.labels[at].columns for at in order[:count])]
        )
        rotation = whitener(sample.rows.v.select(columns).gram(weights), _NEW_PART)
        scale = _IMPORTANCE**0.5 * max(_AMPLE_ROWS / round(inclusion.sum()), 1)
        mix = whitener(gram(hard.multipliers(sample.rows), weights), _NEW_PART) * scale

        def metric(cells: list[tuple[Ints, int]], rows: float) -> Metric | None:
            """A level with fewer than so many rows cannot meet all its functions."""
            blocks = []
            for codes, size in cells:
                shares, expected = (np.bincount(codes, w, size) for w in (pool.weights, inclusion))
                blocks.append((np.minimum(expected / rows, 1) / (shares + 1e-30)).astype("f4"))
            return Metric(tuple(blocks), np.concatenate(blocks)) if blocks else None

        levels = [(v.labels[at].codes, len(v.labels[at].columns) + 1) for at in order[count:]]
        strata = [(pool.rows.strata, len(pool.stratum_shares))] * bool(len(pool.stratum_shares))
        return cls(
            columns=columns,
            rotation=rotation,
            multipliers=lambda rows: hard.multipliers(rows) @ mix,
            labels=order[count:],
            by_level=metric(levels, THIN_ROWS),
            by_stratum=metric(strata, 1),
        )

    def products(self, rows: RowArrays) -> list[Product]:
        right = self.multipliers(rows).astype("f4")
        left = rows.v.select(self.columns).times(self.rotation).astype("f4")
        return [Product(left, right), *self._coded(rows, right)]

    def totals(self, rows: RowArrays, weights: Floats) -> ProductSums:
        """Return the totals of `products`, without whitening each row."""
        right = self.multipliers(rows)
        dense = self.rotation.T @ rows.v.select(self.columns).cross(right, weights)
        return [dense, *(product.totals(weights) for product in self._coded(rows, right))]

    def _coded(self, rows: RowArrays, right: Floats) -> list[Product]:
        products = []
        if self.by_level:
            starts = np.cumsum([0, *map(len, self.by_level.blocks)])
            codes = np.stack([rows.v.labels[at].codes for at in self.labels], 1) + starts[:-1]
            left = Indicators(codes.astype(np.int32), int(starts[-1]))
            products.append(Product(left, right, self.by_level))
        if self.by_stratum:
            left = Indicators(rows.strata[:, None].astype(np.int32), len(self.by_stratum.lengths))
            counts = np.full((len(rows), 1), _IMPORTANCE**0.5, "f4")
            products.append(Product(left, counts, self.by_stratum))
        return products
