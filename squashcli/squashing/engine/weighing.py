"""Weights for chosen rows: hard functions exact where they can be, soft ones near.

With design weights b, soft functions f and their targets t, the weights w minimise

    distance(w, b) + n |sum_i w_i f_i - t|^2 / 4,

among those that meet the hard functions and the strata's counts.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.replicates import COUNT, residual_replicates
from squashcli.numerics.calibration.softening import soften
from squashcli.numerics.calibration.solver import Problem, Strata, solve
from squashcli.numerics.sampling.products import Products, plain
from squashcli.squashing.engine.arrays import RowArrays
from squashcli.squashing.engine.hard_weights import HARD_RIDGE, HardWeights, whitened_hard
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.request import Request

_SOFT_STEPS = 3
_MANY_HARD = 700  # functions. They make a step dear and leave the weights little room: one is saved
_STRATUM_STIFFNESS = 1e3  # of a stratum's count in the soft step, against the distance
# A block of m rows is solved at once, at a cost of m^3. Larger blocks gain more, so where there are
# many, their size is the largest that keeps the cost of all, n m^2, within this.
_BLOCK_ROWS = (700, 5000)
_SOLVING_COST = 1.25e11
_TIER_IMPORTANCE = (1000, 10_000, 2000, 100)  # on the scale of the soft functions' own


@dataclass(frozen=True)
class Weighed:
    weights: Floats
    replicates: Floats
    loosened: list[str]
    lapses: tuple[str, ...]


def all_functions(plan: Plan, rows: RowArrays, weights: Floats) -> Products:
    """The hard functions beside the soft ones, for thinning that no solver follows."""
    hard, tiers, _ = whitened_hard(plan, rows, weights)
    hard *= np.sqrt(np.take(_TIER_IMPORTANCE, tiers) / np.bincount(tiers)[tiers])
    soft = plan.soft_values(rows)
    return Products([plain(hard), *soft.parts], [np.zeros((len(tiers), 1)), *soft.targets])


def weigh(plan: Plan, hard: HardWeights, inclusion: Floats, request: Request) -> Weighed:
    """`inclusion` is each row's probability to have been kept from the pool."""
    rows, problem, weights = hard.rows, hard.problem, hard.weights.copy()
    n, rng = len(rows), request.generator("replicates")
    size = int(np.clip(np.sqrt(_SOLVING_COST / n) + 1, *_BLOCK_ROWS))
    count = -(-n // size)
    request.reporter.step("weighing the rows", 0, count)

    soft, replicates, skipped = plan.soft_values(rows), np.zeros((n, COUNT)), 0
    errors = soft.errors(weights)
    for done, at in enumerate(_blocks(rows.strata, count, rng), 1):
        block = _block_problem(problem, weights, at) if count > 1 else problem
        values, share = soft.take(at) if count > 1 else soft, weights[at].sum()
        kernel, slope = values.kernel(), values.project(errors) * n / 2
        kernel *= share * n / 2
        if block.strata:
            _hold_strata(kernel, block.strata)
        steps = _SOFT_STEPS - (len(hard.tiers) > _MANY_HARD)
        near, curvature = soften(block, kernel, slope, weights[at] / share, steps)
        # A last solve without the kernel is cheap, and makes the hard functions exact.
        if (solved := _polished(block, near)) is None:
            skipped += 1
        else:
            change = values.totals(solved * share - weights[at])
            errors = [error + part for error, part in zip(errors, change, strict=True)]
            weights[at] = solved * share
        spread = weights[at] * np.sqrt(1 - inclusion[at])
        replicates[at] = residual_replicates(curvature, spread, rng)
        request.reporter.step("weighing the rows", done, count)
    lapses = plan.lapses + _lapses(skipped > count / 2, request.max_weight)
    return Weighed(weights, replicates, hard.loosened, lapses)


def _lapses(is_skipped: bool, cap: float | None) -> tuple[str, ...]:
    if not is_skipped:
        return ()
    remedy = "More rows (-n)" if cap is None else "A larger --max-weight"
    return (
        "the weights could not be tuned for models other than the declared one, which will fit"
        f" less closely. {remedy} would help.",
    )


def _blocks(strata: Ints, count: int, rng: np.random.Generator) -> list[Ints]:
    """Rows at random. A small stratum stays together, or its rows could trade no weight."""
    sizes, order = np.bincount(strata), rng.random(len(strata))
    order = np.where(sizes[strata] < 4 * count, rng.random(len(sizes))[strata], order)
    return list(map(np.sort, np.array_split(np.argsort(order, kind="stable"), count)))


def _block_problem(problem: Problem, weights: Floats, at: Ints) -> Problem:
    """Some rows as a problem of their own, which holds the hard sums that they have now."""
    share = weights[at].sum()
    a, now, strata = problem.a[at], weights[at] / share, None
    if problem.strata:
        codes = np.unique(problem.strata.codes[at], return_inverse=True)[1]
        strata = Strata(codes, np.bincount(codes, now))
    return Problem(a, now @ a, problem.base[at] / share, 0.0, problem.distance, problem.cap, strata)


def _hold_strata(kernel: Floats, strata: Strata) -> None:
    """Add each stratum's indicator to the soft functions, so strongly that its count stays."""
    order = np.argsort(strata.codes, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(strata.codes))[:-1])
    for at, share in zip(members, strata.shares, strict=True):
        kernel[at[:, None], at] += _STRATUM_STIFFNESS / abs(share)


def _polished(problem: Problem, weights: Floats) -> Floats | None:
    is_hard = problem.ridges < HARD_RIDGE
    # Euclidean weights may be negative, and cannot be a base: their change is solved for instead.
    base = problem.base if problem.distance == "euclidean" else weights
    rest, strata = weights - base, problem.strata
    if strata:
        strata = Strata(strata.codes, strata.shares - np.bincount(strata.codes, rest))
    target = np.where(is_hard, problem.target, weights @ problem.a) - rest @ problem.a
    cap = None if problem.cap is None else (problem.cap * problem.base - rest) / base
    ridge = np.where(is_hard, problem.ridges, 1.0)
    last = Problem(problem.a, target, base, ridge, problem.distance, cap, strata)
    solution = solve(last, tolerance=1e-9, steps=30)
    return solution.weights + rest if solution.converged else None
