"""Calibration weights, by Newton's method on the dual (Owen 2000, section 2.2).

The weights w = b g(a lambda) are the nearest to the base weights b that have a'w = t. A function
with a ridge R may miss its target by R lambda. The multipliers minimise the convex

    sum b G(a lambda) - lambda't + lambda' R lambda / 2,

whose gradient is a'w - t + R lambda and whose Hessian is a' diag(b g') a + R.

Each stratum adds its indicator to the functions. Their block of the Hessian is diagonal, and is
eliminated, so strata cost next to nothing however many they are.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.calibration.newton import regular
from squashcli.numerics.parallel import block_sum, gram

_LARGEST_RATIO = 1e7


@dataclass(frozen=True)
class Strata:
    codes: Ints  # (n,), from 0, and each occurs
    shares: Floats  # the sum that the weights must have in each

    def totals(self, values: Floats) -> Floats:
        return np.bincount(self.codes, values, len(self.shares))


@dataclass(frozen=True)
class Problem:
    a: Floats  # (n, m)
    target: Floats  # (m,)
    base: Floats  # (n,), positive, with a sum near 1
    ridge: Floats | float = 0.0
    distance: str = "el"
    cap: Floats | float | None = None  # on w / b
    strata: Strata | None = None

    @property
    def ridges(self) -> Floats:
        return np.broadcast_to(self.ridge, self.target.shape)

    def totals(self, weights: Floats) -> Floats:
        return block_sum(lambda rows: weights[rows] @ self.a[rows], len(weights))


@dataclass(frozen=True)
class Calibration:
    weights: Floats
    converged: bool  # the gradient, and so each gap without a ridge, is within tolerance


@dataclass(frozen=True)
class _Point:
    multipliers: Floats
    u: Floats
    in_strata: float  # the strata's multipliers times their shares
    value: float
    weights: Floats
    slopes: Floats  # dw / du


@dataclass(frozen=True)
class _Hessian:
    reduced: Floats  # (m, m), with the strata eliminated
    means: Floats  # (strata, m): of the functions, weighted by the slopes
    totals: Floats  # (strata,): of the slopes

    @classmethod
    def at(cls, a: Floats, slopes: Floats, ridge: Floats, strata: Strata | None) -> _Hessian:
        hessian = regular(gram(a, slopes), ridge)
        if strata is None:
            return cls(hessian, np.zeros((0, len(hessian))), np.zeros(0))
        totals = strata.totals(slopes)
        means = np.array([strata.totals(slopes * column) for column in a.T]).T / totals[:, None]
        return cls(regular(hessian, 0 * ridge) - gram(means, totals), means, totals)

    def step(self, gradient: Floats, excess: Floats) -> tuple[Floats, Floats]:
        """Newton's, in the functions' multipliers and in the strata's."""
        step = -np.linalg.solve(self.reduced, gradient - excess @ self.means)
        return step, -excess / self.totals - self.means @ step


def solve(problem: Problem, tolerance: float = 1e-11, steps: int = 80) -> Calibration:
    a, base, ridge = problem.a, problem.base, problem.ridges
    distance, cap = DISTANCES[problem.distance], np.inf if problem.cap is None else problem.cap
    # No positive weight exceeds the sum of all, so continuing the curve past 2 moves no solution.
    limit = np.inf if problem.distance == "euclidean" else np.minimum(2 / base, _LARGEST_RATIO)
    top, is_cap = distance.predictor(np.minimum(limit, cap)), np.less(cap, limit)

    def point(multipliers: Floats, u: Floats, in_strata: float) -> _Point:
        integral, ratio, slope = distance.continued(u, top, is_cap)
        value = base @ integral + multipliers @ (ridge * multipliers / 2 - problem.target)
        value -= in_strata
        slopes = base * np.maximum(slope, 1e-9 * np.abs(ratio))
        return _Point(multipliers, u, in_strata, float(value), base * ratio, slopes)

    here = point(np.zeros(a.shape[1]), np.zeros(len(base)), 0.0)
    # With a ridge to keep it regular, a large Hessian may be rough: the gradient is exact.
    rough = a.astype("f4") if a.size > 4e6 and ridge.all() else a
    hessian, previous, strata = None, np.inf, problem.strata
    for _ in range(steps):
        gradient = problem.totals(here.weights) - problem.target + ridge * here.multipliers
        excess = strata.totals(here.weights) - strata.shares if strata else np.zeros(0)
        size = float(np.abs(np.r_[gradient, excess]).max(initial=0))
        if size < tolerance:
            return Calibration(here.weights, True)
        # While the gradient falls fast, the old Hessian is good enough, and free.
        if hessian is None or size > previous / 5:
            hessian = _Hessian.at(a if strata else rough, here.slopes, ridge, strata)
        previous = size
        step, stratum_step = hessian.step(gradient, excess)
        change, rise, length = a @ step, 0.0, 1.0
        if strata:
            change, rise = change + stratum_step[strata.codes], float(stratum_step @ strata.shares)
        fall = gradient @ step + excess @ stratum_step
        for _ in range(50):
            multipliers = here.multipliers + length * step
            there = point(multipliers, here.u + length * change, here.in_strata + length * rise)
            # Near the solution the fall sinks below rounding, and the step is taken on trust.
            if there.value <= here.value + 1e-4 * length * fall + 1e-14:
                break
            length /= 2
        else:
            break
        here = there
        if here.value < -1e6:  # the dual falls without end where no weights exist
            break
    return Calibration(here.weights, False)
