"""A matrix X' diag(h) X, in which one label may have very many levels.

With that label's columns last, it is [[A, B'], [B, D]], where D is diagonal and B is sparse. The
levels are eliminated first, which leaves the Schur complement S = A - B' D^-1 B. So the work grows
with the levels, and not with their cube.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.covariance import Covariance
from squashcli.numerics.parallel import blocks

_FLOOR = 1e-13  # added at unit diagonal: a direction without curvature gives no error
_BLOCK_CELLS = 2_000_000
_DENSE_SHARE = 0.03  # with more of its entries filled, a matrix multiplies quicker as a dense one
_PANEL = 128  # columns that Cholesky's method takes at a time


@dataclass(frozen=True)
class LongPart:
    columns: Ints  # rising
    diagonal: Floats  # D
    cross: Any  # B, in scipy's compressed rows


@dataclass(frozen=True)
class Gram:
    dense: Floats  # A
    long: LongPart | None = None

    @property
    def width(self) -> int:
        return len(self.dense) + (len(self.long.columns) if self.long else 0)

    @functools.cached_property
    def dense_columns(self) -> Ints:
        return np.delete(np.arange(self.width), self.long.columns if self.long else [])

    def __add__(self, other: Gram) -> Gram:
        long = None
        if (a := self.long) and (b := other.long):
            long = LongPart(a.columns, a.diagonal + b.diagonal, a.cross + b.cross)
        return Gram(self.dense + other.dense, long)

    def __mul__(self, factor: float) -> Gram:
        a = self.long
        long = LongPart(a.columns, a.diagonal * factor, a.cross * factor) if a else None
        return Gram(self.dense * factor, long)

    def __matmul__(self, vector: Floats) -> Floats:
        result, at = np.empty(self.width), self.dense_columns
        result[at] = self.dense @ vector[at]
        if long := self.long:
            result[at] += vector[long.columns] @ long.cross
            result[long.columns] = long.cross @ vector[at] + long.diagonal * vector[long.columns]
        return result

    def diagonal(self) -> Floats:
        result = np.empty(self.width)
        result[self.dense_columns] = self.dense.diagonal()
        if self.long:
            result[self.long.columns] = self.long.diagonal
        return result

    def plus_diagonal(self, values: Floats) -> Gram:
        a = self.long
        long = LongPart(a.columns, a.diagonal + values[a.columns], a.cross) if a else None
        return Gram(self.dense + np.diag(values[self.dense_columns]), long)

    def mapped(self, change: ColumnMap) -> Gram:
        """Return the Gram matrix of the new columns."""
        if not (long := self.long):
            return Gram(change.of_sums(change.of_sums(self.dense).T))
        matrix = change.sparse(self.width)
        narrow = matrix[np.delete(np.arange(matrix.shape[0]), change.long)][:, self.dense_columns]
        levels = matrix[change.long][:, long.columns]
        part = LongPart(change.long, levels @ long.diagonal, levels @ long.cross @ narrow.T)
        return Gram(narrow @ (narrow @ self.dense).T, part)

    def inverse(self, loading: Floats | float = 0.0, is_free: Mask | None = None) -> Inverse:
        """Invert the free columns' part, with the loading added to its diagonal."""
        is_free = np.ones(self.width, bool) if is_free is None else is_free
        return Inverse(self, loading + np.zeros(self.width), is_free)

    def independent(self, order: Sequence[int] | Ints, least: Floats) -> Mask:
        """The columns, of those in `order`, that the earlier ones do not explain.

        A column is kept if more than its `least` of its sum of squares is left. The levels of a
        long label count as the earliest.
        """
        is_kept = np.zeros(self.width, bool)
        is_kept[order] = True
        is_kept &= self.diagonal() > least
        order = np.asarray(order, np.intp)
        order = order[is_kept[order] & np.isin(order, self.dense_columns)]
        inverse = self.inverse(0.0, is_kept)
        at = np.searchsorted(inverse.columns, order)
        is_kept[order] = _pivots(inverse.complement[np.ix_(at, at)], least[order])
        return is_kept


