"""Fine bands of some columns, as a basis for any function of one column.

A row is in one band of each column: S is (rows, bands), with one 1 for each column. A label's
bands are its levels, and a number's last band holds its missing values. The steps S C are another
basis of the same functions: a number's step k is 1 from its band k upwards.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.indicators import Indicators
from squashcli.numerics.kernel.labels import band_codes
from squashcli.squashing.engine.arrays import PoolColumn, RowArrays, Sample

_FEWEST_BANDS, _MOST_BANDS = 8, 256  # of a number
_DATE_BANDS = 160  # at least: a week each, for three years
# Of the prior for an analyst's cut, the part that is even over the edges and not over the rows.
# It is what serves the rare values in the tails of ages and counts.
_EVEN_CUTS = 0.3
FLAT_RIDGE = 1e-5  # on what is not a step, as a share of all information


@dataclass(frozen=True)
class StepBasis:
    places: list[int]  # of the columns, in `RowArrays.columns`
    edges: list[Floats | None]  # rising, and each band holds its upper edge; None for a label
    spans: list[slice]  # each column's bands
    shares: Floats  # (bands,) of the table

    def __len__(self) -> int:
        return len(self.shares)

    def indicators(self, rows: RowArrays) -> Indicators:
        """Return S."""
        codes = np.empty((len(rows), len(self.places)), np.int32)
        for column, place in enumerate(self.places):
            values, edges = rows.columns[place].values, self.edges[column]
            codes[:, column] = values if edges is None else band_codes(values, edges)
        codes += np.array([span.start for span in self.spans], np.int32)
        return Indicators(codes, len(self))

    @property
    def ordered(self) -> list[slice]:
        """The bands of each number, but for that of its missing values."""
        pairs = zip(self.spans, self.edges, strict=True)
        return [slice(span.start, span.stop - 1) for span, edges in pairs if edges is not None]

    def to_steps(self, sums: Floats) -> Floats:
        """C' sums: sums by band, along the first axis, become sums over steps."""
        result = np.array(sums, float, order="C")
        for span in self.ordered:
            result[span] = np.cumsum(result[span][::-1], 0)[::-1]
        return result

    def to_bands(self, coefficients: Floats) -> Floats:
        """C coefficients: those of the steps become a value for each band."""
        result = np.array(coefficients, float, order="C")
        for span in self.ordered:
            result[span] = np.cumsum(result[span], 0)
        return result

    def step_gram(self, indicators: Indicators, weights: Floats) -> Floats:
        """Return C'S'W S C."""
        return self.to_steps(self.to_steps(indicators.gram(weights)).T)

    @functools.cached_property
    def cut_prior(self) -> Floats:
        """(bands,): the probability that a cut of a number is at this step; 0 for what is none."""
        prior = np.zeros(len(self))
        for span in self.ordered:
            near = self.shares[span][1:] + self.shares[span][:-1]
            if len(near):
                by_rows = near / max(near.sum(), 1e-300)
                prior[span][1:] = _EVEN_CUTS / len(near) + (1 - _EVEN_CUTS) * by_rows
        return prior

    def penalty(self, cuts: float) -> Floats:
        """(bands,): a ridge on the steps that leaves a number about as free as this many cuts do.

        With c cuts and an information of 1, a step is in a model with probability c q, for the
        prior q, and then has a variance near 4 c. The ridge is the inverse of their product.
        """
        prior = self.cut_prior
        return np.where(prior > 0, 1 / (4 * cuts**2 * np.maximum(prior, 1e-300)), FLAT_RIDGE)

    def ranks(self) -> Floats:
        """(bands,): a number's mid-rank from 0 to 1, with 1/2 for a missing value."""
        ranks = np.full(len(self), 0.5)
        for span in self.ordered:
            shares = self.shares[span] / max(self.shares[span].sum(), 1e-300)
            ranks[span] = np.cumsum(shares) - shares / 2
        return ranks


def make_bands(sample: Sample, places: list[int], budget: int) -> StepBasis:
    """The numbers share `budget` bands equally, and pass on what they cannot use."""
    columns = [sample.rows.columns[place] for place in places]
    counts = np.array([len(np.unique(c.values)) for c in columns if not c.levels])
    caps = np.arange(_FEWEST_BANDS, _MOST_BANDS + 1)
    is_affordable = np.minimum(counts, caps[:, None]).sum(1) <= budget
    cap = int(caps[is_affordable].max(initial=_FEWEST_BANDS))
    # The sample favours the rows that matter, so its plain counts put more bands among those.
    density = sample.weights + sample.weights.mean()
    edges = [None if c.levels else _edges(c, density, cap) for c in columns]
    widths = [
        c.levels if upper is None else len(upper) + 2
        for c, upper in zip(columns, edges, strict=True)
    ]
    starts = list(itertools.accumulate(widths, initial=0))
    spans = list(itertools.starmap(slice, itertools.pairwise(starts)))
    codes = StepBasis(places, edges, spans, np.zeros(starts[-1])).indicators(sample.rows).codes
    shares = np.bincount(codes.ravel(), np.repeat(sample.weights, len(places)), starts[-1])
    return StepBasis(places, edges, spans, shares / sample.weights.sum())


def _edges(column: PoolColumn, density: Floats, count: int) -> Floats:
    """A band for each value if they are few. Otherwise, near quantiles, the roundest values, as
    those are where people cut; and a band of its own for any value that many rows share."""
    count = max(count, _DATE_BANDS) if column.is_date else count
    is_there = np.isfinite(column.values)
    distinct, codes = np.unique(column.values[is_there], return_inverse=True)
    if len(distinct) <= count:
        return distinct[:-1]
    totals = np.bincount(codes, density[is_there])
    reached = np.cumsum(totals) / totals.sum()
    quantiles = np.unique(distinct[np.searchsorted(reached, (np.arange(count) + 0.5) / count)])
    common = np.flatnonzero(totals > totals.sum() / count)
    around = np.r_[distinct[common], distinct[np.maximum(common - 1, 0)]]
    edges = np.r_[roundest(quantiles[:-1], quantiles[1:]), quantiles[-1], around]
    # Of edges with no value between them, the last is the roundest or as good.
    below = np.searchsorted(distinct, edges := np.unique(edges), "right")
    return edges[np.diff(below, append=len(distinct)) > 0]


def roundest(low: Floats, high: Floats) -> Floats:
    """Find in each [low, high) a number with the fewest digits, where a 5 is half a digit."""
    found, exponent = low.copy(), np.floor(np.log10(np.maximum(high - low, 1e-300)))
    for more, multiple in itertools.product((0, 1, 2, 3), (1, 5)):
        up, down = 10 ** np.maximum(exponent + more, 0), 10 ** np.maximum(-exponent - more, 0)
        rounded = np.ceil(low * down / up / multiple) * multiple * up / down
        found = np.where((low <= rounded) & (rounded < high), rounded, found)
    return found
