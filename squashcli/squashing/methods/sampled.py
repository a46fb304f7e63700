"""`random`, `stratified` and `balanced`: samples whose weights come from the draw alone."""

from __future__ import annotations

from functools import reduce

import numpy as np

from squashcli.errors import QualityError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.replicates import signs, stratum_replicates
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.keys import scramble
from squashcli.numerics.sampling.products import added
from squashcli.numerics.sampling.sizes import allot
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.engine.weighing import weigh

_CANDIDATES = 16  # for each row that `balanced` keeps


def uniform_sample(table: PoolTable, request: Request, n: int) -> tuple[Ints, Floats, Floats]:
    """Rows, their weights and their chances. Weighted rows are drawn by priority sampling."""
    order, rates = table.uniform_order(request.order_seed)
    if not len(order):
        raise QualityError("the pool holds no uniform sample. Raise --pool.")
    rate = rates[n] if n < len(order) else table.uniform_rate
    row_weights = table.frame.row_weights[order[:n]]
    inclusion = np.minimum(1, row_weights * rate)
    return order[:n], row_weights / inclusion / (row_weights / inclusion).sum(), inclusion


def random(table: PoolTable, request: Request) -> Draw:
    at, weights, inclusion = uniform_sample(table, request, request.rows)
    one = np.zeros(len(at), np.intp)
    replicates = stratum_replicates(weights, inclusion, one, request.generator("replicates"))
    return pool_draw(table, at, weights, replicates)


def stratified(table: PoolTable, request: Request) -> Draw:
    """Draw in proportion to the strata, or else the classes, with a row at least from each."""
    pool = table.arrays
    has_strata = len(pool.stratum_shares) > 0
    strata = pool.rows.strata if has_strata else pool.rows.classes
    shares = pool.stratum_shares if has_strata else pool.class_shares
    room = np.bincount(strata, minlength=len(shares))
    if np.count_nonzero(room) > request.rows:
        raise QualityError(f"{request.rows} rows cannot hold one of each class. Raise -n.")
    counts = allot(shares, room, request.rows)
    # In a stratum, the pool's rows have the smallest keys but for a few unusual ones, and priority
    # sampling on their weights evens that out.
    draws = table.keys / table.inclusion
    if request.order_seed is not None:
        draws = scramble(table.keys.view(np.uint64), request.order_seed, "order")
    rates = draws / pool.weights
    order, starts = np.lexsort((rates, strata)), np.cumsum(room) - room
    at = np.concatenate([order[start : start + n] for start, n in zip(starts, counts, strict=True)])
    next_rates = np.append(rates[order], np.inf)[np.minimum(starts + counts, len(order))]
    kept = np.minimum(1, pool.weights[at] * np.where(counts < room, next_rates, np.inf)[strata[at]])
    weights = pool.weights[at] / kept
    weights *= shares[strata[at]] / np.bincount(strata[at], weights)[strata[at]]
    rng = request.generator("replicates")
    replicates = stratum_replicates(weights, kept * table.inclusion[at], strata[at], rng)
    return pool_draw(table, at, weights, replicates)


def balanced(table: PoolTable, request: Request) -> Draw:
    plan, rng, n = make_plan(table.arrays, request), request.generator("balanced"), request.rows
    available = len(table.uniform_order(request.order_seed)[0])
    multiple = min(_CANDIDATES, 2 ** int(np.log2(max(available / n, 1))))
    at, base, inclusion = uniform_sample(table, request, n * multiple)
    inclusion = inclusion / multiple
    if np.ptp(base) > 1e-9 * base[0]:  # a row that weighs more than a candidate makes several
        shares, order = table.arrays.weights, rng.permutation(len(table))
        reach = np.floor(np.cumsum(shares[order]) * n * multiple + rng.random())
        at = np.repeat(order, np.diff(reach, prepend=0).astype(np.intp))
        base, inclusion = np.full(len(at), 1 / len(at)), np.minimum(n * shares[at], 0.5)
    functions = plan.soft.of(table.arrays.rows, at)
    functions, position = functions.aimed_at(reduce(added, plan.targets)), plan.position[at]
    rows, _ = thin(functions, base, np.full(len(at), 1 / multiple), position, n, rng)
    at, weights = at[rows], np.full(len(rows), 1 / len(rows))
    if len(np.unique(at)) < len(at):
        request.reporter.note("rows with large weights are repeated, so that all weigh the same.")
    # The error is the step to calibrated weights, which is known, plus the error of those.
    calibrated = weigh(plan, at, table.arrays.rows.take(at), weights, inclusion[rows], request)
    replicates = calibrated.replicates + np.outer(weights - calibrated.weights, signs(1, rng))
    return pool_draw(table, at, weights, replicates, plan.lapses)
