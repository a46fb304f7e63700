"""Weights that meet the hard functions, or as many of their tiers as they can."""

from __future__ import annotations

import dataclasses

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.calibration.solver import CellFunctions, Problem, solve
from squashcli.numerics.parallel import block_stack
from squashcli.squashing.engine.arrays import RowArrays, Sample
from squashcli.squashing.engine.constraints import MEANS, SCORE, THIN, UNANSWERED
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.request import Request

# Ridges on each tier, from exact to hardly matched at all.
_LADDER = np.array(
    [
        (0, 0, 0, 0, 0),
        (0, 0, 0, 1.0, 1e-2),
        (1e-9, 1e-9, 1e-4, 1.0, 1e-2),
        (1e-9, 1e-7, 1e-2, 1.0, 1e-2),
        (1e-7, 1e-4, 1e-1, 1.0, 1e-1),
        (1e-4, 1e-2, 1.0, 1.0, 1.0),
        (1e-2, 1.0, 10.0, 10.0, 10.0),
    ]
)
_TIER_NAMES = {
    SCORE: "score",
    MEANS: "means",
    THIN: "classes of thin levels",
    UNANSWERED: "means without a response",
}
_MET = 1e-6  # up to this ridge, a function counts as met
# Meeting more hard functions than this for each row would wreck every other mean.
_CROWDED = 0.7
_LARGEST_CHANGE = 1.5  # the mean square of the weights' relative change, to meet the hard functions
# Weights this far below their start are wasted. A rare level may cost a few such rows, which is
# better than giving up the score for all.
_LEAST_RATIO, _MOST_WASTED = 1e-4, 0.005
_WHITENING_ROWS = 2000  # of the plan's sample, which shows what the chosen rows may lack
_MOST_STEPS = 25


def hard_weights(
    plan: Plan, rows: RowArrays, start: Floats, design_weights: Floats, request: Request
) -> tuple[Floats, list[str]]:
    """Return the sound weights nearest to `start` that meet the most, and the tiers given up."""
    functions, is_signed = plan.hard.dense(rows), DISTANCES[request.distance].is_signed
    # Euclidean weights may be negative, and cannot be a base: their change is solved for instead.
    base = design_weights if is_signed else start
    rest = start - base
    samples = [
        Sample(rows, base).thinned(8 * _WHITENING_ROWS),
        plan.sample.thinned(_WHITENING_ROWS),
    ]
    rotation, tiers = functions.whitener(samples)
    values = block_stack(lambda at: functions.values(rows.take(at)) @ rotation, len(rows))
    a, (cells, cell_tiers) = np.c_[np.ones(len(rows)), values], _cell_functions(plan, rows, base)
    if cells:
        cells = dataclasses.replace(cells, target=cells.target - cells.totals(rest))
    cap = None
    if request.max_weight is not None:
        cap = (request.max_weight * (1 - 1e-6) * design_weights - rest) / base
    exact = Problem(
        a=a,
        target=np.eye(1, a.shape[1])[0] - rest @ a,
        base=base,
        ridge=0.0,
        distance=request.distance,
        cap=cap,
        cells=cells,
    )
    present, weights = np.r_[tiers, cell_tiers[cell_tiers > 0]], start
    room = _CROWDED * (len(rows) - max(int(np.count_nonzero(cell_tiers == 0)) - 1, 0))
    first = 5 if (present <= SCORE).sum() > room else 4 if (present <= MEANS).sum() > room else 0
    for rung, ridges in enumerate(_LADDER[first:], first):
        if rung == 1 and (present <= MEANS).all():
            continue
        if cells:
            cells = dataclasses.replace(
                cells, ridge=np.where(cell_tiers < 0, 1, ridges[cell_tiers])
            )
        problem = dataclasses.replace(exact, ridge=np.r_[0, ridges[tiers]], cells=cells)
        solution = solve(problem, 1e-9, _MOST_STEPS)
        ratio = solution.weights / base
        is_gentle = base @ (ratio - 1) ** 2 < _LARGEST_CHANGE
        is_sound = is_signed or np.mean(ratio < _LEAST_RATIO) <= _MOST_WASTED
        if solution.converged and is_gentle and is_sound:
            weights = solution.weights + rest
            break
    else:
        weights = design_weights if request.max_weight else start
    named = (tier for tier in _TIER_NAMES if tier <= MEANS or tier in present)
    return weights, [_TIER_NAMES[tier] for tier in named if ridges[tier] > _MET]


def _cell_functions(plan: Plan, rows: RowArrays, base: Floats) -> tuple[CellFunctions | None, Ints]:
    """Return the strata's counts, or the long label's functions at a mean square of 1; and their
    tiers, by cell and multiplier, with -1 for what is no function. Empty cells are left out."""
    if len(plan.pool.stratum_shares):
        present, codes = np.unique(rows.strata, return_inverse=True)
        shares = plan.pool.stratum_shares[present, None]
        cells = CellFunctions(codes, np.ones((len(rows), 1)), shares / shares.sum(), 0 * shares)
        return cells, np.zeros(shares.shape, np.intp)
    if plan.hard.long is None:
        return None, np.zeros(0, np.intp)
    label = rows.v.labels[plan.hard.long]
    means, tiers = plan.hard.by_level(label)
    present, codes = np.unique(label.codes, return_inverse=True)
    means = np.vstack([means, np.full(len(tiers), np.nan)])[present]  # the reference has none
    is_kept = ~np.isnan(means).all(0)
    means, values = means[:, is_kept], plan.hard.whole.multipliers(rows)[:, is_kept]
    is_used, means = ~np.isnan(means), np.nan_to_num(means)
    squares = CellFunctions(codes, values**2, means, means).totals(base)
    scale = is_used / np.sqrt(squares + means**2 / np.bincount(codes, base)[:, None] + 1e-100)
    cells = CellFunctions(codes, values * scale[codes], means * scale, 0 * means)
    return cells, np.where(is_used, tiers[is_kept], -1)
