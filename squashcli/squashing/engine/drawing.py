"""A balanced draw by size, on any functions of the rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.products import Products
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic
from squashcli.squashing.engine.arrays import PoolArrays
from squashcli.squashing.engine.coverage import cover, raked

_MOST_CANDIDATES = 80_000  # which bounds the time and memory of thinning
# A stratum's one row gets the stratum's whole weight, so it must be drawn in proportion to its
# weight alone. Between these counts of rows, a stratum goes over from that to the sizes.
_FEW_ROWS, _MANY_ROWS = 2, 12
# Thinning pays no heed to strata, and `cover` can mend only a few that it empties.
_ROWS_PER_SMALL_STRATUM = 100


def draw_balanced(
    pool: PoolArrays,
    size: Floats,
    position: Floats,
    functions: Callable[[Ints], Products],
    n: int,
    candidates: int,
    rng: np.random.Generator,
    residuals: Floats | None = None,
) -> tuple[Ints, Floats]:
    """At most n of the pool's rows, and their design weights. Every class and stratum has a row.

    A systematic sample along `position`, of so many candidates for each row, is thinned to n.
    `size` and `position` are (pool rows,), and `functions` gives some rows' values and targets.
    With the `residuals` of a continuous response, each level keeps a row on either side of its fit.
    """
    n, strata = min(n, len(pool)), pool.rows.strata
    candidates = min(candidates, 2 ** int(np.log2(max(_MOST_CANDIDATES / n, 1))))
    if len(pool.stratum_shares):
        size, counts = _stratified_sizes(size, pool.weights, strata, n)
        if ((counts > 0) & (counts < _MANY_ROWS / 2)).sum() > n / _ROWS_PER_SMALL_STRATUM:
            candidates = 1
    goal = proportional_inclusion(size, n)
    first = np.minimum(1, goal * candidates)
    at = systematic(first, np.lexsort((rng.random(len(pool)), position, strata)), rng)
    weights = pool.weights[at] / first[at]
    if len(at) > n:
        place = position[at] + strata[at] * (np.ptp(position) + 1)
        kept, growth = thin(functions(at), weights, goal[at] / first[at], place, n, rng)
        at, weights = at[kept], weights[kept] * growth
    at, weights = cover(pool, residuals, at, weights, rng)
    return at, raked(pool, pool.rows.take(at), weights)


def _stratified_sizes(size: Floats, weights: Floats, strata: Ints, n: int) -> tuple[Floats, Floats]:
    """Sizes that give each stratum a row at least, and each stratum's expected count of rows."""
    totals, shares = np.bincount(strata, size), np.bincount(strata, weights)
    is_single = np.zeros(len(totals), bool)
    counts = totals * n / totals.sum()
    while (is_short := (counts > 0) & (counts < 1)).any():
        is_single |= is_short
        rest = max(totals[~is_single].sum(), 1e-300)
        counts = np.where(is_single, 1, totals * (n - is_single.sum()) / rest)
    blend = np.clip((counts - _FEW_ROWS) / (_MANY_ROWS - _FEW_ROWS), 0, 1)[strata]
    within = blend * size / totals[strata] + (1 - blend) * weights / shares[strata]
    return within * counts[strata], counts
