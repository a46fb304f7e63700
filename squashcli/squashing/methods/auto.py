"""`auto`: choose rows and weights together. docs/method.md explains it."""

from __future__ import annotations

from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.engine.weighing import choose


def squash(table: PoolTable, request: Request) -> Draw:
    plan = make_plan(table.arrays, request)
    chosen = choose(plan, request)
    return pool_draw(
        table,
        chosen.at,
        chosen.weights,
        chosen.replicates,
        lapses=plan.lapses,
        loosened=chosen.loosened,
        largest_ratio=float((chosen.weights / chosen.design_weights).max()),
    )
