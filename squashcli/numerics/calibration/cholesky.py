"""A blocked Cholesky factor in single precision, on all cores.

LAPACK's rounds differently for each count of threads, so scipy's would have to run on one core.
There it is a tenth quicker than this (0.57 s against 0.63 for 5,000 rows), and it gains nothing
from more.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.parallel import blocks, each

_PANEL, _LEAF = 192, 24
_ROWS = 768  # of a panel, for one thread


def lower_inverse(lower: Floats) -> Floats:
    """By halves. numpy's own inverse knows of no triangle, and scipy's is slow to import."""
    if len(lower) <= _LEAF:
        return np.linalg.inv(lower)
    top, rest = slice(0, len(lower) // 2), slice(len(lower) // 2, None)
    inverse = np.zeros_like(lower)
    inverse[top, top], inverse[rest, rest] = (lower_inverse(lower[p, p]) for p in (top, rest))
    inverse[rest, top] = -inverse[rest, rest] @ lower[rest, top] @ inverse[top, top]
    return inverse


@dataclass(frozen=True)
class Cholesky:
    """L, with L L' the matrix. Its diagonal blocks are held inverted."""

    lower: Floats
    inverses: list[Floats]

    @classmethod
    def of(cls, kernel: Floats, scale: Floats, diagonal: Floats, scratch: Floats) -> Cholesky:
        """Factor S K S + diag(diagonal) into `scratch`. Raises LinAlgError if it is indefinite."""
        n, lower, scale = len(scale), scratch, scale.astype(kernel.dtype)
        inverses: list[Floats] = []

        def remainder(rows: slice, panel: slice) -> Floats:
            done = slice(0, panel.start)
            own = kernel[rows, panel] * scale[rows, None] * scale[panel]
            return own - lower[rows, done] @ lower[panel, done].T

        def fill(place: tuple[slice, slice]) -> None:
            lower[place] = remainder(*place) @ inverses[-1].T

        for panel in blocks(n, _PANEL):
            corner = np.linalg.cholesky(remainder(panel, panel) + np.diag(diagonal[panel]))
            inverses.append(lower_inverse(corner).astype(kernel.dtype))
            below = range(panel.stop, n, _ROWS)
            list(each(fill, [(slice(start, start + _ROWS), panel) for start in below]))
        return cls(lower, inverses)

    def forward(self, values: Floats, first: int = 0) -> Floats:
        """L^-1 values, for values that are zero above the panel `first`."""
        result = values.astype(self.lower.dtype)
        panels = blocks(len(result), _PANEL)
        for panel, inverse in zip(panels[first:], self.inverses[first:], strict=True):
            done = slice(first * _PANEL, panel.start)
            result[panel] = inverse @ (result[panel] - self.lower[panel, done] @ result[done])
        return result.astype(float)

    def backward(self, values: Floats) -> Floats:
        """L'^-1 values."""
        result = values.astype(self.lower.dtype)
        panels = blocks(len(result), _PANEL)
        for panel, inverse in zip(panels[::-1], self.inverses[::-1], strict=True):
            done = slice(panel.stop, None)
            result[panel] = inverse.T @ (result[panel] - self.lower[done, panel].T @ result[done])
        return result.astype(float)

    def inverse_diagonal(self) -> Floats:
        n = len(self.lower)

        def part(first: int) -> Floats:
            units = np.eye(n, len(self.inverses[first]), -first * _PANEL, self.lower.dtype)
            return (self.forward(units, first) ** 2).sum(0)

        return np.concatenate(list(each(part, range(len(self.inverses)))))
