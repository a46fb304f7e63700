"""Newton's method on sums over rows, so that the table need not fit in memory.

It minimises  sum_i w_i loss_i / sum_i w_i + sum_j (l1_j |b_j| + l2_j b_j^2 / 2).
Coefficients are one vector here, with those of each class together.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.models.rows import Arrays, Totals, Work
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.families import Family
from squashcli.numerics.parallel import gram

MOST_PASSES = 80
_TOLERANCE = 1e-12  # on the Newton decrement of the mean loss


@dataclass(frozen=True)
class Derivatives:
    """The work on some rows: sums at `beta`, and those that the errors call for."""

    family: Family
    columns: Ints
    beta: Floats
    meats: tuple[int, ...] = ()  # for each power, the sum of w^power s s', with s a row's score
    replicates: Floats | None = None

    def __call__(self, arrays: Arrays) -> Totals:
        x, y, weights, family = arrays.x[:, self.columns], arrays.y, arrays.weights, self.family
        eta = x @ self.beta.reshape(y.shape[1], -1).T + arrays.offset[:, None]
        mu = family.mean(eta)
        residual = family.residual(y, mu)
        totals = {
            "weight": weights.sum(),
            "response": weights @ y[:, 0],
            "loss": weights @ family.loss(y, eta),
            "squares": weights @ residual[:, 0] ** 2,
            "gradient": ((residual * weights[:, None]).T @ x).ravel(),
            "hessian": glm.hessian(family, x, y, mu, weights),
        }
        if not family.is_canonical:
            totals["information"] = gram(x, weights * family.information(mu)[:, 0])
        if self.meats or self.replicates is not None:
            scores = (residual[:, :, None] * x[:, None, :]).reshape(len(x), len(self.beta))
            totals |= {f"meat{power}": gram(scores, weights**power) for power in self.meats}
            if self.replicates is not None:
                totals["replicates"] = scores.T @ self.replicates[arrays.at]
        return totals


@dataclass(frozen=True)
class Solution:
    beta: Floats
    totals: Totals  # one step before `beta`
    step: Floats  # that step: about zero, but where a coefficient runs off to infinity
    converged: bool
    passes: int


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix. A direction without curvature gets a huge entry, not an error."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-100))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    vectors /= scale[:, None]
    return (vectors / np.maximum(values, 1e-14)) @ vectors.T


def loss_unit(family: Family, totals: Totals) -> float:
    """The size of the mean loss, which for some families follows the response's unit."""
    if family.is_linear:
        return max(float(totals["squares"] / totals["weight"]), 1e-100)
    return family.loss_unit(float(totals["response"] / totals["weight"]))


def minimise(
    total: Callable[[Work], Totals], work: Derivatives, l1: Floats, l2: Floats
) -> Solution:
    """From `work.beta`. Each call of `total` is one pass over the rows."""

    def evaluate(beta: Floats) -> tuple[Totals, float]:
        totals = total(dataclasses.replace(work, beta=beta))
        penalty = l1 @ np.abs(beta) + l2 @ beta**2 / 2
        return totals, float(totals["loss"] / totals["weight"] + penalty)

    beta, passes = work.beta, 1
    totals, value = evaluate(beta)
    while True:
        hessian = totals["hessian"] / totals["weight"] + np.diag(l2)
        gradient = totals["gradient"] / totals["weight"] - l2 * beta
        step = _lasso_step(hessian, gradient, beta, l1) if l1.any() else inverse(hessian) @ gradient
        is_small = step @ hessian @ step < _TOLERANCE * loss_unit(work.family, totals)
        # A quadratic is solved in one step, though a perfect fit leaves no unit to judge by.
        converged = bool(is_small or (work.family.is_linear and passes > 1))
        if converged or passes >= MOST_PASSES or not np.isfinite(step).all():
            is_safe = converged and (work.family.is_linear or np.abs(step).max() < 2)
            return Solution(beta + step * is_safe, totals, step, converged, passes)
        if not work.family.is_linear:  # where the curvature has died away, a step overshoots
            step = step / max(1, np.abs(step).max() / (5 + np.abs(beta).max()))
        while passes < MOST_PASSES:
            (trial, trial_value), passes = evaluate(beta + step), passes + 1
            if trial_value <= value + 1e-13 * abs(value) or work.family.is_linear:
                beta, totals, value = beta + step, trial, trial_value
                break
            step = step / 4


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
