"""Weights for chosen rows: hard functions exact where they can be, soft ones near."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.replicates import COUNT, residual_replicates
from squashcli.numerics.calibration.softening import soften
from squashcli.numerics.calibration.solver import Problem, solve
from squashcli.squashing.engine.constraints import MEANS, SCORE
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.request import Request

# Ridges on the counts, the score and the means, from exact to hardly matched at all.
_LADDER = (
    (0, 0, 0),
    (1e-9, 1e-9, 1e-4),
    (1e-9, 1e-7, 1e-2),
    (1e-7, 1e-4, 1e-1),
    (1e-4, 1e-2, 1.0),
    (1e-2, 1.0, 10.0),
)
_SOFT_STEPS = 4
_BLOCK_ROWS = 2500  # the kernel's cost grows as the cube of this


@dataclass(frozen=True)
class Weighed:
    weights: Floats
    replicates: Floats
    loosened: list[str]


def weigh(plan: Plan, at: Ints, base: Floats, inclusion: Floats, request: Request) -> Weighed:
    """`inclusion` is each row's chance to have been kept from the pool."""
    a = np.c_[np.ones(len(at)), plan.whitened(at)]
    cap = None if request.max_weight is None else request.max_weight * (1 - 1e-6)
    exact = Problem(a, np.eye(1, a.shape[1])[0], base, distance=request.distance, cap=cap)
    problem, weights, rung = _loosened(exact, plan.tiers)
    replicates, rng = np.zeros((len(at), COUNT)), request.generator("replicates")
    soft = plan.soft.take(at)
    count = -(-len(at) // _BLOCK_ROWS)
    for rows in map(np.sort, np.array_split(rng.permutation(len(at)), count)):
        block = _block_problem(problem, weights, rows) if count > 1 else problem
        share = weights[rows].sum()
        outside = weights.copy()
        outside[rows] = 0
        kernel = soft.take(rows).kernel([-gap / share for gap in soft.gaps(outside)])
        kernel *= len(rows) / 2
        near, curvature = soften(block, kernel, weights[rows] / share, _SOFT_STEPS)
        # A last solve without the kernel is cheap, and makes the hard functions exact.
        if (own := _polished(block, near)) is not None:
            weights[rows] = own * share
        spread = weights[rows] * np.sqrt(1 - inclusion[rows])
        replicates[rows] = residual_replicates(curvature, spread, rng)
    names = {"score": SCORE, "means": MEANS}
    loosened = [name for name, tier in names.items() if _LADDER[rung][tier] > 1e-6]
    return Weighed(weights, replicates, loosened)


def _loosened(exact: Problem, tiers: Ints) -> tuple[Problem, Floats, int]:
    """The tightest rung of the ladder on which sound weights exist."""
    n = len(exact.base)
    # Meeting nearly as many functions as there are rows would wreck every other mean.
    crowded = len(tiers) > 0.7 * n, (tiers <= SCORE).sum() > 0.7 * n
    first = 4 if crowded[1] else 3 if crowded[0] else 0
    for rung in range(first, len(_LADDER)):
        problem = dataclasses.replace(exact, ridge=np.r_[0, np.take(_LADDER[rung], tiers)])
        solution = solve(problem, tolerance=1e-9, steps=30)
        ratio = solution.weights / exact.base
        is_gentle = exact.base @ (ratio - 1) ** 2 < 1.5
        is_sound = exact.distance == "euclidean" or ratio.min() > 1e-4
        if solution.converged and is_gentle and is_sound:
            return problem, solution.weights, rung
    return problem, exact.base.copy(), rung


def _block_problem(problem: Problem, weights: Floats, rows: Ints) -> Problem:
    """Some rows as a problem of their own, which holds the hard sums that they have now."""
    own = weights[rows] / weights[rows].sum()
    base = problem.base[rows] / weights[rows].sum()
    return dataclasses.replace(
        problem, a=problem.a[rows], target=own @ problem.a[rows], base=base, ridge=0.0
    )


def _polished(problem: Problem, weights: Floats) -> Floats | None:
    is_hard = problem.ridges < 1e-6
    # Euclidean weights may be negative, and cannot be a base: their change is solved for instead.
    base = problem.base if problem.distance == "euclidean" else weights
    target = np.where(is_hard, problem.target, weights @ problem.a) - (weights - base) @ problem.a
    cap = None if problem.cap is None else (problem.cap * problem.base - weights + base) / base
    ridge = np.where(is_hard, problem.ridges, 1.0)
    last = dataclasses.replace(problem, target=target, base=base, ridge=ridge, cap=cap)
    solution = solve(last, tolerance=1e-9, steps=30)
    return solution.weights + (weights - base) if solution.converged else None
