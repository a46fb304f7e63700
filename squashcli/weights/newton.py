"""The linear algebra of a Newton step on the weights.

With D = dw/du, S = sqrt(D) and a kernel K of soft functions, let M = I + S K S. Eliminating the n
weights leaves the Hessian H = (S a)' M^-1 (S a) + R. Without a kernel, M is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.arrays import Floats
from squashcli.parallel import blocks, each, gram


@dataclass(frozen=True)
class Curvature:
    a: Floats
    root: Floats  # S
    hessian: Floats
    factor: Floats | None = None  # lower Cholesky factor L of M, in the kernel's precision
    half: Floats | None = None  # L^-1 S a

    @classmethod
    def at(
        cls,
        a: Floats,
        slopes: Floats,
        ridge: Floats,
        kernel: Floats | None = None,
        scratch: Floats | None = None,
    ) -> Curvature:
        """`scratch`, shaped as the kernel, saves an allocation; the factor then lives in it."""
        root, factor, half = np.sqrt(slopes), None, None
        if kernel is not None:
            factor = _factor(kernel, root, np.empty_like(kernel) if scratch is None else scratch)
            half = _triangular(factor, a * root[:, None])
        hessian = gram(a, slopes) if half is None else half.T @ half
        jitter = 1e-13 * np.diag(hessian).max(initial=0) + 1e-300
        return cls(a, root, hessian + np.diag(ridge + jitter), factor, half)

    def _half(self) -> Floats:
        return self.a * self.root[:, None] if self.half is None else self.half

    def step(self, pushed: Floats, lack: Floats) -> Floats:
        """The change d in w with (1/D + K) d = a lambda - pushed and a'd + R lambda = lack."""
        half, forward = self._half(), _triangular(self.factor, self.root * pushed)
        multipliers = np.linalg.solve(self.hessian, lack + forward @ half)
        return self.root * _triangular(self.factor, half @ multipliers - forward, "T")

    def unexplained(self, values: Floats, power: float) -> Floats:
        """Q diag(Q)^-power values, for Q = M^-1 - M^-1 S a H^-1 a'S M^-1.

        Q S s is S times the residual of a function s, when it is regressed on all that is matched,
        and diag(Q) is one less each row's leverage.
        """
        half, free = self._half(), np.ones(len(values))
        solved = np.linalg.solve(self.hessian, half.T)
        if self.factor is not None:
            from scipy.linalg import get_lapack_funcs

            inverse = get_lapack_funcs("trtri", [self.factor])(self.factor, lower=True)[0]
            free = np.einsum("ij,ij->j", inverse, inverse)
        outer = _triangular(self.factor, half, "T"), _triangular(self.factor, solved.T, "T")
        free = np.maximum(free - np.einsum("ij,ij->i", *outer), 1e-3)
        forward = _triangular(self.factor, values / free[:, None] ** power)
        return _triangular(self.factor, forward - half @ (solved @ forward), "T")


def _factor(kernel: Floats, root: Floats, matrix: Floats) -> Floats:
    from scipy.linalg import LinAlgError, cholesky

    scale = root.astype(kernel.dtype)

    def fill(rows: slice) -> None:
        np.multiply(kernel[rows], scale, out=matrix[rows])
        matrix[rows] *= scale[rows, None]

    # Rounding may leave a strong kernel a little indefinite, which loading its diagonal covers.
    loading = 1e-5
    while True:
        list(each(fill, blocks(len(root), 128)))
        matrix.flat[:: len(root) + 1] += 1 + loading * np.abs(np.diag(matrix))
        try:
            return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            if (loading := loading * 30) > len(root) * 30:
                raise


def _triangular(factor: Floats | None, values: Floats, how: str = "N") -> Floats:
    if factor is None:
        return values
    from scipy.linalg import solve_triangular

    own = values.astype(factor.dtype)
    return solve_triangular(factor, own, trans=how, lower=True, check_finite=False).astype(float)
