"""The products of a design matrix X that a GLM needs, where one label may have very many levels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.gram import Gram, LongPart
from squashcli.numerics.kernel.labels import crossing
from squashcli.numerics.kernel.products import Grouping, products

_CELLS_PER_ROW = 8  # up to so many, a dense table of sums is quicker than a sparse product


class Products:
    """`long` is the place of the label whose sums are kept sparse."""

    def __init__(self, x: CodedMatrix, long: int | None = None) -> None:
        self.x, self.width = x, x.width
        self._long = None if long is None else x.labels[long]

    def sums(self, curvature: Floats, values: Sequence[Floats] = ()) -> tuple[Gram, Floats]:
        """Return X' diag(curvature) X, and X'v for each of the values."""
        if self._long is None:
            dense, totals = self.x.sums(curvature, values)
            return Gram(dense), totals
        totals = self.x.totals([curvature, *values])
        columns = self._long.columns
        long = LongPart(columns, totals[columns, 0], self._by_level(self._long, curvature))
        return Gram(self._narrow.gram(curvature), long), totals[:, 1:]

    def _by_level(self, long: Levels, weights: Floats) -> Any:
        """Sum the other columns in each of the long label's levels, as compressed rows."""
        from scipy.sparse import csr_array

        x, size = self._narrow, len(long.columns) + 1
        if size * x.width > _CELLS_PER_ROW * len(x):
            levels, narrow = self._sparse
            return levels.multiply(weights).tocsr() @ narrow
        table, grouping = np.empty((size, x.width)), Grouping(long.codes, size)
        table[:, x.number_columns] = products(weights, [*x.numbers.T], (), [grouping])[1][0]
        for label in x.labels:
            scaled = weights if label.factor is None else weights * label.factor
            cells = crossing(scaled, long.codes, label.codes, (size, len(label.columns) + 1))
            table[:, label.columns] = cells[:, :-1]
        columns = np.tile(np.arange(x.width, dtype=np.int32), size - 1)
        starts = np.arange(size, dtype=np.int32) * x.width
        return csr_array((table[:-1].ravel(), columns, starts), (size - 1, x.width))

    @functools.cached_property
    def _narrow(self) -> CodedMatrix:
        assert self._long is not None
        return self.x.select(np.delete(np.arange(self.x.width), self._long.columns))

    @functools.cached_property
    def _sparse(self) -> tuple[Any, Any]:
        """The long label's indicators, as (levels, rows), and the other columns."""
        assert self._long is not None
        label = Levels(self._long.codes, np.arange(len(self._long.columns)))
        levels = CodedMatrix(self.x.numbers[:, :0], self.x.number_columns[:0], (label,))
        return sparse_rows(levels).T.tocsr(), sparse_rows(self._narrow)


def sparse_rows(x: CodedMatrix) -> Any:
    """X as scipy's compressed rows."""
    from scipy.sparse import csr_array

    count = x.numbers.shape[1]
    shape = len(x), count + len(x.labels)
    entries, columns = np.ones(shape), np.empty(shape, np.int32)
    entries[:, :count], columns[:, :count] = x.numbers, x.number_columns
    for place, label in enumerate(x.labels, count):
        columns[:, place] = np.append(label.columns, 0).take(label.codes)
        has_column = label.codes < len(label.columns)
        if label.factor is not None or not has_column.all():
            entries[:, place] = has_column if label.factor is None else has_column * label.factor
    starts = np.arange(len(x) + 1, dtype=np.int32 if entries.size < 2**31 else np.int64) * shape[1]
    return csr_array((entries.ravel(), columns.ravel(), starts), (len(x), x.width))