def _pivots(matrix: Floats, least: Floats) -> Mask:
    """Cholesky's method, which passes over each column whose pivot is too small."""
    factor, is_kept = np.zeros(matrix.shape), np.zeros(len(matrix), bool)
    for panel in blocks(len(matrix), _PANEL):
        first = panel.start
        rests = matrix[panel, first:] - factor[:first, panel].T @ factor[:first, first:]
        for column, rest in enumerate(rests, first):
            rest -= factor[first:column, column] @ factor[first:column, first:]
            if (pivot := rest[column - first]) > least[column]:
                factor[column, first:], is_kept[column] = rest / np.sqrt(pivot), True
    return is_kept


@dataclass(frozen=True)
class ColumnMap:
    """New columns from old ones: each is a copy, plus `shifts` times another old column."""

    sources: Ints  # -1 for a column of zeros
    others: Ints
    shifts: Floats
    long: Ints  # the new columns of the long label

    def of_sums(self, sums: Floats) -> Floats:
        """X'v for the new X, from that for the old one."""
        shape = (-1, *[1] * (sums.ndim - 1))
        result = sums[self.sources] * (self.sources >= 0).reshape(shape)
        at = np.flatnonzero(self.shifts)
        result[at] += sums[self.others[at]] * self.shifts[at].reshape(shape)
        return result

    def of_coefficients(self, beta: Floats) -> Floats:
        """Keep the linear predictor the same. The `others` must be among the new columns."""
        result, at = beta[self.sources] * (self.sources >= 0), np.flatnonzero(self.shifts)
        for column in at:
            result[self.sources == self.others[column]] -= self.shifts[column] * result[column]
        return result

    def repeated(self, classes: int, old_width: int) -> ColumnMap:
        """Repeat the map for each class's coefficients."""
        if classes == 1:
            return self
        starts = np.arange(classes)[:, None] * old_width
        sources = np.where(self.sources < 0, -1, starts + self.sources).ravel()
        others = (starts + self.others).ravel()
        return ColumnMap(sources, others, np.tile(self.shifts, classes), self.long)

    def sparse(self, width: int) -> Any:
        from scipy.sparse import csr_array

        count = len(self.sources)
        entries = np.r_[self.sources >= 0, self.shifts]
        places = np.tile(np.arange(count), 2), np.maximum(np.r_[self.sources, self.others], 0)
        matrix = csr_array((entries, places), (count, width))
        matrix.eliminate_zeros()
        return matrix


