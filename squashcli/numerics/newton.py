"""Newton's method for a generalised linear model, on sums over rows that need not fit in memory.

It minimises  sum_i w_i loss_i / sum_i w_i + sum_j (l1_j |b_j| + l2_j b_j^2 / 2).
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import Family
from squashcli.numerics.gram import ColumnMap, Gram, Inverse

MOST_PASSES = 250  # a multinomial with tiny classes, all but separated, can take over 100
_LONGEST_STEP = 5.0  # in a coefficient, beyond the size of the largest


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Weighted sums over rows, at some coefficients."""

    weight: float
    response: float
    loss: float
    gradient: Floats  # of the log-likelihood, which is minus the loss
    hessian: Gram  # of the loss
    pearson: float = 0.0
    information: Gram | None = None  # the expected Hessian, where that is another
    shape: Floats | None = None  # the log-likelihood's slope and information in the family's shape

    def __add__(self, other: Totals) -> Totals:
        return self._each(lambda name, value: value + vars(other)[name])

    def __mul__(self, factor: float) -> Totals:
        return self._each(lambda name, value: value * factor)

    def _each(self, change: Callable[[str, Any], Any]) -> Totals:
        present = {name: value for name, value in vars(self).items() if value is not None}
        return Totals(**{name: change(name, value) for name, value in present.items()})

    def moved(self, step: Floats) -> Totals:
        """The totals a step further, if the loss were quadratic."""
        change = self.hessian @ step
        loss = self.loss - float(step @ (self.gradient - change / 2))
        return dataclasses.replace(self, loss=loss, gradient=self.gradient - change)

    def mapped(self, change: ColumnMap) -> Totals:
        return dataclasses.replace(
            self,
            gradient=change.of_sums(self.gradient),
            hessian=self.hessian.mapped(change),
            information=self.information and self.information.mapped(change),
        )


@dataclass(frozen=True)
class Penalty:
    l2: Floats
    l1: Floats | None = None
    is_free: Mask | None = None  # the other coefficients stay as they start

    def value(self, beta: Floats) -> float:
        return float(self.l2 @ beta**2 / 2 + (0 if self.l1 is None else self.l1 @ np.abs(beta)))

    def bread(self, totals: Totals) -> Inverse:
        """The inverse of the penalised Hessian."""
        return totals.hessian.inverse(self.l2 * totals.weight, self.is_free)


@dataclass(frozen=True)
class Estimate:
    beta: Floats
    totals: Totals  # one step before `beta`
    step: Floats  # that step: about zero, but where a coefficient runs off to infinity
    converged: bool
    passes: int


def loss_unit(family: Family, totals: Totals) -> float:
    """The size of the mean loss, which for some families follows the response's unit."""
    if family.is_linear:
        return max(2 * totals.loss / totals.weight, 1e-100)
    return family.loss_unit(totals.response / totals.weight)


def minimise(
    family: Family,
    totals_at: Callable[[Floats], Totals],
    start: Floats,
    penalty: Penalty,
    tolerance: float = 1e-12,
    most_passes: int | None = None,
) -> Estimate:
    """Each call of `totals_at` is one pass over the rows. `tolerance` is on Newton's decrement."""

    def evaluate(beta: Floats) -> tuple[Totals, float]:
        totals = totals_at(beta)
        return totals, totals.loss / totals.weight + penalty.value(beta)

    beta, passes, most = start, 1, most_passes or MOST_PASSES
    totals, value = evaluate(beta)
    while True:
        try:
            step, decrement = direction(totals, beta, penalty)
        except np.linalg.LinAlgError:  # as where a surrogate is not convex
            return Estimate(beta, totals, np.full(len(beta), np.nan), False, passes)
        # A quadratic is solved in one step, though a perfect fit leaves no unit to judge by.
        is_small = decrement < tolerance * loss_unit(family, totals)
        converged = bool(is_small or (family.is_linear and passes > 1))
        if converged or passes >= most or not np.isfinite(step).all():
            is_safe = converged and (family.is_linear or np.abs(step).max() < 2)
            return Estimate(beta + step if is_safe else beta, totals, step, converged, passes)
        if not family.is_linear:  # where the curvature has died away, a step overshoots
            largest = np.abs(beta if penalty.is_free is None else beta[penalty.is_free]).max()
            step = step / max(1, np.abs(step).max() / (_LONGEST_STEP + largest))
        while passes < most:
            (trial, trial_value), passes = evaluate(beta + step), passes + 1
            if trial_value <= value + 1e-13 * abs(value) or family.is_linear:
                beta, totals, value = beta + step, trial, trial_value
                break
            step = step / 4


def direction(totals: Totals, beta: Floats, penalty: Penalty) -> tuple[Floats, float]:
    """Newton's step s, and its decrement s'Hs for each unit of weight."""
    gradient = totals.gradient / totals.weight - penalty.l2 * beta
    if penalty.l1 is None:
        step = penalty.bread(totals).solve(gradient) * totals.weight
        return step, abs(float(step @ gradient))
    at = np.arange(len(beta))[slice(None) if penalty.is_free is None else penalty.is_free]
    hessian = totals.hessian.dense[np.ix_(at, at)] / totals.weight + np.diag(penalty.l2[at])
    step = np.zeros(len(beta))
    step[at] = _lasso_step(hessian, gradient[at], beta[at], penalty.l1[at])
    return step, float(step[at] @ hessian @ step[at])


def _lasso_step(hessian: Floats, gradient: Floats, beta: Floats, l1: Floats) -> Floats:
    """The step to the minimum of b'Hb / 2 - c'b + l1'|b|, where c = gradient + H beta.

    Its dual is least squares in a box: minimise (c - u)' H^-1 (c - u) over |u| <= l1. Then
    b = H^-1 (c - u), which is zero wherever u is inside the box.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import lsq_linear

    hessian = hessian + np.diag(1e-10 * np.diag(hessian) + 1e-100)
    root = solve_triangular(np.linalg.cholesky(hessian), np.eye(len(beta)), lower=True)
    linear, is_penalised = gradient + hessian @ beta, l1 > 0
    scale = np.linalg.norm(root @ linear) or 1.0
    box = root[:, is_penalised] * l1[is_penalised] / scale
    dual = lsq_linear(box, root @ linear / scale, (-1, 1), "bvls", tol=1e-14)
    signs = np.zeros(len(beta))
    signs[is_penalised] = dual.active_mask
    free = ~is_penalised | (signs != 0)
    goal = np.zeros(len(beta))
    goal[free] = np.linalg.solve(hessian[np.ix_(free, free)], (linear - l1 * signs)[free])
    return goal - beta
