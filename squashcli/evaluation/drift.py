"""The population stability index: sum (a - b) log(a / b) over two tables' shares of each group."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import in_order
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import DECILES, Grouping, OneWay, grouping, on_grid, quantile_cuts
from squashcli.numerics.arrays import Floats
from squashcli.tables.schema.labels import Labels

# A group that should hold this many rows is empty by chance once in 500 million tables.
_TELLING_ROWS = 20
# The share of such a group when it is empty: losing a level of 1% then passes the usual limit, 0.1.
_LOST_SHARE = 1e-7
_TIED_GROUPS = 5


@dataclass(frozen=True)
class Drift:
    psi: float
    names: list[str]
    shares: Floats  # (groups, 2): now, and in the reference
    lost: list[str]  # groups whose absence is no chance
    new: list[str]


def drift(now: OneWay, reference: OneWay, rows: tuple[int, int], by: ByColumn) -> Drift:
    """`rows` are the counts behind the two tables, by which chance is judged."""
    if isinstance(now.cells, Labels) or isinstance(reference.cells, Labels):
        names, shares = _level_shares(now, reference, rows)
    else:
        names, shares = _band_shares(now, reference, by)
    is_held = shares.any(1)
    names, shares = [names[at] for at in np.flatnonzero(is_held)], shares[is_held]
    is_gone = (shares == 0) & (shares[:, ::-1] * min(rows) >= _TELLING_ROWS)
    by_chance = np.minimum(0.5 / np.array(rows), shares[:, ::-1])
    a, b = np.where(shares > 0, shares, np.where(is_gone, _LOST_SHARE, by_chance)).T
    lost, new = ([names[at] for at in np.flatnonzero(own)] for own in is_gone.T)
    return Drift(float((a - b) @ np.log(a / b)), names, shares, lost, new)


def _shares(tables: list[OneWay], groups: Grouping) -> tuple[list[str], Floats]:
    weights = np.column_stack([table.by(groups)[1][:, 0] for table in tables])
    return tables[0].by(groups)[0], weights / weights.sum(0)


def _band_shares(now: OneWay, reference: OneWay, by: ByColumn) -> tuple[list[str], Floats]:
    """In the reference's deciles. Where most rows share one value, the others are parted too."""
    now, reference = on_grid(now, reference.precision), on_grid(reference, now.precision)
    factor = by.factor
    if not factor.cuts:
        cuts, weight = quantile_cuts(reference, factor.count or DECILES), reference.sums[:, :1]
        is_tie = weight > weight.sum() / 2
        if is_tie.any():
            others = dataclasses.replace(reference, sums=weight * ~is_tie)
            cuts = np.r_[cuts, quantile_cuts(others, _TIED_GROUPS)]
        # The ends of the reference's range are cuts too, or nothing would show beyond a flag's 1.
        values = np.asarray(reference.cells)[weight[:, 0] > 0]
        if len(values := values[~np.isnan(values)]) and len(values) <= DECILES:
            below = np.asarray(now.cells)[np.asarray(now.cells) < values[0]]
            cuts = np.r_[below[-1:], values]
        factor = dataclasses.replace(factor, cuts=tuple(np.unique(cuts)), count=DECILES)
    return _shares([now, reference], grouping(reference, factor, by.kind == "date"))


def _level_shares(
    now: OneWay, reference: OneWay, rows: tuple[int, int]
) -> tuple[list[str], Floats]:
    """Levels too rare to be judged alone are pooled: those hardly seen before, and the rest."""
    tables = [_as_labels(now), _as_labels(reference)]
    levels = in_order(n for t in tables if isinstance(t.cells, Labels) for n in t.cells.names)
    names, shares = _shares(tables, Grouping(tuple(name for name in levels if name is not None)))
    is_rare = shares.max(1) * min(rows) < _TELLING_ROWS
    is_rare[-1] = False  # the missing
    is_unseen = is_rare & (shares[:, 1] * rows[1] < 1.5)
    pooled = [shares[is_rare & ~is_unseen].sum(0), shares[is_unseen].sum(0)]
    common = [names[at] for at in np.flatnonzero(~is_rare)]
    return [*common, "(rare)", "(rare and new)"], np.vstack([shares[~is_rare], *pooled])


def _as_labels(table: OneWay) -> OneWay:
    """Numbers where the other table has labels; or a column without values, which has no type."""
    if isinstance(table.cells, Labels):
        return table
    return OneWay(Labels(np.isnan(table.cells).astype(np.intp), ("(numbers)", None)), table.sums)
