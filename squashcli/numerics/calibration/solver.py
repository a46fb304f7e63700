"""Calibration weights, by Newton's method on the dual (Owen 2000, section 2.2).

The weights w = b g(a lambda) are the nearest to the base weights b that have a'w = t. A function
with a ridge R may miss its target by R lambda. The multipliers minimise the convex

    sum b G(a lambda) - lambda't + lambda' R lambda / 2,

whose gradient is a'w - t + R lambda and whose Hessian is a' diag(b g') a + R.

The cells of one label, such as the strata, may each have a few functions too. Their block of the
Hessian is block diagonal, and is eliminated, so cells cost next to nothing however many they are.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.parallel import block_sum, gram

_LARGEST_RATIO = 1e7


@dataclass(frozen=True)
class CellFunctions:
    """The functions "the row is in cell c" times each of k values."""

    codes: Ints  # (n,), from 0, and each occurs
    values: Floats  # (n, k)
    target: Floats  # (cells, k)
    ridge: Floats  # (cells, k)

    @functools.cached_property
    def _runs(self) -> tuple[Ints, Ints]:
        counts = np.bincount(self.codes)
        return np.argsort(self.codes, kind="stable"), np.cumsum(counts) - counts

    def cross(self, other: Floats, weights: Floats) -> Floats:
        """Sum the functions times the weighted columns of `other`: (cells, k, columns)."""
        order, starts = self._runs
        other, weighted = other[order], (self.values * weights[:, None])[order]
        return np.stack([np.add.reduceat(other * by[:, None], starts) for by in weighted.T], 1)

    def totals(self, weights: Floats) -> Floats:
        return self.cross(np.ones((len(weights), 1)), weights)[:, :, 0]


@dataclass(frozen=True)
class Problem:
    a: Floats  # (n, m)
    target: Floats  # (m,)
    base: Floats  # (n,), positive, with a sum near 1
    ridge: Floats | float = 0.0
    distance: str = "el"
    cap: Floats | float | None = None  # on w / b
    cells: CellFunctions | None = None

    @property
    def ridges(self) -> Floats:
        return np.broadcast_to(self.ridge, self.target.shape)

    def totals(self, weights: Floats) -> Floats:
        return block_sum(lambda rows: weights[rows] @ self.a[rows], len(weights))


@dataclass(frozen=True)
class Solution:
    weights: Floats
    converged: bool  # the gradient, and so each gap without a ridge, is within tolerance


@dataclass(frozen=True)
class _Point:
    multipliers: Floats  # of the functions `a`, and then of the cells'
    u: Floats
    value: float
    weights: Floats
    slopes: Floats  # dw / du


def _loaded(hessians: Floats, ridge: Floats, rounding: float) -> Floats:
    """Add the ridge, and enough more that functions which repeat each other do no harm."""
    largest = np.einsum("...jj->...j", hessians).max(-1, keepdims=True, initial=0)
    return hessians + (ridge + rounding * largest + 1e-300)[..., None] * np.eye(ridge.shape[-1])


class _Hessian:
    def __init__(self, problem: Problem, slopes: Floats) -> None:
        self.problem, a, cells = problem, problem.a, problem.cells
        self.reduced = _loaded(gram(a, slopes), problem.ridges, 1e-13)
        if cells:
            within = _loaded(cells.cross(cells.values, slopes), cells.ridge, 1e-10)
            self.inverses, between = np.linalg.inv(within), cells.cross(a, slopes)
            self.solved = (self.inverses @ between).reshape(-1, a.shape[1])
            self.reduced -= between.reshape(self.solved.shape).T @ self.solved

    def step(self, gradient: Floats) -> tuple[Floats, Floats]:
        """Return Newton's step in the multipliers, and the change that it makes in u."""
        a, cells = self.problem.a, self.problem.cells
        if cells is None:
            step = -np.linalg.solve(self.reduced, gradient)
            return step, a @ step
        gradient, excess = np.split(gradient, [a.shape[1]])
        step = -np.linalg.solve(self.reduced, gradient - excess @ self.solved)
        by_cell = -np.einsum("cab,cb->ca", self.inverses, excess.reshape(cells.target.shape))
        by_cell -= (self.solved @ step).reshape(by_cell.shape)
        return np.r_[step, by_cell.ravel()], a @ step + (cells.values * by_cell[cells.codes]).sum(1)


def solve(problem: Problem, tolerance: float = 1e-11, steps: int = 80) -> Solution:
    base, target, ridge, cells = problem.base, problem.target, problem.ridges, problem.cells
    if cells:
        target, ridge = np.r_[target, cells.target.ravel()], np.r_[ridge, cells.ridge.ravel()]
    distance, cap = DISTANCES[problem.distance], np.inf if problem.cap is None else problem.cap
    # No positive weight exceeds the sum of all, so continuing the curve past 2 moves no solution.
    limit = np.inf if distance.is_signed else np.minimum(2 / base, _LARGEST_RATIO)
    top, is_cap = distance.predictor(np.minimum(limit, cap)), np.less(cap, limit)

    def point(multipliers: Floats, u: Floats) -> _Point:
        integral, ratio, slope = distance.continued(u, top, is_cap)
        value = base @ integral + multipliers @ (ridge * multipliers / 2 - target)
        slopes = base * np.maximum(slope, 1e-9 * np.abs(ratio))
        return _Point(multipliers, u, float(value), base * ratio, slopes)

    here, hessian, previous = point(np.zeros(len(target)), np.zeros(len(base))), None, np.inf
    for _ in range(steps):
        totals = problem.totals(here.weights)
        if cells:
            totals = np.r_[totals, cells.totals(here.weights).ravel()]
        gradient = totals - target + ridge * here.multipliers
        if (size := float(np.abs(gradient).max(initial=0))) < tolerance:
            return Solution(here.weights, True)
        # While the gradient falls fast, the old Hessian is good enough, and free.
        if hessian is None or size > previous / 5:
            hessian = _Hessian(problem, here.slopes)
        (step, change), previous, length = hessian.step(gradient), size, 1.0
        for _ in range(50):
            there = point(here.multipliers + length * step, here.u + length * change)
            # Near the solution the fall sinks below rounding, and the step is taken on trust.
            if there.value <= here.value + 1e-4 * length * (gradient @ step) + 1e-14:
                break
            length /= 2
        else:
            break
        here = there
        if here.value < -1e6:  # the dual falls without end where no weights exist
            break
    return Solution(here.weights, False)
