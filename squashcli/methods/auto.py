"""`auto`: draw by size, thin in balance, and solve for weights. docs/method.md explains it."""

from __future__ import annotations

import numpy as np

from squashcli.methods.coverage import cover, raked
from squashcli.methods.pilot import pool_replicates
from squashcli.methods.plan import make_plan
from squashcli.methods.population import Population
from squashcli.methods.request import Draw, Request, pool_draw
from squashcli.methods.weighing import weigh
from squashcli.sampling.halving import thin
from squashcli.sampling.sizes import inclusion, systematic

_CANDIDATES = 8  # for each row kept


def squash(population: Population, request: Request) -> Draw:
    plan, rng = make_plan(population, request), request.generator("auto")
    mass, n = plan.pilot.mass, min(request.rows, len(population))
    goal = inclusion(plan.size, n)
    first = np.minimum(1, goal * _CANDIDATES)
    everyone = np.arange(len(population))
    at = systematic(first, np.lexsort((rng.random(len(mass)), plan.likeness(everyone))), rng)
    base = mass[at] / first[at]
    kept, growth = thin(plan.balanced_on(at), base, goal[at] / first[at], plan.likeness(at), n, rng)
    at, base = cover(population, mass, at[kept], base[kept] * growth, rng)
    base = raked(population, at, base)
    weighed = weigh(plan, at, base, np.minimum(1, mass[at] / base), request)
    weights = weighed.weights if request.max_weight else raked(population, at, weighed.weights)
    replicates = weighed.replicates + pool_replicates(population, plan.pilot, at, weights, rng)
    return pool_draw(
        population,
        at,
        weights,
        replicates,
        loosened=weighed.loosened,
        largest_ratio=float((weights / base).max()),
    )
