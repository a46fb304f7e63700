"""The linear algebra of a Newton step on the weights.

With D = dw/du, S = sqrt(D) and a kernel K of soft functions, let M = I + S K S = L L'. Eliminating
the n weights leaves the Hessian H = (S a)' M^-1 (S a) + R. Without a kernel, M is the identity.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.cholesky import Cholesky
from squashcli.numerics.parallel import gram

# One half would suit rows drawn at random. Balanced thinning shrinks the error further, and this
# came nearest to the true error of banded and spline models on real tables.
_LEVERAGE_POWER = 0.65


def regular(hessian: Floats, ridge: Floats) -> Floats:
    return hessian + np.diag(ridge + 1e-13 * np.diag(hessian).max(initial=0) + 1e-300)


@dataclass(frozen=True)
class Curvature:
    root: Floats  # S
    half: Floats  # L^-1 S a
    hessian: Floats
    factor: Cholesky | None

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
        root, factor = np.sqrt(slopes), None
        half = a * root[:, None]
        if kernel is not None:
            factor = _factor(kernel, root, np.empty_like(kernel) if scratch is None else scratch)
            half = factor.forward(half)
        return cls(root, half, regular(gram(half, np.ones(len(half))), ridge), factor)

    def _forward(self, values: Floats) -> Floats:
        return self.factor.forward(values) if self.factor else values

    def _backward(self, values: Floats) -> Floats:
        return self.factor.backward(values) if self.factor else values

    def step(self, pushed: Floats, lack: Floats) -> Floats:
        """The change d in w with (1/D + K) d = a lambda - pushed and a'd + R lambda = lack."""
        forward = self._forward(self.root * pushed)
        multipliers = np.linalg.solve(self.hessian, lack + forward @ self.half)
        return self.root * self._backward(self.half @ multipliers - forward)

    def unexplained(self, values: Floats) -> Floats:
        """Q values / ((1 - h) (1 + h)^power), for Q = M^-1 - M^-1 S a H^-1 a'S M^-1.

        Q S s is S times the residual of a function s, when it is regressed on all that is matched,
        and diag(Q) is one less each row's leverage h. Dividing by 1 - h gives the jackknife, which
        counts the regression's own error twice (Efron and Stein 1981), which the power mends.
        """
        design = self._backward(self.half)
        solved = design @ np.linalg.inv(self.hessian)
        free = self.factor.inverse_diagonal() if self.factor else 1.0
        free = np.maximum(free - np.einsum("ij,ij->i", design, solved), 1e-3)
        forward = self._forward(values / (free * (2 - free) ** _LEVERAGE_POWER)[:, None])
        explained = self.half @ np.linalg.solve(self.hessian, self.half.T @ forward)
        return self._backward(forward - explained)


def _factor(kernel: Floats, root: Floats, scratch: Floats) -> Cholesky:
    # Rounding may leave a strong kernel a little indefinite, which loading its diagonal covers.
    own, loading = np.abs(np.diag(kernel)) * root**2, 1e-5
    while True:
        try:
            return Cholesky.of(kernel, root, 1 + loading * own, scratch)
        except np.linalg.LinAlgError:
            if (loading := loading * 30) > len(root) * 30:
                raise
