"""The population stability index: sum (a - b) log(a / b) over two tables' shares of each group."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.columns.classes import in_order
from squashcli.columns.spelling import MISSING, RARE, level_names
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import (
    DECILES,
    FEW_VALUES,
    Grouping,
    OneWay,
    bands_at,
    grouping,
    on_grid,
    table_cuts,
    value_name,
)
from squashcli.numerics.arrays import Floats
from squashcli.sums.bands import EXACT
from squashcli.tables.schema.labels import Labels

# A group that should hold this many rows is empty by chance once in 500 million tables.
_ENOUGH_ROWS = 20
# The share of such a group when it is empty: losing a level of 1% then passes the usual limit, 0.1.
_LOST_SHARE = 1e-7


@dataclass(frozen=True)
class Drift:
    psi: float
    names: list[str]
    shares: Floats  # (groups, 2): now, and in the baseline
    parts: Floats  # each group's part of the index
    lost: list[str]  # groups whose absence is no chance
    new: list[str]

    def records(self) -> list[dict[str, Any]]:
        return [
            {"group": name, "share": share, "baseline_share": before, "psi": part}
            for name, (share, before), part in zip(self.names, self.shares, self.parts, strict=True)
        ]


def drift(now: OneWay, baseline: OneWay, rows: tuple[float, float], by: ByColumn) -> Drift:
    """`rows` are the counts behind the two tables, by which chance is judged."""
    if isinstance(now.cells, Labels) or isinstance(baseline.cells, Labels):
        names, shares = _level_shares(now, baseline, rows)
    else:
        names, shares = _band_shares(now, baseline, min(rows), by)
    is_held = shares.any(1)
    names, shares = [names[at] for at in np.flatnonzero(is_held)], shares[is_held]
    is_gone = (shares == 0) & (shares[:, ::-1] * min(rows) >= _ENOUGH_ROWS)
    by_chance = np.minimum(0.5 / np.array(rows), shares[:, ::-1])
    a, b = np.where(shares > 0, shares, np.where(is_gone, _LOST_SHARE, by_chance)).T
    lost, new = ([names[at] for at in np.flatnonzero(side)] for side in is_gone.T)
    parts = (a - b) * np.log(a / b)
    return Drift(
        psi=float(parts.sum()), names=names, shares=shares, parts=parts, lost=lost, new=new
    )


def _shares(tables: list[OneWay], groups: Grouping) -> Floats:
    weights = np.column_stack([table.by(groups)[1][:, 0] for table in tables])
    return weights / weights.sum(0)


def _band_shares(
    now: OneWay, baseline: OneWay, rows: float, by: ByColumn
) -> tuple[list[str], Floats]:
    """The groups are the baseline's bands, and a tie of either table is a group by itself."""
    tables = [on_grid(now, baseline.precision), on_grid(baseline, now.precision)]
    is_date, count = by.is_date, by.factor.count or DECILES
    if by.factor.cuts:
        groups = grouping(tables[1], by.factor, is_date)
        return [*groups.names, MISSING], _shares(tables, groups)
    values = np.union1d(*(table.present()[0] for table in tables))
    ties = np.union1d(*(_ties(table, count, rows) for table in tables))
    below = np.searchsorted(values, ties) - 1
    cuts = np.unique(np.r_[table_cuts(tables[1], count), ties, values[below[below >= 0]]])
    cuts = cuts[cuts < values.max(initial=-np.inf)]
    groups = bands_at(cuts, is_date)
    names = [*groups.names, MISSING]
    for tie in ties if tables[0].precision == EXACT else ():
        names[np.searchsorted(cuts, tie)] = value_name(tie, is_date)
    return names, _shares(tables, groups)


def _ties(table: OneWay, count: int, rows: float) -> Floats:
    """The values that have a group to themselves in a profile, if enough rows should have them."""
    values, weights = table.present()
    is_tie = weights / table.sums[:, 0].sum() * rows >= _ENOUGH_ROWS
    if len(values) > FEW_VALUES:
        bands = np.searchsorted(table_cuts(table, count), values)
        is_tie &= np.bincount(bands)[bands] == 1
    return values[is_tie]


def _level_shares(
    now: OneWay, baseline: OneWay, rows: tuple[float, float]
) -> tuple[list[str], Floats]:
    """Levels too rare to be judged alone are pooled: those hardly seen before, and the rest."""
    tables = [_as_labels(now), _as_labels(baseline)]
    levels = in_order(n for t in tables if isinstance(t.cells, Labels) for n in t.cells.names)
    known = tuple(name for name in levels if name is not None)
    shares = _shares(tables, Grouping(known))
    is_rare = shares.max(1) * min(rows) < _ENOUGH_ROWS
    is_rare[-1] = False  # the missing
    is_unseen = is_rare & (shares[:, 1] * rows[1] < 1.5)
    pooled = [shares[is_rare & ~is_unseen].sum(0), shares[is_unseen].sum(0)]
    common = [(*known, None)[at] for at in np.flatnonzero(~is_rare)]
    return level_names(common, [RARE, "(rare and new)"]), np.vstack([shares[~is_rare], *pooled])


def _as_labels(table: OneWay) -> OneWay:
    """Beside labels, a few numbers become levels, and many become one. Gaps stay gaps."""
    if isinstance(table.cells, Labels):
        return table
    is_gap = np.isnan(table.cells)
    if table.precision != EXACT:
        return OneWay(Labels(is_gap.astype(np.intp), ("(numbers)", None)), table.sums)
    names = tuple(None if np.isnan(value) else value_name(value, False) for value in table.cells)
    return OneWay(Labels(np.arange(len(names)), names), table.sums)
