"""Choose rows and weigh them: near the soft functions by pursuit, then onto the hard ones."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.calibration.pursuit import Pursuit
from squashcli.numerics.calibration.replicates import keeping_sums
from squashcli.numerics.sampling.products import added
from squashcli.numerics.sampling.sizes import allot, systematic
from squashcli.squashing.engine.arrays import RowArrays
from squashcli.squashing.engine.coverage import raked
from squashcli.squashing.engine.drawing import draw_balanced
from squashcli.squashing.engine.hard_weights import hard_weights
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.request import Request

_RANDOM_SHARE = 0.25  # of the rows, from which the pursuit starts
# From this chance on, a row is drawn and not chosen. The pursuit passes over light rows, such as
# outliers and those of tiny classes, without which the hard functions cannot be met.
_NEEDED = 0.4
_CANDIDATES = 6  # for each of the other rows
_HALVED_CANDIDATES = 8  # for each row of a balanced draw
_FEW_ROWS = 300
_MOST_CANDIDATES = 160_000
_STEP = "choosing the rows"


@dataclass(frozen=True)
class Weighed:
    at: Ints  # the rows' places in the pool
    weights: Floats
    design_weights: Floats
    replicates: Floats
    loosened: list[str]


@dataclass(frozen=True)
class _Offer:
    """Candidates, of which the first `taken` are sure of a place."""

    at: Ints  # in the pool
    rows: RowArrays
    places: Ints  # among `rows`
    base: Floats
    inclusion: Floats
    taken: int


def choose(plan: Plan, request: Request) -> Weighed:
    """By pursuit; but a few balanced rows may meet hard functions that chosen ones cannot."""
    if request.max_weight:
        return _balanced(plan, request)
    chosen = _pursued(plan, request)
    if "means" in chosen.loosened and request.rows <= _FEW_ROWS:
        return min(chosen, _balanced(plan, request), key=lambda rows: len(rows.loosened))
    return chosen


def _pursued(plan: Plan, request: Request) -> Weighed:
    """Draw some rows at random, and choose the rest from candidates that are drawn likewise."""
    pool, goal, rng = plan.pool, plan.coverage.inclusion, request.generator("rows")
    n, multiple = min(request.rows, len(pool)), min(_CANDIDATES, _MOST_CANDIDATES // request.rows)
    share = np.clip(goal / _NEEDED, _RANDOM_SHARE if multiple > 1 else 1, 1)
    offered = np.minimum(1, goal * (share + multiple * (1 - share)))
    order = np.argsort(plan.position + (pool.rows.strata + plan.parts / 1e3) * 1e7)
    candidates = systematic(offered, order, rng)
    # By its odds, so that a row that is all but sure of a place starts with one.
    chances = goal * share / (1 - goal * (1 - share)) / offered
    first = candidates[systematic(chances[candidates], np.arange(len(candidates)), rng)]
    first = plan.coverage.completed(first, n, rng)
    at = np.r_[first, rng.permutation(np.setdiff1d(candidates, first))]
    base = pool.weights[at] / goal[at]
    offer = _Offer(at, pool.rows, at, base, goal[at], len(first))
    return _weighed(plan, offer, n, request)


def _balanced(plan: Plan, request: Request) -> Weighed:
    """Draw rows that are balanced at their sampling weights, which chosen rows are far from."""
    pool, targets = plan.pool, functools.reduce(added, plan.targets)
    at, base = draw_balanced(
        pool,
        plan.coverage.inclusion,
        plan.position,
        lambda at: plan.soft.of(pool.rows, at).aimed_at(targets),
        request.rows,
        _HALVED_CANDIDATES,
        request.generator("rows"),
    )
    return weigh(plan, at, pool.rows.take(at), base, pool.weights[at] / base, request)


def weigh(
    plan: Plan, at: Ints, rows: RowArrays, base: Floats, inclusion: Floats, request: Request
) -> Weighed:
    """Weigh given rows, which are the pool's rows `at` or were made from them.

    `inclusion` is each row's chance to have been kept from the pool.
    """
    offer = _Offer(at, rows, np.arange(len(at)), base, inclusion, len(at))
    return _weighed(plan, offer, len(at), request)


def _weighed(plan: Plan, offer: _Offer, n: int, request: Request) -> Weighed:
    chosen, weights, changes = _near_soft(plan, offer, n, request)
    rows = offer.rows.take(offer.places[chosen])
    base = raked(plan.pool, rows, offer.base[chosen])
    weights, loosened = hard_weights(plan, rows, weights, base, request)
    if not loosened:
        changes = keeping_sums(plan.hard.dense(rows).values(rows), np.abs(weights), changes)
    request.reporter.step(_STEP, len(plan.targets), len(plan.targets))
    return Weighed(
        at=offer.at[chosen],
        weights=weights if request.max_weight else raked(plan.pool, rows, weights),
        design_weights=base,
        replicates=changes,
        loosened=loosened,
    )


def _near_soft(plan: Plan, offer: _Offer, n: int, request: Request) -> tuple[Ints, Floats, Floats]:
    """Return n candidates, their weights and replicates. Each part mends the errors before it."""
    rng, parts, count = request.generator("replicates"), plan.parts[offer.at], len(plan.targets)
    offered, room = np.bincount(parts[offer.taken :], minlength=count), n - offer.taken
    wanted = allot(offered * 1.0, offered, room) if room >= count else 0 * offered
    distance, cap = DISTANCES[request.distance], request.max_weight or np.inf
    errors, found = [0 * target for target in plan.targets[0]], []
    for part, targets in enumerate(plan.targets):
        request.reporter.step(_STEP, part, count)
        members = np.flatnonzero(parts == part)
        aims = [target - error for target, error in zip(targets, errors, strict=True)]
        if not (first := np.count_nonzero(members < offer.taken)):
            errors = [-aim for aim in aims]
            continue
        functions = plan.soft.of(offer.rows, offer.places[members]).aimed_at(aims)
        pursuit = Pursuit(functions, offer.base[members], n / 2, distance, cap)
        growth, inclusion = (first + wanted[part]) / first, offer.inclusion[members]
        pursuit.start(np.arange(first), growth - (growth - 1) * inclusion[:first])
        pursuit.grow(np.arange(first, len(members)), wanted[part])
        pursuit.settle()
        errors = pursuit.chosen.errors(pursuit.weights)
        spread = pursuit.weights * np.sqrt(1 - np.minimum(inclusion[pursuit.at], 1))
        found.append((members[pursuit.at], pursuit.weights, pursuit.replicates(spread, rng)))
    chosen, weights, replicates = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(chosen)
    return chosen[order], weights[order], replicates[order]
