"""Very many functions of rows, held as products so that they are never written out.

A block (A, B) stands for every column of A times every column of B, and its weighted sums are the
matrix A'W B. With a metric G on A's columns, two rows' inner product over those functions is
(A_i G A_j')(B_i . B_j), at the cost of the two widths' sum, not their product.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from squashcli.numerics.arrays import Floats, Rows
from squashcli.numerics.parallel import block_stack, block_sum, blocks, each

_KERNEL_COLUMNS = 256  # at a time, which then stay in the cache


@dataclass(frozen=True)
class Metric:
    """For a sparse A of zeros and ones."""

    matrix: Floats  # G: (a, a), float32
    lengths: Floats  # (a,): A_i . lengths is about A_i G A_i'
    # Where G is zero but for these blocks on its diagonal, and a row has a single 1 in each.
    spans: tuple[slice, ...] = ()

    def applied(self, left: sparse.csr_array) -> Floats:
        """G A'."""
        if not self.spans:
            return np.ascontiguousarray((left @ self.matrix).T)
        places = left.indices.reshape(-1, len(self.spans)).T
        pairs = zip(self.spans, places, strict=True)
        return np.vstack([self.matrix[span].take(own, 1) for span, own in pairs])


@dataclass(frozen=True)
class Product:
    left: Any  # A: (rows, a), float32; dense, or sparse by rows if there is a metric
    right: Floats  # B: (rows, b), float32
    metric: Metric | None = None

    def take(self, rows: Rows) -> Product:
        return Product(self.left[rows], self.right[rows], self.metric)

    def totals(self, weights: Floats) -> Floats:
        def part(rows: slice) -> Floats:
            own = self if rows == slice(0, len(weights)) else self.take(rows)
            return (own.left.T @ (own.right * weights[rows, None].astype("f4"))).astype(float)

        return block_sum(part, len(weights))

    def dual(self, sums: Floats) -> Floats:
        """G sums, as float32."""
        sums = sums.astype("f4")
        if self.metric is None:
            return sums
        matrix = self.metric.matrix
        return np.vstack(
            [matrix[own, own] @ sums[own] for own in self.metric.spans or [slice(None)]]
        )

    def squared_lengths(self) -> Floats:
        left = _squares(self.left) if self.metric is None else self.left @ self.metric.lengths
        return left * _squares(self.right)

    def inner(self, other: Product) -> Floats:
        """(rows, other's rows). It is quickest where the other has few."""
        if self.metric is None:
            result = self.left @ other.left.T
        else:
            result = self.left @ self.metric.applied(other.left)
        result *= self.right @ other.right.T
        return result


def plain(values: Floats) -> Product:
    return Product(values.astype("f4", copy=False), np.ones((len(values), 1), "f4"))


@dataclass(frozen=True)
class Products:
    parts: list[Product]
    targets: list[Floats] = field(default_factory=list)  # (a, b) for each part, once known

    def __len__(self) -> int:
        return len(self.parts[0].right)

    def take(self, rows: Rows) -> Products:
        return Products([part.take(rows) for part in self.parts], self.targets)

    def aimed_at(self, targets: list[Floats]) -> Products:
        return Products(self.parts, targets)

    def totals(self, weights: Floats) -> list[Floats]:
        return [part.totals(weights) for part in self.parts]

    def errors(self, weights: Floats) -> list[Floats]:
        pairs = zip(self.totals(weights), self.targets, strict=True)
        return [total - target for total, target in pairs]

    def dot(self, first: list[Floats], second: list[Floats]) -> float:
        """The inner product of two vectors of sums."""
        triples = zip(self.parts, first, second, strict=True)
        return float(sum((a * part.dual(b)).sum() for part, a, b in triples))

    def project(self, sums: list[Floats]) -> Floats:
        """(rows,): each row's inner product with a vector of sums."""
        duals = [part.dual(own) for part, own in zip(self.parts, sums, strict=True)]

        def block(rows: slice) -> Floats:
            result = np.zeros(rows.stop - rows.start)
            for part, dual in zip(self.parts, duals, strict=True):
                result += np.einsum("ij,ij->i", part.left[rows] @ dual, part.right[rows])
            return result

        return block_stack(block, len(self))

    def squared_lengths(self) -> Floats:
        return sum((part.squared_lengths() for part in self.parts), np.zeros(len(self)))

    def inner(self, other: Products) -> Floats:
        """(rows, other's rows), float32."""
        total = np.zeros((len(self), len(other)), "f4")
        for mine, theirs in zip(self.parts, other.parts, strict=True):
            total += mine.inner(theirs)
        return total

    def kernel(self) -> Floats:
        """(rows, rows), float32: the rows' inner products."""
        kernel = np.empty((len(self), len(self)), "f4")

        def fill(rows: slice) -> None:
            above = slice(0, rows.stop)
            part = self.take(above).inner(self.take(rows))
            kernel[above, rows], kernel[rows, above] = part, part.T

        list(each(fill, blocks(len(self), _KERNEL_COLUMNS)))
        return kernel


def stacked(pieces: list[Products]) -> Products:
    """The same functions of several sets of rows, one set below another."""
    parts = []
    for alike in zip(*(piece.parts for piece in pieces), strict=True):
        left, metric = [part.left for part in alike], alike[0].metric
        stack = np.vstack if metric is None else functools.partial(sparse.vstack, format="csr")
        parts.append(Product(stack(left), np.vstack([part.right for part in alike]), metric))
    return Products(parts, pieces[0].targets)


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->i", values, values).astype(float)
