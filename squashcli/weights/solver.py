"""Calibration weights, by Newton's method on the dual (Owen 2000, section 2.2).

The weights w = b g(u) are nearest to the base weights b, subject to a'w = t. A function with a
ridge may miss its target by ridge * multiplier. Soft functions F, centred on their targets, add
the penalty |F'w|^2 / 2; they enter only through the kernel K = F F', so there may be any number of
them. With u = a lambda - K alpha, the dual is to minimise the convex

    sum b G(u) - lambda't + lambda' R lambda / 2 + alpha' K alpha / 2,

whose gradient is a'w - t + R lambda and K (alpha - w).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.arrays import Floats
from squashcli.parallel import block_sum
from squashcli.weights.distances import DISTANCES
from squashcli.weights.newton import Curvature

_HOPELESS = -30.0  # the dual falls without end where no weights exist
_LARGEST_RATIO = 1e7


@dataclass(frozen=True)
class Problem:
    a: Floats  # (n, m)
    target: Floats  # (m,)
    base: Floats  # (n,), positive, with a sum near 1
    ridge: Floats | float = 0.0
    kernel: Floats | None = None  # (n, n)
    distance: str = "el"
    cap: Floats | float | None = None  # on w / b


@dataclass(frozen=True)
class Solution:
    weights: Floats
    converged: bool
    curvature: Curvature | None  # of the last step


@dataclass(frozen=True)
class _Point:
    multipliers: Floats  # lambda
    alpha: Floats
    pushed: Floats  # K alpha
    u: Floats
    value: float
    weights: Floats
    slopes: Floats  # dw / du


def solve(problem: Problem, tolerance: float = 1e-11, steps: int = 80) -> Solution:
    """`converged` says that the gradient, and so each gap without a ridge, is within tolerance."""
    a, base, kernel = problem.a, problem.base, problem.kernel
    ridge = np.broadcast_to(problem.ridge, problem.target.shape)
    distance = DISTANCES[problem.distance]
    # No weight can exceed the sum of all, so continuing the curve past 2 changes no solution.
    limit = np.minimum(2 / base, _LARGEST_RATIO)
    is_cap = problem.cap is not None and problem.cap < limit
    top = distance.predictor(limit if problem.cap is None else np.minimum(limit, problem.cap))
    if problem.distance == "euclidean":
        is_cap = problem.cap is not None
        top = (
            np.full(len(base), np.inf) if problem.cap is None else problem.cap - np.ones(len(base))
        )

    def point(multipliers: Floats, alpha: Floats, pushed: Floats, u: Floats) -> _Point:
        integral, ratio, slope = distance.continued(u, top, is_cap)
        value = base @ integral + multipliers @ (ridge * multipliers / 2 - problem.target)
        value += alpha @ pushed / 2
        slopes = base * np.maximum(slope, 1e-9 * np.abs(ratio))
        return _Point(multipliers, alpha, pushed, u, float(value), base * ratio, slopes)

    zeros = np.zeros(len(base))
    here = point(np.zeros(a.shape[1]), zeros, zeros, zeros)
    curvature, previous = None, np.inf
    for _ in range(steps):
        totals = block_sum(lambda rows, w=here.weights: w[rows] @ a[rows], len(a))  # type: ignore[misc]
        gap = totals - problem.target + ridge * here.multipliers
        soft_gap = zeros if kernel is None else here.pushed - kernel @ here.weights
        size = max(np.abs(gap).max(initial=0), np.sqrt(abs(soft_gap @ (here.alpha - here.weights))))
        if size < tolerance:
            return Solution(here.weights, True, curvature)
        # While the gradient falls tenfold a step, the old Hessian is good enough, and free.
        if curvature is None or size > previous / 10:
            curvature = Curvature.at(a, here.slopes, ridge, kernel)
        previous = size
        step, alpha_step = curvature.direction(gap, here.weights - here.alpha, -soft_gap)
        push = zeros if kernel is None else kernel @ alpha_step
        change, fall = a @ step - push, gap @ step + soft_gap @ alpha_step
        length = 1.0
        for _ in range(50):
            there = point(
                here.multipliers + length * step,
                here.alpha + length * alpha_step,
                here.pushed + length * push,
                here.u + length * change,
            )
            # Near the solution the fall sinks below rounding, and the step is taken on trust.
            if there.value <= here.value + 1e-4 * length * fall + 1e-14:
                break
            length /= 2
        else:
            break
        here = there
        if here.value < _HOPELESS and not ridge.any() and problem.distance != "euclidean":
            break
    return Solution(here.weights, False, curvature)
