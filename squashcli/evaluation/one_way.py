"""One-way tables: sums by the levels or bands of one column."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import in_order
from squashcli.columns.spelling import level_names
from squashcli.columns.terms import Factor
from squashcli.numerics.arrays import Floats
from squashcli.numerics.quantiles import band_cuts
from squashcli.sums.bands import EXACT, MOST_BANDS, fitting_precision, upper_edges
from squashcli.tables.schema.labels import Labels, number_label

Values = Floats | Labels  # a column: NaN, or the level None, is missing
DECILES = 10
FEW_VALUES = 24  # hours, months and small counts get a group each
_SECONDS = 86_400


@dataclass(frozen=True)
class OneWay:
    """Sums by cell: a level, a value, or a fine band that its upper edge stands for."""

    cells: Values
    sums: Floats  # (cells, m); the first column is the weight
    precision: int = EXACT  # of the bands; see sums/bands.py

    def collected(self) -> OneWay:
        """Add up equal cells, in order, and put a number's in a bounded count of fine bands."""
        cells, precision = self.cells, self.precision
        if isinstance(cells, Labels):
            names = in_order(cells.names[code] for code in np.unique(cells.codes))
            codes, cells = cells.lookup(names), Labels(np.arange(len(names)), names)
        else:
            distinct, codes = np.unique(upper_edges(cells, precision), return_inverse=True)
            precision = fitting_precision(distinct, precision, MOST_BANDS)
            cells, places = np.unique(upper_edges(distinct, precision), return_inverse=True)
            codes = places[codes]
        return OneWay(cells, _added(codes, self.sums, codes.max(initial=-1) + 1), precision)

    def merge(self, other: OneWay) -> OneWay:
        a, b = self.cells, other.cells
        cells: Values
        if isinstance(a, Labels) and isinstance(b, Labels):
            cells = Labels(np.r_[a.codes, len(a.names) + b.codes], a.names + b.names)
        else:
            cells = np.r_[a, b]
        precision = min(self.precision, other.precision)
        return OneWay(cells, np.r_[self.sums, other.sums], precision).collected()

    def present(self) -> tuple[Floats, Floats]:
        """A number's values that have any weight, and their weights."""
        assert not isinstance(self.cells, Labels)
        is_present = ~np.isnan(self.cells) & (self.sums[:, 0] > 0)
        return self.cells[is_present], self.sums[is_present, 0]

    def by(self, grouping: Grouping) -> tuple[list[str], Floats]:
        """The names of all the groups, and their sums."""
        groups = grouping.labels(self.cells)
        names = level_names(groups.names)
        return names, _added(groups.codes, self.sums, len(names))


def _added(codes: np.ndarray, sums: Floats, count: int) -> Floats:
    return np.column_stack([np.bincount(codes, column, count) for column in sums.T]).astype(float)


@dataclass(frozen=True)
class Grouping:
    """Bands that are closed above, or, without `cuts`, levels. The last group is the missing."""

    names: tuple[str, ...]
    cuts: Floats | None = None

    def labels(self, values: Values) -> Labels:
        names = (*self.names, None)
        if isinstance(values, Labels):
            return Labels(values.lookup(names, len(self.names)), names)
        assert self.cuts is not None
        codes = np.searchsorted(self.cuts, values)
        return Labels(np.where(np.isnan(values), len(self.names), codes), names)


def grouping(table: OneWay, factor: Factor, is_date: bool = False) -> Grouping:
    """Group a collected table by the factor's bands, or else value by value, or in deciles."""
    if isinstance(table.cells, Labels):
        return Grouping(tuple(name for name in table.cells.names if name is not None))
    values = table.present()[0]
    if factor.cuts:
        cuts = np.unique(upper_edges(np.array(factor.cuts), table.precision))
    elif not factor.count and table.precision == EXACT and len(values) <= FEW_VALUES:
        return Grouping(tuple(value_name(value, is_date) for value in values), values[:-1])
    else:
        cuts = table_cuts(table, factor.count or DECILES)
    return bands_at(cuts, is_date)


def bands_at(cuts: Floats, is_date: bool) -> Grouping:
    edges = ["-inf", *(value_name(cut, is_date) for cut in cuts), "inf"]
    return Grouping(tuple(f"({edges[at]}, {edges[at + 1]}]" for at in range(len(cuts) + 1)), cuts)


def table_cuts(table: OneWay, count: int) -> Floats:
    """The cuts of about `count` bands, as far as a collected table's fine bands allow."""
    values, weights = table.present()
    return band_cuts(values, weights, count)


def grouping_in_deciles(table: OneWay) -> Grouping:
    """Group a number by its deciles, however few its values, and a label by its levels."""
    return grouping(table, Factor("", function="bands", count=DECILES))


def on_grid(table: OneWay, precision: int) -> OneWay:
    return dataclasses.replace(table, precision=min(precision, table.precision)).collected()


def value_name(value: float, is_date: bool) -> str:
    """A date's value is its days since 1970."""
    if not is_date:
        return number_label(float(value))
    moment = str(np.datetime64(round(value * _SECONDS), "s"))
    return moment.replace("T", " ").removesuffix(" 00:00:00")
