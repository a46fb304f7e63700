"""`auto`: draw by size, thin in balance, and solve for weights. docs/method.md explains it."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic
from squashcli.squashing.engine.coverage import cover, raked
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.population import Population
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.engine.weighing import weigh

_CANDIDATES = 8  # for each row kept


def squash(population: Population, request: Request) -> Draw:
    plan, rng = make_plan(population, request), request.generator("auto")
    mass, n = plan.pilot.mass, min(request.rows, len(population))
    goal = proportional_inclusion(plan.size, n)
    first = np.minimum(1, goal * _CANDIDATES)
    everyone = np.arange(len(population))
    at = systematic(first, np.lexsort((rng.random(len(mass)), plan.likeness(everyone))), rng)
    base = mass[at] / first[at]
    kept, growth = thin(plan.balanced_on(at), base, goal[at] / first[at], plan.likeness(at), n, rng)
    at, base = cover(population, mass, at[kept], base[kept] * growth, rng)
    base = raked(population, at, base)
    weighed = weigh(plan, at, base, np.minimum(1, mass[at] / base), request)
    weights = weighed.weights if request.max_weight else raked(population, at, weighed.weights)
    return pool_draw(
        population,
        at,
        weights,
        weighed.replicates,
        loosened=weighed.loosened,
        largest_ratio=float((weights / base).max()),
    )
