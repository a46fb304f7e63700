"""`auto`: draw by size, thin in balance, and solve for weights. docs/method.md explains it."""

from __future__ import annotations

import numpy as np

from squashcli.squashing.engine.coverage import raked
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.engine.weighing import weigh


def squash(table: PoolTable, request: Request) -> Draw:
    pool, plan = table.arrays, make_plan(table.arrays, request)
    at, design_weights = plan.draw(request.rows, request.generator("auto"))
    rows, inclusion = pool.rows.take(at), np.minimum(1, pool.weights[at] / design_weights)
    weighed = weigh(plan, rows, design_weights, inclusion, request)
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
