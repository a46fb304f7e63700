"""Weights that meet the hard functions, or as many of their tiers as they can."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.solver import Problem, Strata, solve
from squashcli.numerics.parallel import block_stack
from squashcli.squashing.engine.arrays import RowArrays, Sample
from squashcli.squashing.engine.constraints import MEANS, SCORE, UNANSWERED
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.request import Request

# Ridges on each tier, from exact to hardly matched at all.
_LADDER = (
    (0, 0, 0, 0),
    (0, 0, 0, 1e-2),
    (1e-9, 1e-9, 1e-4, 1e-2),
    (1e-9, 1e-7, 1e-2, 1e-2),
    (1e-7, 1e-4, 1e-1, 1e-1),
    (1e-4, 1e-2, 1.0, 1.0),
    (1e-2, 1.0, 10.0, 10.0),
)
HARD_RIDGE = 1e-6  # up to this, a function counts as met
# Meeting more hard functions than this for each row would wreck every other mean.
_CROWDED = 0.7
_LARGEST_CHANGE = 1.5  # the mean square of the weights' relative change, to meet the hard functions
# Weights this far below their design weights are wasted. A rare level may cost a few such rows,
# which is better than giving up the score for all.
_LEAST_RATIO, _MOST_WASTED = 1e-4, 0.005
_WHITENING_ROWS = 4000  # of the sample, at least


@dataclass(frozen=True)
class HardWeights:
    rows: RowArrays
    problem: Problem  # its functions are 1, and the hard ones times `rotation`
    weights: Floats
    rotation: Floats
    tiers: Ints
    rung: int

    @property
    def loosened(self) -> list[str]:
        names = {"score": SCORE, "means": MEANS}
        names |= {"means without a response": UNANSWERED} if UNANSWERED in self.tiers else {}
        return [name for name, tier in names.items() if _LADDER[self.rung][tier] > HARD_RIDGE]

    @property
    def lacks_rows(self) -> bool:
        """Whether other rows, as many, might meet the means that these do not."""
        return "means" in self.loosened and _first_rung(self.problem, self.tiers) == 0


def whitened_hard(plan: Plan, rows: RowArrays, weights: Floats) -> tuple[Floats, Ints, Floats]:
    """(rows, directions): the hard functions at unit variance, with targets of 0; their tiers;
    and the rotation that makes them."""
    samples = [Sample(rows, weights).thinned(4 * _WHITENING_ROWS)]
    if len(rows) < 4 * _WHITENING_ROWS:
        samples.append(plan.sample.thinned(_WHITENING_ROWS))
    rotation, tiers = plan.hard.whitener(samples)
    values = block_stack(lambda at: plan.hard.values(rows.take(at)) @ rotation, len(rows))
    return values, tiers, rotation


def hard_weights(
    plan: Plan, rows: RowArrays, design_weights: Floats, request: Request
) -> HardWeights:
    values, tiers, rotation = whitened_hard(plan, rows, design_weights)
    a = np.c_[np.ones(len(rows)), values]
    cap = None if request.max_weight is None else request.max_weight * (1 - 1e-6)
    strata = None
    if len(plan.pool.stratum_shares):
        present, codes = np.unique(rows.strata, return_inverse=True)
        shares = plan.pool.stratum_shares[present]
        strata = Strata(codes, shares / shares.sum())
    exact = Problem(a, np.eye(1, a.shape[1])[0], design_weights, 0.0, request.distance, cap, strata)
    problem, weights, rung = _tightest(exact, tiers)
    return HardWeights(rows, problem, weights, rotation, tiers, rung)


def _first_rung(problem: Problem, tiers: Ints) -> int:
    room = _CROWDED * (
        len(problem.base) - (len(problem.strata.shares) - 1 if problem.strata else 0)
    )
    return 5 if (tiers <= SCORE).sum() > room else 4 if len(tiers) > room else 0


def _tightest(exact: Problem, tiers: Ints) -> tuple[Problem, Floats, int]:
    """The first rung of the ladder on which sound weights exist."""
    for rung in range(_first_rung(exact, tiers), len(_LADDER)):
        if rung == 1 and UNANSWERED not in tiers:
            continue
        problem = dataclasses.replace(exact, ridge=np.r_[0, np.take(_LADDER[rung], tiers)])
        solution = solve(problem, tolerance=1e-9, steps=30)
        ratio = solution.weights / exact.base
        is_gentle = exact.base @ (ratio - 1) ** 2 < _LARGEST_CHANGE
        is_sound = exact.distance == "euclidean" or np.mean(ratio < _LEAST_RATIO) <= _MOST_WASTED
        if solution.converged and is_gentle and is_sound:
            return problem, solution.weights, rung
    return problem, exact.base.copy(), rung
