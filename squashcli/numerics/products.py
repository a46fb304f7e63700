"""The products of a design matrix X that a GLM needs, in one compiled pass over its codes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.gram import Gram, LongPart
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.kernel.rows import TILE_ROWS
from squashcli.numerics.parallel import blocks

_NO_COLUMNS = np.zeros(0, np.intp)


class Products:
    """X, laid out for the loops. `long` is the place of a label whose sums are kept sparse."""

    def __init__(self, x: CodedMatrix, long: int | None = None) -> None:
        self.x, self.width = x, x.width
        self._long = None if long is None else x.labels[long]
        others = (label for place, label in enumerate(x.labels) if place != long)
        self._labels = sorted(others, key=lambda label: label.factor is not None)
        self._numbers = np.asarray(x.numbers.T, float)
        if self._numbers.strides[1] != self._numbers.itemsize:
            self._numbers = self._numbers.copy()
        self._codes = [np.ascontiguousarray(label.codes, np.int32) for label in self._labels]
        self._factors = [label.factor for label in self._labels if label.factor is not None]
        self._plain = len(self._labels) - len(self._factors)
        self._starts = np.cumsum([0, *(len(label.columns) + 1 for label in self._labels)])
        # The loops' levels are these columns, and after each label one level without a column.
        self._columns = np.concatenate([_NO_COLUMNS, *(label.columns for label in self._labels)])
        self._levels = np.delete(np.arange(self._starts[-1]), self._starts[1:] - 1)

    def times(self, beta: Floats, is_squared: bool = False) -> Floats:
        """X beta for a vector, or the same with each entry of X squared."""
        power = 1 + is_squared
        result = beta[self.x.number_columns] @ (self._numbers**2 if is_squared else self._numbers)
        if self._plain:
            effects = np.zeros(self._starts[-1])
            effects[self._levels] = beta[self._columns]
            codes = self._codes[: self._plain]
            call(
                "coded_loops.add_effects",
                len(result),
                len(codes),
                codes,
                self._starts,
                effects,
                result,
            )
        for label in [*self._labels[self._plain :], *filter(None, [self._long])]:
            effects = np.append(beta[label.columns], 0).take(label.codes)
            result += effects if label.factor is None else effects * label.factor**power
        return result

    def cross(self, values: Sequence[Floats]) -> Floats:
        """X'v for each of the vectors: (width, len(values))."""
        return self._cross(values, self._table(None, values))

    def cross_and_squares(self, values: Sequence[Floats]) -> Floats:
        """`cross`, and then the diagonal of X' diag(w) X, where w is the first of the values."""
        sums, weights = self.cross(values), values[0]
        result = sums[:, 0].copy()
        result[self.x.number_columns] = self._numbers**2 @ weights
        for label in self._labels[self._plain :]:
            result[label.columns] = _by_level(label, weights * label.factor**2)  # type: ignore[operator]
        return np.c_[sums, result]

    def sums(self, curvature: Floats, values: Sequence[Floats] = ()) -> tuple[Gram, Floats]:
        """X' diag(curvature) X, and `cross` of the values, in the same pass."""
        numbers, table = self._numbers, self._table(curvature, values)
        count, places = len(numbers), self._dense_places
        number_places, label_places = places[self.x.number_columns], places[self._columns]
        dense = np.empty((count + len(label_places),) * 2)
        dense[np.ix_(number_places, number_places)] = sum(
            numbers[:, rows] @ (numbers[:, rows] * curvature[rows]).T
            for rows in blocks(len(curvature))
        )
        dense[np.ix_(label_places, number_places)] = table[:, :count]
        dense[np.ix_(number_places, label_places)] = table[:, :count].T
        lower = table[:, table.shape[1] - self._starts[-1] + self._levels]
        np.fill_diagonal(lower, lower.diagonal() / 2)
        dense[np.ix_(label_places, label_places)] = lower + lower.T
        long = None
        if self._long is not None:
            cross = self._long_indicators.multiply(curvature).tocsr() @ self._narrow_rows
            long = LongPart(self._long.columns, _by_level(self._long, curvature), cross)
        return Gram(dense, long), self._cross(values, table[:, count:])

    def _table(self, curvature: Floats | None, values: Sequence[Floats]) -> Floats:
        """The lines of `coded_loops.add_products`, for the levels that have a column."""
        has_pairs = curvature is not None
        columns = [*(self._numbers if has_pairs else ()), *values]
        width, levels, size = -(-len(columns) // 4) * 4, self._starts[-1], len(self.x)
        table = np.zeros((levels, width + has_pairs * levels))
        if self._labels:
            call(
                "coded_loops.add_products",
                *(size, np.ascontiguousarray(values[0] if curvature is None else curvature, float)),
                *(len(columns), len(columns) - len(values), columns),
                *(len(self._labels), self._plain, self._codes, self._starts, self._factors),
                *(int(has_pairs), width, np.zeros(TILE_ROWS * width)),
                *(np.empty(TILE_ROWS * len(self._labels), np.int64), table),
            )
        return table[self._levels]

    def _cross(self, values: Sequence[Floats], table: Floats) -> Floats:
        result = np.empty((self.width, len(values)))
        result[self._columns] = table[:, : len(values)]
        for place, vector in enumerate(values):
            result[self.x.number_columns, place] = self._numbers @ vector
            if self._long is not None:
                result[self._long.columns, place] = _by_level(self._long, vector)
        return result

    @functools.cached_property
    def _dense_places(self) -> Ints:
        """Each column's place among those outside the long label."""
        is_dense = np.ones(self.width, bool)
        is_dense[_NO_COLUMNS if self._long is None else self._long.columns] = False
        return np.cumsum(is_dense) - 1

    @functools.cached_property
    def _long_indicators(self) -> Any:
        """(levels, rows)"""
        assert self._long is not None
        count = len(self._long.columns)
        label = Levels(self._long.codes, np.arange(count))
        return sparse_rows(CodedMatrix(self.x.numbers[:, :0], _NO_COLUMNS, (label,))).T.tocsr()

    @functools.cached_property
    def _narrow_rows(self) -> Any:
        places = self._dense_places
        labels = (
            Levels(label.codes, places[label.columns], label.factor) for label in self._labels
        )
        return sparse_rows(
            CodedMatrix(self.x.numbers, places[self.x.number_columns], tuple(labels))
        )


def _by_level(label: Levels, values: Floats) -> Floats:
    return np.bincount(label.codes, values, len(label.columns) + 1)[:-1].astype(float)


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
