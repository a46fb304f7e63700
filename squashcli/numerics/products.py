"""The products of a design matrix X that a GLM needs, where one label may have very many levels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.gram import Gram, LongPart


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
        levels, narrow = self._sparse
        cross = levels.multiply(curvature).tocsr() @ narrow
        long = LongPart(self._long.columns, totals[self._long.columns, 0], cross)
        return Gram(self._narrow.gram(curvature), long), totals[:, 1:]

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
