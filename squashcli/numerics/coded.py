"""A design matrix X held as dense numbers and level codes, and never as indicator columns.

A label costs one code a row, however many levels it has. Sums run over fixed blocks of rows, so
the threads change no result.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Rows
from squashcli.numerics.kernel.labels import (
    JointLabel,
    add_effects,
    crossing,
    join_labels,
    joint_room,
    level_sums,
    recoded,
)
from squashcli.numerics.parallel import block_stack, block_sum, cross, gram

_FEW_NUMBERS = 16  # with more, a symmetric product pays for the roots of the weights
_RUN = 16_384  # rows of so few numbers that stay in the cache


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
class _Group:
    """Labels that are summed as one. A label with a factor stands alone."""

    joint: JointLabel
    columns: Ints
    kept: Ints  # of the joint label's margins, those that have a column
    factor: Floats | None

    @classmethod
    def of(cls, joint: JointLabel, labels: Sequence[Levels]) -> _Group:
        members = [labels[member] for member in joint.members]
        kept = np.delete(np.arange(sum(joint.shape)), np.cumsum(joint.shape) - 1)
        return cls(joint, np.concatenate([m.columns for m in members]), kept, members[0].factor)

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
        return CodedMatrix(numbers, places[self.number_columns[kept]], tuple(labels))

    def squared(self) -> CodedMatrix:
        """Square each entry."""
        labels = tuple(
            label if label.factor is None else Levels(label.codes, label.columns, label.factor**2)
            for label in self.labels
        )
        result = CodedMatrix(self.numbers**2, self.number_columns, labels)
        vars(result)["_joints"] = self._joints  # the codes are the same
        return result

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
        slopes, tables = matrix[self.number_columns], [g.by_cell(matrix) for g in self._groups]
        if matrix.dtype == float and matrix.size == len(matrix):
            eta = np.dot(self.numbers, slopes.ravel())
            for group, table in zip(self._groups, tables, strict=True):
                if group.factor is None:
                    add_effects(eta, group.joint.codes, table.ravel())
                else:
                    eta += table.take(group.joint.codes) * group.factor
            return eta.reshape(len(eta), *matrix.shape[1:])

        def part(rows: slice) -> Floats:
            product = self.numbers[rows] @ slopes
            for group, table in zip(self._groups, tables, strict=True):
                product += group.scaled(table.take(group.joint.codes[rows], 0).T, rows).T
            return product

        return block_stack(part, len(self))

    def cross(self, y: Floats, weights: Floats) -> Floats:
        """X' diag(w) Y, for Y of (rows, k) and any weights: (width, k)."""
        result = self._by_column(self._cell_sums(weights, [*y.T], ()), y.shape[1])
        result[self.number_columns] = cross(self.numbers, y, weights)
        return result

    def totals(self, values: Sequence[Floats]) -> Floats:
        """X'v for each of the vectors: (width, len(values))."""
        result = self._by_column(self._cell_sums(values[0], (), values), len(values))
        result[self.number_columns] = np.array([vector @ self.numbers for vector in values]).T
        return result

    def gram(self, weights: Floats) -> Floats:
        """X' diag(w) X, for any weights: (width, width)."""
        return self.sums(weights)[0]

    def sums(self, weights: Floats, values: Sequence[Floats] = ()) -> tuple[Floats, Floats]:
        """Return the `gram` and the `totals`, from one pass over the codes."""
        numbers, count = self.numbers, self.numbers.shape[1]
        by_cell = self._cell_sums(weights, [*numbers.T], [*values, weights])
        mixed, result = self._by_column(by_cell, count + len(values)), np.zeros((self.width,) * 2)
        if count > _FEW_NUMBERS and weights.min(initial=0) >= 0:
            mixed[self.number_columns, :count] = gram(numbers, weights)
        else:
            mixed[self.number_columns, :count] = block_sum(
                lambda rows: (numbers[rows].T * weights[rows]) @ numbers[rows], len(self), _RUN
            )
        for place, vector in enumerate(values, count):
            mixed[self.number_columns, place] = vector @ numbers
        result[self.number_columns] = mixed[:, :count].T
        result[:, self.number_columns] = mixed[:, :count]
        for a, cells in zip(self._groups, by_cell, strict=True):
            totals = cells[:, -1]
            if a.factor is not None:
                totals = np.bincount(a.joint.codes, weights * a.factor**2, a.joint.size)
            result[a.columns[:, None], a.columns] = a.joint.within(totals)[np.ix_(a.kept, a.kept)]
        for a, b in itertools.combinations(self._groups, 2):
            scaled, shape = b.scaled(a.scaled(weights)), (a.joint.size, b.joint.size)
            cells = crossing(scaled, a.joint.codes, b.joint.codes, shape)
            table = a.by_column(b.by_column(cells.T).T)
            result[a.columns[:, None], b.columns] = table
            result[b.columns[:, None], a.columns] = table.T
        return result, mixed[:, count:]

    def _cell_sums(
        self, weights: Floats, weighted: Sequence[Floats], others: Sequence[Floats]
    ) -> list[Floats]:
        """For each group, sum the columns by its levels, the first ones with weights."""
        plain = [group.joint for group in self._groups if group.factor is None]
        sums = level_sums(weights, weighted, others, plain)
        for group in self._groups[len(plain) :]:
            scaled = [group.scaled(vector) for vector in others]
            sums += level_sums(group.scaled(weights), weighted, scaled, [group.joint])
        return sums

    def _by_column(self, by_cell: list[Floats], count: int) -> Floats:
        """Spread the first so many sums over X's columns. The numbers get zeros."""
        result = np.zeros((self.width, count))
        for group, cells in zip(self._groups, by_cell, strict=True):
            result[group.columns] = group.by_column(cells[:, :count])
        return result

    @functools.cached_property
    def _joints(self) -> list[JointLabel]:
        codes = [label.codes for label in self.labels]
        sizes = [len(label.columns) + 1 for label in self.labels]
        plain = [at for at, label in enumerate(self.labels) if label.factor is None]
        alone = ([at] for at in range(len(codes)) if at not in plain)
        room = joint_room(len(self))
        return [joint for at in (plain, *alone) for joint in join_labels(codes, sizes, at, room)]

    @functools.cached_property
    def _groups(self) -> list[_Group]:
        return [_Group.of(joint, self.labels) for joint in self._joints]
