"""`synthetic`: made-up rows, fitted with their weights to the moments (DuMouchel et al. 1999)."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request
from squashcli.squashing.engine.weighing import choose
from squashcli.squashing.methods.made_up.moving import refined
from squashcli.squashing.methods.made_up.neighbours import nearest, positions
from squashcli.squashing.methods.made_up.rows import Numbers, calibrated, workable

_MIXED = 6  # real rows behind each made-up one
_AMONG = 20_000  # rows of the pool, in which those are looked for
_COMMON = 0.05  # a value that this share of the table has, such as zero, may stay as it is
_LEAST_REACH = 0.1  # of the step to the column's next value


def squash(table: PoolTable, request: Request) -> Draw:
    table, numbers = workable(table)
    plan = make_plan(table.arrays, request, with_covariances=True)
    chosen, rng = choose(plan, request), request.generator("synthetic")
    at, base = chosen.at, chosen.weights
    values = numbers.values[at]
    if numbers.names:
        _, shares, spacing = numbers.closest(values, table.arrays.weights)
        # Each row's rarest value moves and is never rounded, so that no row stays as it was.
        rarest = np.nan_to_num(shares, nan=2).argmin(1)
        is_rarest = np.arange(len(numbers.names)) == rarest[:, None]
        moves = is_rarest | (shares < _COMMON)
        blurred = _blurred(
            numbers,
            values,
            _neighbours(table, plan.coverage.inclusion, numbers, at, rng),
            spacing,
            rng,
        )
        values, low, high = (np.where(moves, part, values) for part in blurred)
        values, base = refined(table, numbers, at, values, (low, high), base, ~is_rarest)
    rows = numbers.written(table.rows.take(at), values)
    return calibrated(table, plan, at, rows, base, request)


def _blurred(
    numbers: Numbers, origins: Floats, neighbours: Ints, spacing: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """Each row mixed at random with its neighbours, and the bounds within which it may move on.

    A cell's value and both its bounds are random, so it cannot come to rest on a real value.
    """
    steps, (low, high) = (
        np.nan_to_num(numbers.values[neighbours] - origins[:, None]),
        numbers.range(),
    )
    mix = rng.dirichlet(np.ones(steps.shape[1]), len(origins))
    # An average is less spread than its parts, which contrasts between them make up for.
    contrasts = rng.normal(size=mix.shape) * 0.25
    mix += contrasts - contrasts.mean(1, keepdims=True)
    least = _LEAST_REACH * spacing
    values = origins + np.einsum("ik,ikj->ij", mix, steps)
    values = np.clip(values, low, high) + rng.uniform(-1, 1, origins.shape) * least
    # The ends of the range are real values too, so a value beyond them is mirrored.
    values = np.maximum(np.minimum(values, 2 * high - values), 2 * low - values)
    reach = np.maximum(np.abs(steps).mean(1), least)
    down, up = rng.uniform(0.5, 1, (2, *origins.shape))
    return (
        values,
        values - down * np.minimum(reach, values - low),
        values + up * np.minimum(reach, high - values),
    )


def _neighbours(
    table: PoolTable, size: Floats, numbers: Numbers, at: Ints, rng: np.random.Generator
) -> Ints:
    """(rows, neighbours), of the row's own class where it has enough. The row may be one."""
    pool = table.arrays
    among = systematic(proportional_inclusion(size, _AMONG), np.arange(len(pool)), rng)
    centre, scale = np.nanmean(numbers.values, 0), np.nanstd(numbers.values, 0)

    def placed(rows: Ints) -> Floats:
        origins = positions(table, numbers, numbers.values[rows], pool.rows.v.take(rows))
        origins[:, len(numbers.names) :] *= 0.3  # like numbers matter more here than like labels
        # Ranks alone would put an outlier beside rows that are merely large.
        scores = np.arcsinh(np.nan_to_num((numbers.values[rows] - centre) / scale))
        classes = pool.rows.classes[rows, None] == np.arange(len(table.classes))
        return np.c_[origins, 0.3 * scores, 5 * classes].astype("f4")

    return among[nearest(placed(at), placed(among), _MIXED)]
