"""One column's distribution in two weighted samples, on the same bins."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.tables.schema.labels import Labels, number_label

_BINS, _LEVELS, _TAIL = 16, 10, 0.01


@dataclass(frozen=True)
class Shares:
    """The share of all weight in each bin. A missing value is in no bin."""

    table: Floats
    squash: Floats
    edges: Floats | None = None  # of a histogram
    names: tuple[str, ...] = ()  # or of levels
    is_time: bool = False  # the edges are seconds since 1970

    @property
    def missing(self) -> tuple[float, float]:
        return abs(round(1 - self.table.sum(), 10)), abs(round(1 - self.squash.sum(), 10))

    @property
    def largest_gap(self) -> float:
        return float(np.abs(self.table - self.squash).max(initial=0))


def _shares(bins: Ints, weights: Floats, count: int) -> Floats:
    """A bin of -1 is a missing value."""
    return np.bincount(bins + 1, weights, count + 1)[1:] / weights.sum()


def number_shares(values: tuple[Floats, Floats], weights: tuple[Floats, Floats]) -> Shares:
    """Each pair is the table's, then the squash's. The end bins take the far tails."""
    is_finite = np.isfinite(values[0])
    present = values[0][is_finite]
    distinct = np.unique(np.r_[present, values[1][np.isfinite(values[1])]])
    edges, names = None, tuple(map(number_label, distinct[: _LEVELS + 1].tolist()))
    cuts = distinct[1:]
    if len(distinct) > _LEVELS and len(present):
        low, high = np.quantile(
            present, [_TAIL, 1 - _TAIL], weights=weights[0][is_finite], method="inverted_cdf"
        )
        low, high = (low, high) if low < high else (distinct[0], distinct[-1])
        edges, names = np.linspace(low, high, _BINS + 1), ()
        if (distinct == np.round(distinct)).all() and high - low < 1e6:
            # Bins that hold equally many whole numbers, or the histogram would be a comb.
            step = np.ceil((high - low + 1) / _BINS)
            edges = low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
        cuts = edges[1:-1]
    count = len(cuts) + bool(len(distinct))
    table, squash = (
        _shares(np.where(np.isfinite(x), np.searchsorted(cuts, x, "right"), -1), w, count)
        for x, w in zip(values, weights, strict=True)
    )
    return Shares(table, squash, edges, names)


def level_shares(labels: tuple[Labels, Labels], weights: tuple[Floats, Floats]) -> Shares:
    """The table's commonest levels, then all others as one."""
    names = labels[0].names
    totals = np.bincount(labels[0].codes, weights[0], len(names))
    known = [str(names[at]) for at in np.argsort(-totals, kind="stable") if names[at] is not None]
    shown = tuple(known[:_LEVELS])
    table, squash = (
        _shares(side.lookup((None, *shown), len(shown) + 1) - 1, w, len(shown) + 1)
        for side, w in zip(labels, weights, strict=True)
    )
    if len(known) > _LEVELS:
        return Shares(table, squash, names=(*shown, f"({len(known) - _LEVELS:,} others)"))
    return Shares(table[:-1], squash[:-1], names=shown)
