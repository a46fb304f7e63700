"""Every class, stratum and level keeps a row, and classes and strata their exact counts."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays

_ROWS_PER_SWAP = 8  # for a level; more swaps would cost more than they mend
_AMPLE_ROWS = 8  # a cell with this many can spare one
_RAKING_ROUNDS = 200


def _cells(pool: PoolArrays, rows: RowArrays, way: int) -> Ints:
    """Ways to group rows: by stratum, by class, and then by each label's level and the class."""
    if way < 2:
        return (rows.strata, rows.classes)[way]
    cells = (rows.v.labels[way - 2].codes + 1) * len(pool.exact) + rows.classes
    return np.where(rows.classes < pool.known_classes, cells, 0)


def cover(
    pool: PoolArrays, at: Ints, weights: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Swap a row of each empty cell for one that no cell depends on."""
    at, weights, ways = at.copy(), weights.copy(), range(2 + len(pool.rows.v.labels))

    def cells_of(places: Ints) -> Ints:
        rows = pool.rows.take(places)
        return np.array([_cells(pool, rows, way) for way in ways])

    held, room = cells_of(at), len(at) // _ROWS_PER_SWAP
    for way in ways:
        cells = _cells(pool, pool.rows, way)
        is_vital, shares = way < 2, np.bincount(cells, pool.weights)
        empty = np.flatnonzero((shares > 0) & (np.bincount(held[way], None, len(shares)) == 0))
        for cell in empty[np.argsort(-shares[empty], kind="stable")]:
            company = np.array([np.bincount(own)[own] for own in held])
            is_spare = (company[: way + 1] > 1).all(0)
            if not is_spare.any() or not (is_vital or room > 0):
                break
            # Rows of least weight are the outliers, which nothing could stand in for.
            odds = is_spare * weights * np.minimum(company.min(0), _AMPLE_ROWS) ** 4
            out, members = rng.choice(len(at), p=odds / odds.sum()), np.flatnonzero(cells == cell)
            at[out] = rng.choice(members, p=pool.weights[members] / shares[cell])
            held[:, out] = cells_of(at[[out]])[:, 0]
            weights[out], room = shares[cell], room - (not is_vital)
    return at, weights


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
