"""Very many functions of rows, held as products so that they are never written out.

A block (A, B) stands for every column of A times every column of B. Two rows' inner product over
those functions is then (A_i . A_j)(B_i . B_j), at the cost of the two widths' sum, not product.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Rows
from squashcli.numerics.parallel import block_stack, blocks, cross, each


@dataclass(frozen=True)
class Product:
    left: Floats  # (rows, a), float32
    right: Floats  # (rows, b), float32
    target: Floats  # (a, b)


def plain(values: Floats, target: Floats) -> Product:
    return Product(
        values.astype("f4", copy=False), np.ones((len(values), 1), "f4"), target[:, None]
    )


@dataclass(frozen=True)
class Products:
    parts: list[Product]
    size: int

    def take(self, rows: Rows) -> Products:
        parts = [Product(p.left[rows], p.right[rows], p.target) for p in self.parts]
        return Products(
            parts, len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows)
        )

    def totals(self, weights: Floats) -> list[Floats]:
        return [cross(part.left, part.right, weights) for part in self.parts]

    def gaps(self, weights: Floats) -> list[Floats]:
        return [total - p.target for total, p in zip(self.totals(weights), self.parts, strict=True)]

    def pull(self, directions: list[Floats]) -> Floats:
        """Each row's inner product with a vector given block by block."""
        pull = np.zeros(self.size)
        for part, direction in zip(self.parts, directions, strict=True):
            pull += np.einsum("ij,ij->i", part.left @ direction.astype("f4"), part.right)
        return pull

    def norms(self) -> Floats:
        """Each row's squared length."""

        def part(rows: slice) -> Floats:
            own = self.take(rows)
            squares = [_squares(p.left) * _squares(p.right) for p in own.parts]
            return sum(squares, np.zeros(own.size))

        return block_stack(part, self.size)

    def inner(self, other: Products) -> Floats:
        """(rows, other's rows), float32."""
        total = np.zeros((self.size, other.size), "f4")
        for mine, theirs in zip(self.parts, other.parts, strict=True):
            term = mine.left @ theirs.left.T
            if mine.right.shape[1] == 1:
                term *= mine.right
                term *= theirs.right.T
            else:
                term *= mine.right @ theirs.right.T
            total += term
        return total

    def kernel(self, targets: list[Floats]) -> Floats:
        """Inner products of the rows less these targets, as float32."""
        shift = (self.pull(targets) - sum((t**2).sum() for t in targets) / 2).astype("f4")
        kernel = np.empty((self.size, self.size), "f4")

        def fill(rows: slice) -> None:
            left = slice(0, rows.stop)
            part = self.take(rows).inner(self.take(left)) - shift[rows, None] - shift[left]
            kernel[rows, left], kernel[left, rows] = part, part.T

        list(each(fill, blocks(self.size, 256)))
        return kernel


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->i", values, values).astype(float)
