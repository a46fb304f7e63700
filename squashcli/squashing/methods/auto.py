"""`auto`: draw by size, thin in balance, and solve for weights. docs/method.md explains it."""

from __future__ import annotations

import numpy as np

from squashcli.squashing.engine.coverage import raked
from squashcli.squashing.engine.hard_weights import hard_weights
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.repair import repaired
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.engine.weighing import weigh


def squash(table: PoolTable, request: Request) -> Draw:
    pool, plan = table.arrays, make_plan(table.arrays, request)
    at, design_weights = plan.draw(request.rows, request.generator("auto"))
    hard = hard_weights(plan, pool.rows.take(at), design_weights, request)
    at, hard = repaired(plan, at, hard, request)
    rows, design_weights = hard.rows, hard.problem.base
    weighed = weigh(plan, hard, np.minimum(1, pool.weights[at] / design_weights), request)
    weights = weighed.weights if request.max_weight else raked(pool, rows, weighed.weights)
    return pool_draw(
        table,
        at,
        weights,
        weighed.replicates,
        lapses=weighed.lapses,
        loosened=weighed.loosened,
        largest_ratio=float((weights / design_weights).max()),
    )
