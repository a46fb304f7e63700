"""Every class, stratum and level keeps a row, and classes and strata their exact counts."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays

_ROWS_PER_SWAP = 8  # for a level; more swaps would cost more than they mend
_AMPLE_ROWS = 8  # a cell with this many can spare one
_RAKING_ROUNDS = 200


def _level_cells(pool: PoolArrays, codes: Ints, residuals: Floats | None) -> Ints:
    """A level's score can be met only with rows on each side of its fit: of each class, or for a
    continuous response, with a residual above the level's mean and with one below."""
    sides, is_known = pool.rows.classes, pool.rows.classes < pool.known_classes
    if residuals is not None:
        weights = pool.weights * is_known
        means = np.bincount(codes, weights * residuals) / (np.bincount(codes, weights) + 1e-300)
        sides = (residuals > means[codes]).astype(np.intp)
    cells = np.where(is_known, (codes.astype(np.intp) + 1) * max(len(pool.exact), 2) + sides, 0)
    return cells.astype(np.min_scalar_type(cells.max()))


def cover(
    pool: PoolArrays, residuals: Floats | None, at: Ints, weights: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Swap a row of each empty cell for one that no cell depends on."""
    at, weights, ways = at.copy(), weights.copy(), [pool.rows.strata, pool.rows.classes]
    ways += [_level_cells(pool, label.codes, residuals) for label in pool.rows.v.labels]

    def cells_of(places: Ints) -> Ints:
        return np.array([cells[places] for cells in ways])

    held, room = cells_of(at), len(at) // _ROWS_PER_SWAP
    for way, cells in enumerate(ways):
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
