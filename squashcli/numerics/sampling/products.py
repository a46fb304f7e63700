"""Very many functions of rows, held as products so that they are never written out.

A block (A, B) stands for every column of A times every column of B, and its weighted sums are the
matrix A'W B. With a metric G on A's columns, two rows' inner product over those functions is
(A_i G A_j')(B_i . B_j), at the cost of the two widths' sum, not their product.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from squashcli.numerics.arrays import Floats, Rows
from squashcli.numerics.indicators import Indicators
from squashcli.numerics.parallel import block_stack, block_sum, blocks, each

ProductSums = list[Floats]  # a matrix A'W B for each product
_TILE_ROWS = 512  # of a matrix of inner products, which then stay in the cache


@dataclass(frozen=True)
class Metric:
    """G for an A of indicators: one dense block, or a block for each of a row's ones."""

    blocks: tuple[Floats, ...]  # on the diagonal, float32; a vector is a diagonal block
    lengths: Floats  # (a,): A_i . lengths is about A_i G A_i'

    def times(self, sums: Floats) -> Floats:
        result, start = np.empty(sums.shape, "f4"), 0
        for block in self.blocks:
            span = slice(start, start := start + len(block))
            result[span] = block @ sums[span] if block.ndim == 2 else block[:, None] * sums[span]
        return result

    def applied(self, left: Indicators) -> Floats:
        """Return G A'."""
        if len(self.blocks) == 1 and self.blocks[0].ndim == 2:
            return np.ascontiguousarray((left @ self.blocks[0]).T)
        result, start = np.zeros((left.width, len(left)), "f4"), 0
        for block, codes in zip(self.blocks, left.codes.T, strict=True):
            if block.ndim == 2:
                result[start : start + len(block)] = block.take(codes - start, 1)
            else:
                result[codes, np.arange(len(left))] = block[codes - start]
            start += len(block)
        return result


@dataclass(frozen=True)
class Product:
    left: Any  # A: (rows, a), dense float32; or `Indicators`, which need a metric
    right: Floats  # B: (rows, b), float32
    metric: Metric | None = None

    def take(self, rows: Rows) -> Product:
        return Product(self.left[rows], self.right[rows], self.metric)

    def totals(self, weights: Floats) -> Floats:
        def part(rows: slice) -> Floats:
            left, right = self.left[rows], self.right[rows]
            if self.metric:
                return left.cross(right, weights[rows])
            return (left * weights[rows, None].astype("f4")).T @ right

        return block_sum(part, len(weights))

    def dual(self, sums: Floats) -> Floats:
        """Return G sums, as float32."""
        sums = sums.astype("f4", copy=False)
        return self.metric.times(sums) if self.metric else sums

    def squared_lengths(self) -> Floats:
        if self.metric is None:
            return _squares(self.left) * _squares(self.right)
        return (self.left @ self.metric.lengths[:, None])[:, 0] * _squares(self.right)


def plain(values: Floats) -> Product:
    return Product(values.astype("f4", copy=False), np.ones((len(values), 1), "f4"))


@dataclass(frozen=True)
class ProductSet:
    """Several products on the same rows."""

    parts: list[Product]
    targets: ProductSums = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.parts[0].right)

    def take(self, rows: Rows) -> ProductSet:
        return ProductSet([part.take(rows) for part in self.parts], self.targets)

    def aimed_at(self, targets: ProductSums) -> ProductSet:
        return ProductSet(self.parts, targets)

    def totals(self, weights: Floats) -> ProductSums:
        return [part.totals(weights) for part in self.parts]

    def errors(self, weights: Floats) -> ProductSums:
        pairs = zip(self.totals(weights), self.targets, strict=True)
        return [total - target for total, target in pairs]

    def project(self, sums: ProductSums) -> Floats:
        """Return each row's inner product with a vector of sums."""
        duals = [part.dual(total) for part, total in zip(self.parts, sums, strict=True)]

        def block(rows: slice) -> Floats:
            result = np.zeros(rows.stop - rows.start)
            for part, dual in zip(self.parts, duals, strict=True):
                result += np.einsum("ij,ij->i", part.left[rows] @ dual, part.right[rows])
            return result

        return block_stack(block, len(self), _TILE_ROWS)

    def squared_lengths(self) -> Floats:
        return sum((part.squared_lengths() for part in self.parts), np.zeros(len(self)))

    def inner(self, other: ProductSet) -> Floats:
        """Return the inner products of these rows with a few others, as float32."""
        lefts = [p.metric.applied(p.left) if p.metric else p.left.T for p in other.parts]
        total = np.zeros((len(self), len(other)), "f4")

        def fill(rows: slice) -> None:
            for mine, theirs, left in zip(self.parts, other.parts, lefts, strict=True):
                product = mine.left[rows] @ left
                product *= np.dot(mine.right[rows], theirs.right.T)
                total[rows] += product

        list(each(fill, blocks(len(self), _TILE_ROWS)))
        return total


def added(first: ProductSums, second: ProductSums) -> ProductSums:
    return [a + b for a, b in zip(first, second, strict=True)]


def stacked(pieces: Iterator[ProductSet], rows: int) -> ProductSet:
    """Put the same functions of several sets of rows one below another, as they come."""
    first, start = next(pieces), 0
    whole = first.take(np.zeros(rows, np.intp))
    for piece in itertools.chain([first], pieces):
        at = slice(start, start := start + len(piece))
        for to, part in zip(whole.parts, piece.parts, strict=True):
            to.right[at] = part.right
            if part.metric:
                to.left.codes[at] = part.left.codes
            else:
                to.left[at] = part.left
    return whole


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->i", values, values).astype(float)
