"""Newton's method for a generalised linear model, on sums over rows that need not fit in memory.

It minimises  sum_i w_i loss_i / sum_i w_i + sum_j (l1_j |b_j| + l2_j b_j^2 / 2).
With k responses and p columns, b is one vector of k p, with each class's coefficients together.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family
from squashcli.numerics.parallel import block_stack, block_sum, blocks, each, gram

Totals = dict[str, Floats]  # sums over rows, which add up
MOST_PASSES = 250  # a multinomial with tiny classes, all but separated, can take over 100
_FULL_HESSIAN = 600  # coefficients; beyond this, `fit` leaves out the curvature between classes


@dataclass(frozen=True)
class Estimate:
    beta: Floats
    totals: Totals  # one step before `beta`
    step: Floats  # that step: about zero, but where a coefficient runs off to infinity
    converged: bool
    passes: int


def derivatives(
    family: Family, x: Floats, y: Floats, eta: Floats, weights: Floats, by_class: bool = False
) -> Totals:
    """The sums that a step needs. The Hessian is (k p, k p), or with `by_class` (k, p, p)."""
    mu = family.mean(eta)
    residual, curvature = family.residual(y, mu), family.curvature(y, mu)
    k, p = y.shape[1], x.shape[1]
    hessian = np.array([gram(x, weights * own) for own in curvature.T])

    def between_classes(rows: slice) -> Floats:
        return gram((mu[rows, :, None] * x[rows, None]).reshape(-1, k * p), weights[rows])

    if not by_class:
        full = -block_sum(between_classes, len(x)) if k > 1 else np.empty((p, p))
        full = full.reshape(k, p, k, p)
        full[range(k), :, range(k)] = hessian
        hessian = full.reshape(k * p, k * p)
    return {
        "weight": weights.sum(),
        "response": weights @ y[:, 0],
        "loss": weights @ family.loss(y, eta),
        "squares": weights @ residual[:, 0] ** 2,
        "gradient": ((residual * weights[:, None]).T @ x).ravel(),
        "hessian": hessian,
    }


def added(parts: Iterable[Totals]) -> Totals:
    return functools.reduce(lambda a, b: {name: a[name] + b[name] for name in a}, parts)


def loss_unit(family: Family, totals: Totals) -> float:
    """The size of the mean loss, which for some families follows the response's unit."""
    if family.is_linear:
        return max(float(totals["squares"] / totals["weight"]), 1e-100)
    return family.loss_unit(float(totals["response"] / totals["weight"]))


def minimise(
    family: Family,
    totals_at: Callable[[Floats], Totals],
    start: Floats,
    l1: Floats,
    l2: Floats,
    tolerance: float = 1e-12,
    most_passes: int | None = None,
) -> Estimate:
    """Each call of `totals_at` is one pass over the rows. `tolerance` is on Newton's decrement."""

    def evaluate(beta: Floats) -> tuple[Totals, float]:
        totals = totals_at(beta)
        penalty = l1 @ np.abs(beta) + l2 @ beta**2 / 2
        return totals, float(totals["loss"] / totals["weight"] + penalty)

    beta, passes, most = start, 1, most_passes or MOST_PASSES
    totals, value = evaluate(beta)
    while True:
        step, decrement = _direction(totals, beta, l1, l2)
        # A quadratic is solved in one step, though a perfect fit leaves no unit to judge by.
        is_small = decrement < tolerance * loss_unit(family, totals)
        converged = bool(is_small or (family.is_linear and passes > 1))
        if converged or passes >= most or not np.isfinite(step).all():
            is_safe = converged and (family.is_linear or np.abs(step).max() < 2)
            return Estimate(beta + step if is_safe else beta, totals, step, converged, passes)
        if not family.is_linear:  # where the curvature has died away, a step overshoots
            step = step / max(1, np.abs(step).max() / (5 + np.abs(beta).max()))
        while passes < most:
            (trial, trial_value), passes = evaluate(beta + step), passes + 1
            if trial_value <= value + 1e-13 * abs(value) or family.is_linear:
                beta, totals, value = beta + step, trial, trial_value
                break
            step = step / 4


def _direction(totals: Totals, beta: Floats, l1: Floats, l2: Floats) -> tuple[Floats, float]:
    """Newton's step s, and its decrement s'Hs."""
    width = totals["hessian"].shape[-1]
    hessians = totals["hessian"].reshape(-1, width, width) / totals["weight"]
    gradient = totals["gradient"] / totals["weight"] - l2 * beta
    if len(hessians) == 1 and not (l1.any() or l2.any()):  # under separation it is singular
        step = inverse(hessians[0]) @ gradient
        return step, float(step @ hessians[0] @ step)
    loading = l2.reshape(-1, width) + 1e-13 * np.einsum("cjj->cj", hessians) + 1e-100
    hessians += loading[:, :, None] * np.eye(width)
    if l1.any():
        step = _lasso_step(hessians[0], gradient, beta, l1)
        return step, float(step @ hessians[0] @ step)
    step = np.linalg.solve(hessians, gradient.reshape(-1, width, 1)).ravel()
    return step, abs(float(step @ gradient))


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


def inverse(matrix: Floats) -> Floats:
    """Of a symmetric matrix. A direction without curvature gets a huge entry, not an error."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-100))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    vectors /= scale[:, None]
    return (vectors / np.maximum(values, 1e-14)) @ vectors.T


def null_start(family: Family, y: Floats, offset: Floats, weights: Floats, columns: int) -> Floats:
    """(p, k): the fit of the intercept, which is the first column, alone."""
    beta = np.zeros((columns, y.shape[1]))
    beta[0] = family.intercept(y, offset, weights)
    return beta


def linear_predictor(x: Floats, beta: Floats, offset: Floats) -> Floats:
    return block_stack(lambda rows: x[rows] @ beta + offset[rows, None], len(x))


def fit(
    family: Family,
    x: Floats,
    y: Floats,
    offset: Floats,
    weights: Floats,
    start: Floats | None = None,
    ridge: float = 1e-6,
    steps: int = 40,
    tolerance: float = 1e-11,
) -> Estimate:
    """On arrays in memory; `start` and the estimate's `beta` are (p, k) here.

    The ridge keeps a separated level finite.
    """
    weights = weights / weights.sum()
    p, k = x.shape[1], y.shape[1]
    start = null_start(family, y, offset, weights, p) if start is None else start
    l2 = (
        family.loss_unit(float(weights @ y[:, 0])) * ridge * np.tile(np.r_[1e-6, np.ones(p - 1)], k)
    )

    def totals_at(beta: Floats) -> Totals:
        def part(rows: slice) -> Totals:
            eta = x[rows] @ beta.reshape(k, p).T + offset[rows, None]
            return derivatives(family, x[rows], y[rows], eta, weights[rows], p * k > _FULL_HESSIAN)

        return added(each(part, blocks(len(x))))

    found = minimise(family, totals_at, start.T.ravel(), 0 * l2, l2, tolerance, steps + 1)
    return dataclasses.replace(found, beta=found.beta.reshape(k, p).T)
