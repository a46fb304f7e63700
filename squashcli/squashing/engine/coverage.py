"""Every class, stratum and level keeps a row, and classes and strata their exact counts."""

from __future__ import annotations

import numpy as np

from squashcli.errors import QualityError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.squashing.engine.population import Population


def check_room(population: Population, rows: int) -> None:
    if (count := np.count_nonzero(population.stratum_shares)) > rows:
        raise QualityError(
            f"--strata makes {count:,} combinations, and {rows:,} rows cannot hold one of each."
            " Raise -n, or give fewer --strata."
        )


def _cells(population: Population) -> list[Ints]:
    """Ways to group the pool's rows: strata and classes, then each term's levels by class."""
    ways = [population.strata, population.codes]
    known = population.is_known
    for block in population.design.blocks:
        if block.label is not None:
            labels = population.frame.labels[block.label]
            cell = (block.places(labels.names)[labels.codes] + 3) * len(population.classes)
            ways.append(np.where(known, cell + population.codes, 0))
    return ways


def cover(
    population: Population, mass: Floats, at: Ints, base: Floats, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Swap a row of each empty cell for one that no cell depends on."""
    at, base, ways = at.copy(), base.copy(), _cells(population)
    room = len(at) // 8  # for levels; beyond it, the swaps would cost more than they mend
    for place, cells in enumerate(ways):
        is_vital, shares = place < 2, np.bincount(cells, mass)
        empty = np.flatnonzero((shares > 0) & (np.bincount(cells[at], minlength=len(shares)) == 0))
        for cell in empty[np.argsort(-shares[empty], kind="stable")]:
            if cell in cells[at]:
                continue
            company = np.array([np.bincount(way[at])[way[at]] for way in ways])
            is_spare = (company[: place + 1] > 1).all(0)
            if not is_spare.any() or not (is_vital or room > 0):
                break
            # Rows of least weight are the outliers, which nothing could stand in for.
            odds = is_spare * base * np.minimum(company.min(0), 8) ** 4
            out = rng.choice(len(at), p=odds / odds.sum())
            members = np.flatnonzero(cells == cell)
            at[out] = rng.choice(members, p=mass[members] / shares[cell])
            base[out], room = shares[cell], room - (not is_vital)
    return at, base


def raked(population: Population, at: Ints, weights: Floats) -> Floats:
    """Scale the weights until the classes, and last the strata, have their exact shares."""
    margins = [(population.codes[at], population.class_shares)]
    if len(population.stratum_shares):
        margins.append((population.strata[at], population.stratum_shares))
    for _ in range(200):
        before = weights
        for codes, shares in margins:
            totals = np.bincount(codes, weights, len(shares))
            weights = weights * shares[codes] / np.where(totals > 0, totals, 1)[codes]
        if np.abs(weights - before).sum() < 1e-14:
            break
    return weights / weights.sum()
