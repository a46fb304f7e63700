"""`random`, `stratified` and `balanced`: samples whose weights come from the draw alone."""

from __future__ import annotations

import numpy as np

from squashcli.errors import QualityError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.replicates import signs, stratum_replicates
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.keys import scramble
from squashcli.numerics.sampling.sizes import allot
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.population import Population
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.engine.weighing import weigh

_CANDIDATES = 16  # for each row that `balanced` keeps


def uniform_sample(population: Population, request: Request, n: int) -> tuple[Ints, Floats, Floats]:
    """Rows, their weights and their chances. Weighted rows are drawn by priority sampling."""
    order, rates = population.uniform_order(request.order_seed)
    if not len(order):
        raise QualityError("the pool holds no uniform sample. Raise --pool.")
    rate = rates[n] if n < len(order) else population.uniform_rate
    own = population.own_weights[order[:n]]
    inclusion = np.minimum(1, own * rate)
    return order[:n], own / inclusion / (own / inclusion).sum(), inclusion


def random(population: Population, request: Request) -> Draw:
    at, weights, inclusion = uniform_sample(population, request, request.rows)
    one = np.zeros(len(at), np.intp)
    replicates = stratum_replicates(weights, inclusion, one, request.generator("replicates"))
    return pool_draw(population, at, weights, replicates)


def stratified(population: Population, request: Request) -> Draw:
    """In proportion to the strata, or else the classes, with a row at least from each."""
    has_strata = len(population.stratum_shares) > 0
    strata = population.strata if has_strata else population.codes
    shares = population.stratum_shares if has_strata else population.class_shares
    room = np.bincount(strata, minlength=len(shares))
    if np.count_nonzero(room) > request.rows:
        raise QualityError(f"{request.rows} rows cannot hold one of each class. Raise -n.")
    counts = allot(shares, room, request.rows)
    # In a stratum, the pool's rows have the smallest keys but for a few unusual ones, and priority
    # sampling on their masses evens that out.
    draws = population.keys / population.inclusion
    if request.order_seed is not None:
        draws = scramble(population.keys.view(np.uint64), request.order_seed, "order")
    rates = draws / population.mass
    order, starts = np.lexsort((rates, strata)), np.cumsum(room) - room
    at = np.concatenate([order[start : start + n] for start, n in zip(starts, counts, strict=True)])
    next_rates = np.append(rates[order], np.inf)[np.minimum(starts + counts, len(order))]
    kept = np.minimum(
        1, population.mass[at] * np.where(counts < room, next_rates, np.inf)[strata[at]]
    )
    weights = population.mass[at] / kept
    weights *= shares[strata[at]] / np.bincount(strata[at], weights)[strata[at]]
    rng = request.generator("replicates")
    replicates = stratum_replicates(weights, kept * population.inclusion[at], strata[at], rng)
    return pool_draw(population, at, weights, replicates)


def balanced(population: Population, request: Request) -> Draw:
    plan, rng, n = make_plan(population, request), request.generator("balanced"), request.rows
    available = len(population.uniform_order(request.order_seed)[0])
    multiple = min(_CANDIDATES, 2 ** int(np.log2(max(available / n, 1))))
    at, base, inclusion = uniform_sample(population, request, n * multiple)
    functions, likeness = plan.balanced_on(at, is_final=True), plan.likeness(at)
    if np.ptp(base) > 0.5 * base.min():
        request.reporter.warn("some input weights are too large to be shared equally.")

    rows, _ = thin(functions, base, np.full(len(at), 1 / multiple), likeness, n, rng)
    weights = np.full(len(rows), 1 / len(rows))
    # The error is the step to calibrated weights, which is known, plus the error of those.
    at, inclusion = at[rows], inclusion[rows] / multiple
    calibrated = weigh(plan, at, weights, inclusion, request)
    replicates = calibrated.replicates + np.outer(weights - calibrated.weights, signs(1, rng))
    return pool_draw(population, at, weights, replicates)