class Inverse:
    """The inverse of a Gram matrix on its free columns, and zero on the others."""

    def __init__(self, gram: Gram, loading: Floats, is_free: Mask) -> None:
        at = np.flatnonzero(is_free[gram.dense_columns])
        self.width, self.columns, self._at = gram.width, gram.dense_columns[at], at
        self._dense_columns, self._long = gram.dense_columns, gram.long
        self.complement = gram.dense[np.ix_(at, at)]  # S
        self.complement[np.diag_indices(len(at))] += loading[self.columns]
        self._scale = np.sqrt(np.maximum(np.abs(self.complement.diagonal()), 1e-100))
        if long := gram.long:
            diagonal = long.diagonal + loading[long.columns]
            self._shares = is_free[long.columns] / np.maximum(diagonal, 1e-100)  # D^-1
            cross = long.cross[:, at]
            self._means = cross.multiply(self._shares[:, None]).tocsr()  # G = D^-1 B
            self.complement -= _inner(self._means, cross)

    def _floored(self) -> Floats:
        scaled = self.complement / self._scale / self._scale[:, None]
        scaled[np.diag_indices(len(scaled))] += _FLOOR
        return scaled

    @functools.cached_property
    def _matrix(self) -> Floats:
        """S^-1"""
        return np.linalg.inv(self._floored()) / self._scale / self._scale[:, None]

    def solve(self, sums: Floats) -> Floats:
        """The inverse times a vector, or times each column of a matrix."""
        given, result = sums.reshape(self.width, -1), np.zeros(sums.shape).reshape(self.width, -1)
        rest, scale = given[self.columns], self._scale[:, None]
        if long := self._long:
            rest = rest - self._means.T @ given[long.columns]
        result[self.columns] = moves = np.linalg.solve(self._floored(), rest / scale) / scale
        if long:
            result[long.columns] = given[long.columns] * self._shares[:, None] - self._means @ moves
        return result.reshape(sums.shape)

    def covariance(self) -> Covariance:
        """The inverse itself."""
        return self._covariance(self._matrix, self._shares if self._long else 0.0)

    def sandwich(self, meat: Gram) -> Covariance:
        """H^-1 M H^-1."""
        middle, levels = meat.dense[np.ix_(self._at, self._at)], np.zeros(0)
        if long := meat.long:
            cross = long.cross[:, self._at]
            rest = (cross - self._means.multiply(long.diagonal[:, None])).tocsr()
            middle = middle - _inner(self._means, rest) - _inner(cross, self._means)
            both = _diagonal(self._means, self._matrix, rest)
            levels = self._shares * (self._shares * long.diagonal - 2 * both)
        return self._covariance(self._matrix @ middle @ self._matrix, levels)

    def spread(self, scores: Floats) -> Covariance:
        """The sum of m m' over the moves m = H^-1 s, for the columns s of `scores`."""
        moves = self.solve(scores)
        dense = moves[self._dense_columns]
        return Covariance((moves**2).sum(1), self._dense_columns, dense @ dense.T)

    def sparse_spread(self, parts: Iterator[Any]) -> Covariance:
        """Return the `spread` of very many scores, which come as the rows of sparse matrices."""
        middle = np.zeros(self.complement.shape)
        squares, both = np.zeros((2, len(self._long.columns) if self._long else 0))
        for scores in parts:
            rest = scores[:, self.columns]
            if long := self._long:
                levels = scores[:, long.columns]
                rest = rest - levels @ self._means
                squares += levels.multiply(levels).sum(0)
                both += _diagonal(self._means, self._matrix, (levels.T @ rest).tocsr())
            middle += _inner(rest, rest)
        levels = self._shares * (self._shares * squares - 2 * both) if self._long else 0.0
        return self._covariance(self._matrix @ middle @ self._matrix, levels)

    def _covariance(self, matrix: Floats, levels: Floats | float) -> Covariance:
        """A level's variance is its part in `levels`, plus that of G times the dense part."""
        variances, whole = np.zeros(self.width), np.zeros((len(self._dense_columns),) * 2)
        variances[self.columns], whole[np.ix_(self._at, self._at)] = matrix.diagonal(), matrix
        if long := self._long:
            variances[long.columns] = levels + _diagonal(self._means, matrix, self._means)
        return Covariance(variances, self._dense_columns, whole)


@dataclass(frozen=True)
class ClassGrams:
    """A multinomial's Hessian without the curvature between classes, which is quicker to use."""

    blocks: Floats  # (k, p, p)

    def __add__(self, other: ClassGrams) -> ClassGrams:
        return ClassGrams(self.blocks + other.blocks)

    def inverse(self, loading: Floats | float = 0.0, is_free: Mask | None = None) -> ClassGrams:
        k, p, _ = self.blocks.shape
        added = (loading + np.zeros(k * p)).reshape(k, p) + 1e-100
        added += _FLOOR * np.einsum("cjj->cj", self.blocks)
        return ClassGrams(np.linalg.inv(self.blocks + added[:, :, None] * np.eye(p)))

    def solve(self, sums: Floats) -> Floats:
        """Multiply the sums by this, which is an inverse."""
        return (self.blocks @ sums.reshape(*self.blocks.shape[:2], -1)).reshape(sums.shape)


def _row_blocks(*matrices: Any) -> Iterator[Sequence[Any]]:
    rows, columns = matrices[0].shape
    is_dense = matrices[0].nnz > _DENSE_SHARE * rows * columns
    for part in blocks(rows, _BLOCK_CELLS // max(columns, 1)):
        yield [matrix[part].toarray() if is_dense else matrix[part] for matrix in matrices]


def _inner(left: Any, right: Any) -> Floats:
    """L'R, for sparse matrices."""
    if left.nnz <= _DENSE_SHARE * left.shape[0] * left.shape[1]:
        return (left.T @ right).toarray()
    return sum((a.T @ b for a, b in _row_blocks(left, right)), np.zeros(()))


def _diagonal(left: Any, middle: Floats, right: Any) -> Floats:
    """The diagonal of L M R', for sparse L and R."""
    return np.concatenate([(b * (a @ middle)).sum(1) for a, b in _row_blocks(left, right)])
