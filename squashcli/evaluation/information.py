"""The information value: sum (a - b) log(a / b) over a column's deciles or levels.

a and b are a group's shares of the events and the non-events; for a number, of its total and the
exposure. Chance alone adds about 1 / events for each group, which flatters a label of many levels.
So for such a label, the part that chance explains is taken off.
"""

from __future__ import annotations

import numpy as np

from squashcli.columns.classes import Outcome
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import DECILES, OneWay, grouping_in_deciles
from squashcli.evaluation.profiled import Profiled
from squashcli.evaluation.profiles import EXPOSURE, KNOWN, RESPONSE, WeightedRows
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.families import Binomial

_ENOUGH_EVENTS = 10  # seen or expected, for the logarithm of a level's share to be steady


def information_value(
    table: OneWay, by: ByColumn, profiled: Profiled, source: WeightedRows | None
) -> float | None:
    """`source` are the rows from which the table was estimated, unless it is exact."""
    outcome = profiled.moments.outcome
    groups = grouping_in_deciles(table)
    sums = table.by(groups)[1]
    if sums.shape[1] != RESPONSE + 1 or (table.sums[:, RESPONSE] < 0).any():
        return None
    is_held = sums[:, KNOWN] > 0
    amounts = _two_sides(sums[is_held], outcome)
    totals, known = amounts.sum(0), sums[:, KNOWN].sum()
    if not totals.all():
        return None
    shares = amounts / totals
    # A group with none of one side counts as having half a row of it.
    half_row = 0.5 / np.maximum(np.minimum(totals, known), len(shares))
    a, b = np.where(shares > 1e-12, shares, half_row).T
    parts = (a - b) * np.log(a / b)
    if not by.is_label or is_held[:-1].sum() <= DECILES:
        return float(parts.sum())
    rows, sizes = source or profiled.sample, sums[is_held, EXPOSURE] / sums[:, EXPOSURE].sum()
    sides = _two_sides(rows.amounts, outcome)
    gaps = sides @ ([1, -1] / totals)  # a row's part of a - b
    # Scaled to the table's totals, the rows give the exact variance for two classes.
    scales = totals / np.maximum(rows.weights @ sides, 1e-300)
    weights = rows.weights * rows.observation_weights * np.where(sides[:, 0] > 0, *scales)
    noise = sizes * (weights @ gaps**2)
    if rows.replicates is not None:
        codes = groups.labels(by.values(rows.rows)).codes
        noise += _squash_variance(codes, gaps, rows.replicates, len(sums))[is_held]
    return _beyond_chance(parts, shares, sizes, noise)


def _two_sides(sums: Floats, outcome: Outcome) -> Floats:
    events, others = sums[:, RESPONSE], sums[:, EXPOSURE]
    if isinstance(outcome.family, Binomial):
        others = np.maximum(sums[:, KNOWN] - events, 0)
    return np.c_[events, others]


def _squash_variance(codes: Ints, gaps: Floats, replicates: Floats, groups: int) -> Floats:
    moves = [np.bincount(codes, gaps * replicate, groups) for replicate in replicates.T]
    return np.mean(np.square(moves), axis=0)


def _beyond_chance(parts: Floats, shares: Floats, sizes: Floats, noise: Floats) -> float:
    """`sizes` are the levels' shares of the rows, and `noise` the variance of a - b by chance.

    A level's part is about (a - b)^2 / size, so chance adds noise / size. The logarithms of thin
    levels are too unsteady for that. They get the variance of their true relativities, by the
    method of moments, which is their information value to second order and errs low.
    """
    is_thin = shares.max(1) * sizes < _ENOUGH_EVENTS * noise
    value = (parts - noise / sizes)[~is_thin].sum()
    if is_thin.any():
        excess = (shares[:, 0] - shares[:, 1]) ** 2 - noise
        spread = excess[is_thin].sum() / (sizes[is_thin] ** 2).sum()
        value += sizes[is_thin].sum() * spread
    return max(float(value), 0.0)
