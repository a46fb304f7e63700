"""Every class and stratum keeps a row, and each level a row of each outcome."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.sizes import proportional_inclusion
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays

# Shares of the squash that may go to levels beyond their due: to serve all of a label's, and where
# that is out of reach, to serve its largest. The first counts all labels together.
_FOR_ALL_LEVELS, _FOR_SOME_LEVELS = 0.5, 0.125
_MOST_CELLS = 0.8  # of one label, for each row of the squash
# A stratum's one row gets the stratum's whole weight, so it must be drawn in proportion to its
# weight alone. Between these counts of rows, a stratum goes over from that to the sizes.
_FEW_ROWS, _MANY_ROWS = 2, 12
_RAKING_ROUNDS = 200


@dataclass(frozen=True)
class Coverage:
    """Chances for the pool's rows, and the cells that must not be empty."""

    inclusion: Floats
    # For the strata, the classes and each label: each row's cell, or -1 where it needs no row.
    cells: list[Ints]

    def completed(self, at: Ints, n: int, rng: np.random.Generator) -> Ints:
        """Add a row of each empty cell. Past n rows, drop some that no cell depends on."""
        at, rank = rng.permutation(at), np.full(len(self.inclusion), len(self.cells))
        for place, cells in enumerate(self.cells):
            is_held = np.bincount(cells[at] + 1, minlength=cells.max() + 2) > 0
            rows = np.flatnonzero(~is_held[cells + 1] & (cells >= 0))
            rows = rows[np.argsort(rng.exponential(size=len(rows)) / self.inclusion[rows])]
            at = np.r_[at, rows[np.unique(cells[rows], return_index=True)[1]]]
            found, first = np.unique(cells[at], return_index=True)
            holders = at[first[found >= 0]]
            rank[holders] = np.minimum(rank[holders], place)
        # The likeliest rows are the outliers, which nothing could stand in for.
        keys = rng.random(len(at)) * (1 - self.inclusion[at])
        return at[np.sort(np.lexsort((keys, rank[at]))[:n])]


def coverage(pool: PoolArrays, size: Floats, n: int, residuals: Floats | None = None) -> Coverage:
    """Chances for n rows, in proportion to `size` but for the thin cells, which expect a row each.

    `residuals` are those of a continuous response.
    """
    if len(pool.stratum_shares):
        size = _stratified_sizes(size, pool.weights, pool.rows.strata, n)
    inclusion, room = proportional_inclusion(size, n), _FOR_ALL_LEVELS * n
    needed, lift = [pool.rows.strata, pool.rows.classes], np.ones(len(pool))
    for codes in sorted(pool.levels, key=np.max):
        cells = _outcome_cells(pool, codes, residuals)
        expected = np.bincount(cells + 1, inclusion)
        expected[0] = 0
        lack = np.where(expected > 0, np.maximum(1 - expected, 0), 0)
        if lack.sum() > room or np.count_nonzero(expected) > _MOST_CELLS * n:
            order = np.argsort(lack, kind="stable")
            spare = room - (_FOR_ALL_LEVELS - _FOR_SOME_LEVELS) * n
            left_out = order[np.cumsum(lack[order]) > max(spare, 0)]
            lack[left_out] = expected[left_out] = 0
            cells = np.where(expected[cells + 1] > 0, cells, -1)
        if lack.any():
            lift = np.maximum(lift, 1 / (1 - np.minimum(lack, 1 - 1e-9))[cells + 1])
        needed.append(cells)
        room -= lack.sum()
    return Coverage(proportional_inclusion(inclusion * lift, n), needed)


def _outcome_cells(pool: PoolArrays, codes: Ints, residuals: Floats | None) -> Ints:
    """A level's score can be met only with rows on each side of its fit: of each class, or for a
    continuous response, with a residual above the level's mean and with one below."""
    sides, is_known = pool.rows.classes, pool.rows.classes < pool.known_classes
    if residuals is not None:
        weights = pool.weights * is_known
        means = np.bincount(codes, weights * residuals) / (np.bincount(codes, weights) + 1e-300)
        sides = (residuals > means[codes]).astype(np.intp)
    cells = codes.astype(np.intp) * max(pool.known_classes, 2) + sides
    return np.where(is_known, cells, -1).astype(np.int32)


def _stratified_sizes(size: Floats, weights: Floats, strata: Ints, n: int) -> Floats:
    """Give each stratum a row at least."""
    totals, shares = np.bincount(strata, size), np.bincount(strata, weights)
    is_single = np.zeros(len(totals), bool)
    counts = totals * n / totals.sum()
    while (is_short := (counts > 0) & (counts < 1)).any():
        is_single |= is_short
        rest = max(totals[~is_single].sum(), 1e-300)
        counts = np.where(is_single, 1, totals * (n - is_single.sum()) / rest)
    blend = np.clip((counts - _FEW_ROWS) / (_MANY_ROWS - _FEW_ROWS), 0, 1)[strata]
    within = blend * size / totals[strata] + (1 - blend) * weights / shares[strata]
    return within * counts[strata]


def raked(pool: PoolArrays, rows: RowArrays, weights: Floats) -> Floats:
    """Scale the weights until the classes, and last the strata, have their exact shares."""
    margins = [(rows.classes, pool.class_shares)]
    if len(pool.stratum_shares):
        margins.append((rows.strata, pool.stratum_shares))
    for _ in range(_RAKING_ROUNDS):
        before = weights
        for codes, shares in margins:
            totals = np.bincount(codes, weights, len(shares))
            weights = weights * shares[codes] / np.where(totals > 0, totals, 1)[codes]
        if np.abs(weights - before).sum() < 1e-14:
            break
    return weights / weights.sum()
