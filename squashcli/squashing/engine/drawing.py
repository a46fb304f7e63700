"""A balanced draw by size, on any functions of the rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.products import ProductSet
from squashcli.numerics.sampling.sizes import systematic
from squashcli.squashing.engine.arrays import PoolArrays
from squashcli.squashing.engine.coverage import coverage, raked

_MOST_CANDIDATES = 80_000  # which bounds the time and memory of thinning
# Thinning pays no heed to strata, so only a few may be small enough for it to empty them.
_SMALL_STRATUM, _ROWS_PER_SMALL_STRATUM = 6, 100


def draw_balanced(
    pool: PoolArrays,
    size: Floats,
    position: Floats,
    functions: Callable[[Ints], ProductSet],
    n: int,
    candidates: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Return at most n of the pool's rows, and their weights. Every class and stratum has a row.

    A systematic sample along `position`, of so many candidates for each row, is thinned to n.
    `size` and `position` are (pool rows,), and `functions` gives some rows' values and targets.
    """
    n, strata = min(n, len(pool)), pool.rows.strata
    covered = coverage(dataclasses.replace(pool, levels=()), size, n)
    goal, counts = covered.inclusion, np.bincount(strata, covered.inclusion)
    candidates = min(candidates, 2 ** int(np.log2(max(_MOST_CANDIDATES / n, 1))))
    if ((counts > 0) & (counts < _SMALL_STRATUM)).sum() > max(n / _ROWS_PER_SMALL_STRATUM, 1):
        candidates = 1
    first = np.minimum(1, goal * candidates)
    at = systematic(first, np.lexsort((rng.random(len(pool)), position, strata)), rng)
    weights, drawn = pool.weights / goal, pool.weights[at] / first[at]
    if len(at) > n:
        place = position[at] + strata[at] * (np.ptp(position) + 1)
        kept, growth = thin(functions(at), drawn, goal[at] / first[at], place, n, rng)
        at, drawn = at[kept], drawn[kept] * growth
    weights[at] = drawn
    at = covered.completed(at, n, rng)
    return at, raked(pool, pool.rows.take(at), weights[at])
