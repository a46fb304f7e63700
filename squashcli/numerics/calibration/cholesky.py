"""A Cholesky factor that grows by a panel of rows at a time, which LAPACK's cannot."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from squashcli.numerics.arrays import Floats

_LEAF = 24
_FIRST_LOADING = 1e-5  # of the diagonal


def lower_inverse(lower: Floats) -> Floats:
    """Invert by halves. numpy's inverse knows of no triangle, and scipy's is slow to import."""
    if len(lower) <= _LEAF:
        return np.linalg.inv(lower)
    top, rest = slice(0, len(lower) // 2), slice(len(lower) // 2, None)
    inverse = np.zeros_like(lower)
    inverse[top, top], inverse[rest, rest] = (lower_inverse(lower[p, p]) for p in (top, rest))
    inverse[rest, top] = -inverse[rest, rest] @ lower[rest, top] @ inverse[top, top]
    return inverse


@dataclass
class Cholesky:
    """L in single precision, with L L' the matrix, but for a little loading of its diagonal."""

    # For each panel of rows: its part to the left of the diagonal, and its inverted diagonal block.
    panels: list[tuple[Floats, Floats]] = field(default_factory=list)

    def extend(self, columns: Floats) -> None:
        """Add rows to the matrix. `columns` are theirs, down to the diagonal block's last row."""
        count = columns.shape[1]
        left, corner = self.forward(columns[:-count]), columns[-count:].astype(float)
        rest, loading = corner - left.T @ left, np.diag(_FIRST_LOADING * np.diag(corner))
        # Rounding may leave the rest a little indefinite, which a larger loading covers.
        for scale in 30.0 ** np.arange(7):
            try:
                lower = np.linalg.cholesky(rest + scale * loading)
            except np.linalg.LinAlgError:
                continue
            self.panels.append((np.ascontiguousarray(left.T), lower_inverse(lower).astype("f4")))
            return
        raise np.linalg.LinAlgError("the matrix is not positive definite")

    def forward(self, values: Floats) -> Floats:
        """Return L^-1 values."""
        result = values.astype("f4")
        for left, inverse in self.panels:
            done, panel = left.shape[1], slice(left.shape[1], sum(left.shape))
            result[panel] = inverse @ (result[panel] - left @ result[:done])
        return result

    def backward(self, values: Floats) -> Floats:
        """Return L'^-1 values."""
        result = values.astype("f4")
        for left, inverse in self.panels[::-1]:
            done, panel = left.shape[1], slice(left.shape[1], sum(left.shape))
            result[panel] = inverse.T @ result[panel]
            result[:done] -= left.T @ result[panel]
        return result

    def solve(self, values: Floats) -> Floats:
        return self.backward(self.forward(values))
