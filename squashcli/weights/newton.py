"""The linear algebra of one Newton step of the solver.

With D = dw/du, S = sqrt(D) and M = I + S K S, the n unknowns alpha are eliminated, which leaves
the Hessian H = (S a)' M^-1 (S a) + R in the multipliers. Without a kernel, M is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.arrays import Floats
from squashcli.parallel import gram


@dataclass(frozen=True)
class Curvature:
    a: Floats
    root: Floats  # S
    hessian: Floats
    factor: Floats | None  # lower Cholesky factor L of M

    @classmethod
    def at(cls, a: Floats, slopes: Floats, ridge: Floats, kernel: Floats | None) -> Curvature:
        root, factor = np.sqrt(slopes), None
        if kernel is None:
            hessian = gram(a, slopes)
        else:
            from scipy.linalg import cholesky

            matrix = kernel * root
            matrix *= root[:, None]
            # The kernel is rounded to single precision, which the second term covers.
            matrix.flat[:: len(root) + 1] += 1 + 1e-5 * np.diag(matrix)
            factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
            half = _triangular(factor, a * root[:, None])
            hessian = half.T @ half
        jitter = 1e-13 * np.diag(hessian).max(initial=0) + 1e-300
        return cls(a, root, hessian + np.diag(ridge + jitter), factor)

    def _inverse(self, values: Floats) -> Floats:
        """M^-1 values."""
        if self.factor is None:
            return values
        return _triangular(self.factor, _triangular(self.factor, values), "T")

    def direction(self, gap: Floats, lag: Floats, pushed_lag: Floats) -> tuple[Floats, Floats]:
        """The steps in lambda and alpha, given the first's gradient, w - alpha and K (w - alpha)."""
        if self.factor is None:
            return -np.linalg.solve(self.hessian, gap), np.zeros(len(lag))
        drift = self.root * self._inverse(self.root * pushed_lag)
        step = np.linalg.solve(self.hessian, drift @ self.a - gap)
        return step, lag - drift + self.root * self._inverse(self.root * (self.a @ step))

    def unexplained(self, values: Floats, power: float) -> Floats:
        """Q diag(Q)^-power values, for Q = M^-1 - M^-1 S a H^-1 a'S M^-1.

        Q S s is S times the residual of a function s, when it is regressed on all that is matched,
        and diag(Q) is one less each row's leverage.
        """
        design = self._inverse(self.a * self.root[:, None])
        solved = np.linalg.solve(self.hessian, design.T)
        free = np.ones(len(values))
        if self.factor is not None:
            from scipy.linalg.lapack import dtrtri

            inverse = dtrtri(self.factor, lower=True)[0]
            free = np.einsum("ij,ij->j", inverse, inverse)
        free = np.maximum(free - np.einsum("ij,ji->i", design, solved), 1e-3)
        values = values / free[:, None] ** power
        return self._inverse(values) - design @ (solved @ values)


def _triangular(factor: Floats, values: Floats, how: str = "N") -> Floats:
    from scipy.linalg import solve_triangular

    return solve_triangular(factor, values, trans=how, lower=True, check_finite=False)
