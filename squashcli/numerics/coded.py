"""A design matrix X held as dense numbers and level codes, and never as indicator columns.

A label costs one code a row, however many levels it has. Sums run over fixed blocks of rows, so
the threads change no result.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Rows
from squashcli.numerics.parallel import block_stack, blocks, cross, each, gram

# Small labels are crossed into one code of up to this many cells. Each pair of codes costs a pass
# over the rows, and their table of 256 by 256 sums still stays in the cache.
_JOINT_CELLS = 256
_COUNTED_ROWS = 32_768  # in a block of sums by level, so that the rows outweigh the table of sums


@dataclass(frozen=True)
class Levels:
    """Row i has `factor[i]`, or 1, in column `columns[codes[i]]`, and 0 in the other columns.

    The code `len(columns)` is a level without a column, such as the reference.
    """

    codes: Ints  # (rows,)
    columns: Ints  # (levels,)
    factor: Floats | None = None  # (rows,)

    def take(self, rows: Rows) -> Levels:
        factor = None if self.factor is None else self.factor[rows]
        return Levels(self.codes[rows], self.columns, factor)


@dataclass(frozen=True)
class _Joint:
    """Some labels crossed: row i of their columns is factor[i] * indicators[codes[i]]."""

    codes: Ints
    columns: Ints
    factor: Floats | None
    indicators: Floats | None  # (cells, columns); None for one label, whose cells are its codes

    @property
    def cells(self) -> int:
        return len(self.columns) + 1 if self.indicators is None else len(self.indicators)

    def by_column(self, by_cell: Floats) -> Floats:
        return by_cell[:-1] if self.indicators is None else self.indicators.T @ by_cell

    def by_cell(self, matrix: Floats) -> Floats:
        own = matrix[self.columns]
        if self.indicators is None:
            return np.concatenate([own, np.zeros((1, *own.shape[1:]), own.dtype)])
        return (self.indicators @ own).astype(own.dtype)

    def scaled(self, weights: Floats, rows: slice) -> Floats:
        return weights if self.factor is None else weights * self.factor[rows]


def _joint(labels: list[Levels]) -> _Joint:
    if len(labels) == 1:
        return _Joint(labels[0].codes, labels[0].columns, labels[0].factor, None)
    sizes = [len(label.columns) + 1 for label in labels]
    codes = np.zeros(len(labels[0].codes), np.int32)
    for label, size in zip(labels, sizes, strict=True):
        codes = codes * size + label.codes
    levels = np.indices(sizes).reshape(len(sizes), -1)
    parts = [np.eye(size)[own, :-1] for own, size in zip(levels, sizes, strict=True)]
    columns = np.concatenate([label.columns for label in labels])
    return _Joint(codes, columns, None, np.hstack(parts))


@dataclass(frozen=True)
class CodedMatrix:
    """X, of `width` columns. Each column belongs to `numbers` or to one label."""

    numbers: Floats  # (rows, d)
    number_columns: Ints  # (d,): their places in X
    labels: tuple[Levels, ...] = ()

    @classmethod
    def of(cls, dense: Floats) -> CodedMatrix:
        return cls(dense, np.arange(dense.shape[1]))

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        return len(self.number_columns) + sum(len(label.columns) for label in self.labels)

    def take(self, rows: Rows) -> CodedMatrix:
        labels = tuple(label.take(rows) for label in self.labels)
        return CodedMatrix(self.numbers[rows], self.number_columns, labels)

    def select(self, columns: Ints) -> CodedMatrix:
        """X[:, columns], for columns that do not repeat. Leading columns are not copied."""
        places = np.full(self.width, -1)
        places[columns] = np.arange(len(columns))
        labels = []
        for label in self.labels:
            kept = np.flatnonzero(places[label.columns] >= 0)
            if len(kept) == len(label.columns):
                labels.append(Levels(label.codes, places[label.columns], label.factor))
            elif len(kept):
                recode = np.full(len(label.columns) + 1, len(kept), np.int32)
                recode[kept] = np.arange(len(kept))
                own = places[label.columns[kept]]
                labels.append(Levels(recode[label.codes], own, label.factor))
        kept = np.flatnonzero(places[self.number_columns] >= 0)
        is_leading = np.array_equal(kept, np.arange(len(kept)))
        numbers = self.numbers[:, : len(kept)] if is_leading else self.numbers[:, kept]
        return CodedMatrix(numbers, places[self.number_columns[kept]], tuple(labels))

    def squared(self) -> CodedMatrix:
        """Each entry's square."""
        labels = tuple(
            label if label.factor is None else Levels(label.codes, label.columns, label.factor**2)
            for label in self.labels
        )
        return CodedMatrix(self.numbers**2, self.number_columns, labels)

    def dense(self, dtype: str | None = None) -> Floats:
        """(rows, width), for a few rows."""
        x = np.zeros((len(self), self.width), dtype or self.numbers.dtype)
        x[:, self.number_columns] = self.numbers
        for label in self.labels:
            at = np.flatnonzero(label.codes < len(label.columns))
            x[at, label.columns[label.codes[at]]] = 1 if label.factor is None else label.factor[at]
        return x

    def times(self, matrix: Floats) -> Floats:
        """X M, for M of (width,) or (width, k), in the numbers' precision."""
        matrix = matrix.astype(self.numbers.dtype, copy=False)
        own, tables = matrix[self.number_columns], [j.by_cell(matrix) for j in self._joints]

        def part(rows: slice) -> Floats:
            product = self.numbers[rows] @ own
            for joint, table in zip(self._joints, tables, strict=True):
                product += joint.scaled(table.take(joint.codes[rows], 0).T, rows).T
            return product

        return block_stack(part, len(self))

    def cross(self, y: Floats, weights: Floats) -> Floats:
        """X' diag(w) Y, for Y of (rows, k) and any weights: (width, k)."""
        result = self._label_cross(y, weights)
        result[self.number_columns] = cross(self.numbers, y, weights)
        return result

    def totals(self, weights: Floats) -> Floats:
        """X' w."""
        return self.cross(np.ones((len(self), 1)), weights)[:, 0]

    def gram(self, weights: Floats) -> Floats:
        """X' diag(w) X, for any weights: (width, width)."""
        result = np.zeros((self.width, self.width))
        mixed = self._label_cross(self.numbers, weights)
        if weights.min(initial=0) >= 0:  # a symmetric product, at half the cost
            mixed[self.number_columns] = gram(self.numbers, weights)
        else:
            mixed[self.number_columns] = cross(self.numbers, self.numbers, weights)
        result[self.number_columns], result[:, self.number_columns] = mixed.T, mixed

        def table(pair: tuple[_Joint, _Joint]) -> Floats:
            a, b = pair

            def part(rows: slice) -> Floats:
                own = b.scaled(a.scaled(weights[rows], rows), rows)
                if a is b:
                    return np.bincount(a.codes[rows], own, a.cells)
                cells = a.codes[rows].astype(np.intp) * b.cells + b.codes[rows]
                return np.bincount(cells, own, a.cells * b.cells).reshape(a.cells, b.cells)

            sums = self._summed(part)
            return a.by_column(b.by_column(np.diag(sums) if a is b else sums.T).T)

        pairs = list(itertools.combinations_with_replacement(self._joints, 2))
        for (a, b), sums in zip(pairs, each(table, pairs), strict=True):
            result[a.columns[:, None], b.columns] = sums
            result[b.columns[:, None], a.columns] = sums.T
        return result

    def _label_cross(self, y: Floats, weights: Floats) -> Floats:
        """The labels' rows of X' diag(w) Y, with zeros for the numbers."""
        result = np.zeros((self.width, y.shape[1]))
        if not self.labels:
            return result

        def part(rows: slice) -> Floats:
            weighted = np.multiply(y[rows].T, weights[rows], order="C", dtype=float)
            sums = np.zeros(result.shape)
            for joint in self._joints:
                codes, by_cell = joint.codes[rows].astype(np.intp), np.zeros((0, joint.cells))
                if len(weighted):
                    own = joint.scaled(weighted, rows)
                    by_cell = np.array([np.bincount(codes, values, joint.cells) for values in own])
                sums[joint.columns] = joint.by_column(by_cell.T)
            return sums

        return sum(each(part, blocks(len(self), _COUNTED_ROWS // 4)), result)

    def _summed(self, part: Callable[[slice], Floats]) -> Floats:
        return functools.reduce(operator.add, map(part, blocks(len(self), _COUNTED_ROWS)))

    @functools.cached_property
    def _joints(self) -> list[_Joint]:
        groups = [[label] for label in self.labels if label.factor is not None]
        plain = [label for label in self.labels if label.factor is None]
        cells = _JOINT_CELLS + 1  # so that the first label starts a group
        for label in sorted(plain, key=lambda label: len(label.columns)):
            cells *= len(label.columns) + 1
            if cells > _JOINT_CELLS:
                groups.append([])
                cells = len(label.columns) + 1
            groups[-1].append(label)
        return [_joint(group) for group in groups]
