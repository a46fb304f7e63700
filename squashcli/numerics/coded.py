"""A design matrix X held as dense numbers and level codes, and never as indicator columns.

A label costs one code a row, however many levels it has. Sums run over fixed blocks of rows, so
the threads change no result.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Rows
from squashcli.numerics.kernel.labels import (
    JointLabel,
    crossing,
    join_labels,
    joint_room,
    recoded,
    sum_of_terms,
)
from squashcli.numerics.kernel.products import Grouping, products
from squashcli.numerics.parallel import block_stack, cross, gram

_FEW_NUMBERS = 32  # with more, BLAS pays for the copy that it needs


@dataclass(frozen=True)
class Levels:
    """Row i has `factor[i]`, or 1, in column `columns[codes[i]]`, and 0 in the other columns.

    The code `len(columns)` is a level without a column, such as the reference.
    """

    codes: Ints  # (rows,)
    columns: Ints  # (levels,)
    factor: Floats | None = None  # (rows,)
    used: int = 0  # if it is known, all codes lie below it

    def take(self, rows: Rows) -> Levels:
        factor = None if self.factor is None else self.factor[rows]
        return Levels(self.codes[rows], self.columns, factor, self.used)


@dataclass(frozen=True)
class _Group:
    """Labels that are summed as one. A label with a factor stands alone."""

    joint: JointLabel
    columns: Ints
    kept: Ints  # of the joint label's margins, those that have a column
    factor: Floats | None

    @classmethod
    def of(cls, joint: JointLabel, labels: Sequence[Levels]) -> _Group:
        members = [labels[member] for member in joint.members]
        has_column = [
            np.arange(n) < len(m.columns) for m, n in zip(members, joint.shape, strict=True)
        ]
        columns = np.concatenate([m.columns[:n] for m, n in zip(members, joint.shape, strict=True)])
        return cls(joint, columns, np.flatnonzero(np.concatenate(has_column)), members[0].factor)

    @property
    def grouping(self) -> Grouping:
        return Grouping(self.joint.codes, self.joint.size, self.factor)

    def by_column(self, by_cell: Floats) -> Floats:
        return self.joint.margins(by_cell)[self.kept]

    def by_cell(self, matrix: Floats) -> Floats:
        effects = np.zeros((sum(self.joint.shape), *matrix.shape[1:]), matrix.dtype)
        effects[self.kept] = matrix[self.columns]
        return self.joint.spread(effects).astype(matrix.dtype, copy=False)

    def scaled(self, values: Floats, rows: slice = slice(None)) -> Floats:
        return values if self.factor is None else values * self.factor[rows]


@dataclass(frozen=True)
class CodedMatrix:
    """X, of `width` columns. Each column belongs to `numbers` or to one label."""

    numbers: Floats  # (rows, d)
    number_columns: Ints  # (d,): their places in X
    labels: tuple[Levels, ...] = ()
    has_intercept: bool = False  # the first number is known to be 1, which saves a column of sums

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
        return CodedMatrix(self.numbers[rows], self.number_columns, labels, self.has_intercept)

    def select(self, columns: Ints) -> CodedMatrix:
        """X[:, columns], for columns that do not repeat. Leading columns are not copied."""
        if np.array_equal(columns, np.arange(self.width)):
            return self
        places = np.full(self.width, -1)
        places[columns] = np.arange(len(columns))
        labels = []
        for label in self.labels:
            kept = np.flatnonzero(places[label.columns] >= 0)
            if len(kept) == len(label.columns):
                labels.append(Levels(label.codes, places[label.columns], label.factor))
            elif len(kept):
                table = np.full(len(label.columns) + 1, len(kept))
                table[kept] = np.arange(len(kept))
                codes = recoded(label.codes, table)
                labels.append(Levels(codes, places[label.columns[kept]], label.factor))
        kept = np.flatnonzero(places[self.number_columns] >= 0)
        is_leading = np.array_equal(kept, np.arange(len(kept)))
        numbers = self.numbers[:, : len(kept)] if is_leading else self.numbers[:, kept]
        has_intercept = self.has_intercept and 0 in kept
        return CodedMatrix(numbers, places[self.number_columns[kept]], tuple(labels), has_intercept)

    def squared(self) -> CodedMatrix:
        """Square each entry."""
        labels = tuple(
            label if label.factor is None else Levels(label.codes, label.columns, label.factor**2)
            for label in self.labels
        )
        return CodedMatrix(self.numbers**2, self.number_columns, labels)

    def dense(self, dtype: str | None = None) -> Floats:
        """(rows, width), for a few rows."""
        x = np.zeros((len(self), self.width + 1), dtype or self.numbers.dtype)
        x[:, self.number_columns] = self.numbers
        starts = np.arange(len(self)) * x.shape[1]
        for label in self.labels:
            places = starts + np.append(label.columns, self.width).take(label.codes)
            x.ravel()[places] = 1 if label.factor is None else label.factor
        return x[:, :-1]

    def times(self, matrix: Floats) -> Floats:
        """X M, for M of (width,) or (width, k), in the numbers' precision."""
        matrix = matrix.astype(self.numbers.dtype, copy=False)
        if matrix.dtype == float and matrix.size == len(matrix):
            return self.linear(matrix.ravel()).reshape(len(self), *matrix.shape[1:])
        slopes, tables = matrix[self.number_columns], [g.by_cell(matrix) for g in self._groups]

        def part(rows: slice) -> Floats:
            product = self.numbers[rows] @ slopes
            for group, table in zip(self._groups, tables, strict=True):
                product += group.scaled(table.take(group.joint.codes[rows], 0).T, rows).T
            return product

        return block_stack(part, len(self))

    def linear(self, vector: Floats, is_squared: bool = False) -> Floats:
        """X v, or the same of the squares of X."""
        first, slopes = int(self.has_intercept), vector[self.number_columns]
        constant, numbers, slopes = slopes[:first].sum(), self.numbers[:, first:], slopes[first:]
        effects = self._groupings, [group.by_cell(vector) for group in self._groups]
        if numbers.strides[0] == numbers.itemsize or is_squared or not len(slopes):
            return sum_of_terms(len(self), constant, [*numbers.T], slopes, *effects, is_squared)
        by_row = self.numbers.dot(vector[self.number_columns])  # columns would have to be copied
        return sum_of_terms(len(self), 0, [by_row], np.ones(1), *effects)

    def cross(self, y: Floats, weights: Floats) -> Floats:
        """X' diag(w) Y, for Y of (rows, k) and any weights: (width, k)."""
        result = self._by_column(products(weights, [*y.T], (), self._groupings)[1], y.shape[1])
        result[self.number_columns] = cross(self.numbers, y, weights)
        return result

    def totals(self, values: Sequence[Floats]) -> Floats:
        """X'v for each of the vectors: (width, len(values))."""
        result = self._by_column(products(values[0], (), values, self._groupings)[1], len(values))
        result[self.number_columns] = np.array([vector.dot(self.numbers) for vector in values]).T
        return result

    def gram(self, weights: Floats) -> Floats:
        """X' diag(w) X, for any weights: (width, width)."""
        return self.sums(weights)[0]

    def sums(self, weights: Floats, values: Sequence[Floats] = ()) -> tuple[Floats, Floats]:
        """Return the `gram` and the `totals`, from one pass over the rows."""
        numbers, count, groups = self.numbers, self.numbers.shape[1], self._groups
        factors = [group.factor for group in groups if group.factor is not None]
        # A level's own weight is its sum of ones, for which None stands.
        ones = 0 if self.has_intercept else count + len(factors)
        weighted: list[Floats | None] = [*numbers.T, *factors]
        weighted[ones : ones + 1] = [None]
        paired = count if count <= _FEW_NUMBERS else 0
        by_number, by_cell = products(weights, weighted, values, self._groupings, paired)
        mixed = self._by_column(by_cell, len(weighted) + len(values))
        if paired:
            mixed[self.number_columns] = by_number
        else:
            is_signed = weights.min(initial=0) < 0
            square = cross(numbers, numbers, weights) if is_signed else gram(numbers, weights)
            mixed[self.number_columns, :count] = square
            for place, vector in enumerate(values, len(weighted)):
                mixed[self.number_columns, place] = vector.dot(numbers)
        result = np.zeros((self.width,) * 2)
        result[self.number_columns] = mixed[:, :count].T
        result[:, self.number_columns] = mixed[:, :count]
        own = [ones] * (len(groups) - len(factors))
        for a, cells, at in zip(
            groups, by_cell, [*own, *range(count, len(weighted))], strict=False
        ):
            within = a.joint.within(cells[:, at])
            result[a.columns[:, None], a.columns] = within[np.ix_(a.kept, a.kept)]
        for place, b in enumerate(groups):
            scaled = b.scaled(weights)
            for a in groups[:place]:
                shape = a.joint.size, b.joint.size
                cells = crossing(a.scaled(scaled), a.joint.codes, b.joint.codes, shape)
                table = a.by_column(b.by_column(cells.T).T)
                result[a.columns[:, None], b.columns] = table
                result[b.columns[:, None], a.columns] = table.T
        return result, mixed[:, len(weighted) :]

    def _by_column(self, by_cell: list[Floats], count: int) -> Floats:
        """Spread the first so many sums over X's columns. The numbers get zeros."""
        result = np.zeros((self.width, count))
        for group, cells in zip(self._groups, by_cell, strict=True):
            result[group.columns] = group.by_column(cells[:, :count])
        return result

    @functools.cached_property
    def _groups(self) -> list[_Group]:
        codes = [label.codes for label in self.labels]
        sizes = [label.used or len(label.columns) + 1 for label in self.labels]
        plain = [at for at, label in enumerate(self.labels) if label.factor is None]
        alone = ([at] for at in range(len(codes)) if at not in plain)
        room = joint_room(len(self))
        joints = (joint for at in (plain, *alone) for joint in join_labels(codes, sizes, at, room))
        return [_Group.of(joint, self.labels) for joint in joints]

    @property
    def _groupings(self) -> list[Grouping]:
        return [group.grouping for group in self._groups]
