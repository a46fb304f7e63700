"""`likelihood`: means of rows whose likelihood profiles are alike (Madigan et al. 2002)."""

from __future__ import annotations

import numpy as np

from squashcli.errors import UsageError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.parallel import block_stack
from squashcli.squashing.engine.plan import Plan, make_plan
from squashcli.squashing.engine.pool_fit import first_null
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request
from squashcli.squashing.engine.weighing import choose
from squashcli.squashing.methods.made_up.moving import refined
from squashcli.squashing.methods.made_up.neighbours import mid_ranks, nearest, row_codes
from squashcli.squashing.methods.made_up.rows import Numbers, calibrated, workable

_PROBES = 32  # pairs of coefficients, on opposite sides of the model's
_RANK_WEIGHT = 2.0


def squash(table: PoolTable, request: Request) -> Draw:
    if first_null(table.arrays) is None:
        raise UsageError(
            "--method likelihood needs a --response that varies. Use --method synthetic."
        )
    table, numbers = workable(table)
    plan = make_plan(table.arrays, request)
    centres = choose(plan, request).at
    profiles, weights = (
        _profiles(table, plan, numbers, request.generator("profiles")),
        plan.pool.weights,
    )
    clusters = _nearest_of_kind(profiles, _kinds(table, numbers), centres)
    values, low, high = _means(numbers.values, weights, clusters, centres)
    # A row whose labels no centre has joins no mean, but adds to a cluster's size.
    strays = np.r_[centres, np.flatnonzero(clusters < 0)]
    clusters[strays] = _nearest_of_kind(
        profiles[strays], table.arrays.rows.classes[strays], np.arange(len(centres))
    )
    sizes = np.bincount(clusters[clusters >= 0], weights[clusters >= 0])
    # Means are less spread than the rows were, which moving them within their clusters mends.
    values, sizes = refined(table, numbers, centres, values, (low, high), sizes, low < high)
    rows = numbers.written(table.rows.take(centres), values)
    return calibrated(table, plan, centres, rows, sizes, request)


def _profiles(table: PoolTable, plan: Plan, numbers: Numbers, rng: np.random.Generator) -> Floats:
    """(rows, 2 probes): each row's log-likelihood at coefficients around the model's, less its
    log-likelihood there.

    The probes also weigh the numbers' ranks. Without them, rows would be averaged over any
    difference that the declared model cannot see, such as all but the outliers of a heavy tail.
    """
    pool, model = plan.pool, plan.models[0]
    weights, x, fitted = pool.weights, pool.rows.leading(pool.width), model.at(pool.rows).eta
    family, k = model.likelihood.family, fitted.shape[1]
    responses, _, prior = model.likelihood.data(pool.rows)
    ranks = np.nan_to_num(mid_ranks(numbers.values, numbers.values, weights) - 0.5) * np.sqrt(12)
    ranks *= [name != table.roles.response for name in numbers.names]
    rotation = whitener(x.gram(weights))
    width = rotation.shape[1] + ranks.shape[1]
    steps = rng.normal(size=(width, _PROBES * k)) / np.sqrt(width)
    on_x, on_ranks = rotation @ steps[: rotation.shape[1]], steps[rotation.shape[1] :]

    def part(rows: slice) -> Floats:
        shift = x.take(rows).times(on_x) + _RANK_WEIGHT * ranks[rows] @ on_ranks
        shift = np.arcsinh(shift).reshape(-1, _PROBES, k)  # or an outlier's loss would overflow
        shift = np.concatenate([shift, -shift], axis=1)
        y, eta = responses[rows], fitted[rows]
        losses = family.loss(y.repeat(2 * _PROBES, 0), (eta[:, None] + shift).reshape(-1, k))
        change = family.loss(y, eta)[:, None] - losses.reshape(len(y), -1)
        # A row without a response has no likelihood, and is placed by its predictors.
        terms = np.where(prior[rows, None] > 0, change, shift[:, :, 0])
        return np.clip(terms, -1e15, 1e15).astype("f4")

    return block_stack(part, len(table))


def _kinds(table: PoolTable, numbers: Numbers) -> Ints:
    """Rows of one kind agree in all that cannot be averaged: class, count, labels and gaps."""
    frame, gaps = table.frame, np.isnan(numbers.values)
    fixed = [name for name in table.rows.column_names if name not in numbers.names]
    parts = [frame.numbers[name] for name in fixed if name in frame.numbers]
    parts += [labels.codes for labels in frame.labels.values()]
    return row_codes(np.column_stack([table.arrays.rows.classes, *parts, gaps[:, gaps.any(0)]]))


def _nearest_of_kind(profiles: Floats, kinds: Ints, centres: Ints) -> Ints:
    """Each row's nearest centre of its own kind; -1 where its kind has none."""
    clusters, order = np.full(len(kinds), -1), np.argsort(kinds, kind="stable")
    starts, wanted = np.r_[0, np.cumsum(np.bincount(kinds))], kinds[centres]
    for kind in np.unique(wanted):
        rows, of_kind = order[starts[kind] : starts[kind + 1]], np.flatnonzero(wanted == kind)
        clusters[rows] = of_kind[nearest(profiles[rows], profiles[centres[of_kind]])[:, 0]]
    clusters[centres] = np.arange(len(centres))
    return clusters


def _means(
    values: Floats, weights: Floats, clusters: Ints, centres: Ints
) -> tuple[Floats, Floats, Floats]:
    """Each cluster's mean, least and greatest values."""
    members = np.flatnonzero(clusters >= 0)
    members = members[np.argsort(clusters[members], kind="stable")]
    starts = np.searchsorted(clusters[members], np.arange(len(centres)))
    held, weights = values[members], weights[members, None]
    low, high = np.minimum.reduceat(held, starts), np.maximum.reduceat(held, starts)
    means = np.add.reduceat(held * weights, starts) / np.add.reduceat(weights, starts)
    return np.clip(means, low, high), low, high
