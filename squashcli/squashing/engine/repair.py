"""Where the drawn rows cannot meet the hard functions, swap in the rows that they lack.

The loosened weights miss the targets by a gap g, which points out of the rows' convex hull. The
pool's rows that lie furthest against g widen the hull most (column generation).
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.squashing.engine.coverage import raked
from squashcli.squashing.engine.hard_weights import HardWeights, hard_weights
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.request import Request

_MOST_ROUNDS = 6
_SOLVING_COST = 3e9  # rows times squared functions, in all rounds
_SHORTLIST = 400
_ROWS_PER_SWAP = 50  # in one round; each swap undoes a little of the balance
_SWAPS = (4, 30)


def repaired(plan: Plan, at: Ints, hard: HardWeights, request: Request) -> tuple[Ints, HardWeights]:
    """The same rows, unless others meet more."""
    pool, best, rng = plan.pool, (at, hard), request.generator("repair")
    cost = len(at) * hard.problem.a.shape[1] ** 2
    for _ in range(min(_MOST_ROUNDS, int(_SOLVING_COST / cost))):
        if not hard.lacks_rows:
            break
        new, spare = _wanted(plan, at, hard), _spare(hard, rng)
        if not 0 < len(new) <= len(spare):
            break
        at, design_weights = at.copy(), hard.problem.base.copy()
        at[spare[: len(new)]], design_weights[spare[: len(new)]] = new, pool.weights[new]
        rows = pool.rows.take(at)
        hard = hard_weights(plan, rows, raked(pool, rows, design_weights), request)
        if hard.rung < best[1].rung:
            best = at, hard
    return best


def _wanted(plan: Plan, at: Ints, hard: HardWeights) -> Ints:
    """Chosen one by one for what is left of the gap, as it may have several causes."""
    rows, gap = plan.pool.rows, hard.problem.totals(hard.weights)[1:]
    reach = plan.hard.times(rows, hard.rotation @ gap)
    reach[at] = np.inf
    listed = np.argsort(reach, kind="stable")[: min(_SHORTLIST, len(rows) - len(at))]
    values = plan.hard.values(rows.take(listed)) @ hard.rotation
    units: Floats = values / np.maximum(np.linalg.norm(values, axis=1), 1e-300)[:, None]
    chosen: list[int] = []
    for _ in range(min(int(np.clip(len(at) // _ROWS_PER_SWAP, *_SWAPS)), len(listed))):
        pull = units @ gap
        pull[chosen] = np.inf
        chosen.append(best := int(pull.argmin()))
        gap = gap - min(pull[best], 0) * units[best]
    return listed[chosen]


def _spare(hard: HardWeights, rng: np.random.Generator) -> Ints:
    """In random order, the more ordinary half of the rows, but for those of small strata."""
    leverage = hard.problem.base * (hard.problem.a**2).sum(1)
    is_ample = np.bincount(hard.rows.strata)[hard.rows.strata] > _SWAPS[1]
    return rng.permutation(np.flatnonzero(is_ample & (leverage <= np.median(leverage))))
