"""A number's sums by fine band and class.

A band is named by its upper edge, and holds the values above the edge before it. While a number has
few values, each is its own edge. Otherwise the edges lie on a grid: between two neighbouring powers
of two, at the multiples of a round step (1 or 5 times a power of ten) of at most 2^-precision of
the lower one. So bands widen with a heavy tail, and zero has a band to itself.

Only bands that hold a row are kept, at the highest precision that leaves few enough of them, so a
column near 1e9 gets the digits that it needs. Each grid is part of all finer ones. The bands thus
depend on the set of values alone, and not on the order in which parts are merged.
"""

from __future__ import annotations

import bisect
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints

EXACT = 45  # the precision that stands for one band a value; finer steps would not be exact floats
MOST_BANDS = 2048  # most of a grid's lie in the tails and near zero, and a few hundred in the bulk
_FEWEST_BANDS = 128
_CELLS = 1 << 19  # bands of all numbers and classes together, which bounds a file's size
_TINY = 2.0**-200  # nearer to zero than this, a grid has one band on each side


def most_bands(numbers: int, classes: int) -> int:
    return int(np.clip(_CELLS // max(numbers * classes, 1), _FEWEST_BANDS, MOST_BANDS))


def _round_steps(exponents: Ints) -> tuple[Floats, Floats]:
    """The largest round step within 2^exponent, as a fraction whose parts are whole numbers."""
    decades = np.floor(exponents * np.log10(2))
    factors = np.where(5 * 10.0**decades <= 2.0**exponents, 5.0, 1.0)
    return factors * 10.0 ** np.maximum(decades, 0), 10.0 ** np.maximum(-decades, 0)


LOWEST_EXPONENT = -256
NUMERATORS, DENOMINATORS = _round_steps(np.arange(LOWEST_EXPONENT, 1024))


def upper_edges(values: Floats, precision: int) -> Floats:
    """The lowest edge of the grid that is not below each value. NaN stays."""
    if precision == EXACT:
        return values + 0.0  # one band for both zeros
    size = np.maximum(np.abs(values), _TINY)
    x = np.copysign(size, values)
    fraction, exponent = np.frexp(x)
    exponent = exponent - 1 - (fraction == 0.5)  # a power of two closes the octave below it
    at = exponent - precision - LOWEST_EXPONENT
    numerator, denominator = NUMERATORS[at], DENOMINATORS[at]
    count = np.rint(x * denominator / numerator)
    count += x > count * numerator / denominator
    octave_end = np.ldexp(np.where(x > 0, 2.0, -1.0), exponent)
    edges = np.minimum(count * numerator / denominator, octave_end)
    return np.where(values == 0, 0.0, edges)


@dataclass(frozen=True)
class Bands:
    precision: int
    upper: Floats  # (bands,) rising; a last one of NaN holds the rows where the number is missing
    sums: Floats  # (classes, bands, 1 + m): the weight, then the weighted sums of `Sums.banded`

    @property
    def weight(self) -> Floats:
        return self.sums[:, :, 0]

    @property
    def is_exact(self) -> bool:
        """Each band holds one value, which is its edge."""
        return self.precision == EXACT

    def places(self, values: Floats) -> Ints:
        """The band of each of the table's values."""
        return np.searchsorted(self.upper, upper_edges(values, self.precision))

    def at(self, precision: int) -> Bands:
        """On a grid that is no finer."""
        if precision == self.precision:
            return self
        return _collected(precision, upper_edges(self.upper, precision), self.sums)

    def within(self, most: int) -> Bands:
        return self.at(fitting_precision(self.upper, self.precision, most))

    def merge(self, other: Bands) -> Bands:
        """Both must have the same classes."""
        precision = min(self.precision, other.precision)
        a, b = self.at(precision), other.at(precision)
        return _collected(precision, np.r_[a.upper, b.upper], np.hstack([a.sums, b.sums]))


def fitting_precision(upper: Floats, precision: int, most: int) -> int:
    """The highest, up to their own, at which rising edges make at most so many bands; or 0."""
    if len(upper) <= most:
        return precision

    def count(trial: int) -> int:
        return len(np.unique(upper_edges(upper, trial)))

    return max(bisect.bisect_right(range(precision), most, key=count) - 1, 0)


def _collected(precision: int, edges: Floats, sums: Floats) -> Bands:
    """With the sums of equal edges added up."""
    if not len(edges):
        return Bands(precision, edges, sums)
    order = np.argsort(edges, kind="stable")
    upper, starts = np.unique(edges[order], return_index=True)
    return Bands(precision, upper, np.add.reduceat(sums[:, order], starts, axis=1))


def band_sums(values: Floats, codes: Ints, classes: int, terms: list[Floats], most: int) -> Bands:
    """`codes` are the rows' classes, and `terms` the 1 + m columns to add up."""
    distinct, inverse = np.unique(values + 0.0, return_inverse=True)
    precision = fitting_precision(distinct, EXACT, most)
    upper, places = np.unique(upper_edges(distinct, precision), return_inverse=True)
    cells = codes * len(upper) + places[inverse]
    sums = np.stack([np.bincount(cells, term, classes * len(upper)) for term in terms], -1)
    return Bands(precision, upper, sums.reshape(classes, len(upper), len(terms)).astype(float))
