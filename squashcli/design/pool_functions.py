"""The functions on which one class of the pool is calibrated, as many as its rows can carry.

They are the design's columns times a few multipliers, and each number's bands times the numbers
that the pass summed by band. Only rows that were not sure to be drawn count: no other weight moves.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import STRATA, Frame
from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.calibration.raking import Core, Margin
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.kernel.labels import band_codes
from squashcli.sums.exact import Sums

# Meeting m totals on n rows adds about m / n to the variance of everything else.
_ROWS_PER_FUNCTION = 8  # of the design's
_ROWS_PER_BAND_FUNCTION = 25
_ROWS_PER_MULTIPLIER = 4  # that a level needs for each multiplier but the first
_MOST_BANDS = 250  # of a number; finer ones cost time, and what they leave out is next to nothing
_MOST_CORE = 1000  # functions solved together, at a cost of their cube
_MOST_CORE_LEVELS = 800  # functions of labels among them; further labels become margins
_NEW_PART = 1e-9  # of a multiplier's mean square, below which it repeats the earlier ones


@dataclass(frozen=True)
class ClassFunctions:
    core: Core
    margins: list[Margin]
    directions: Floats  # (p, K): the design's multipliers are x times these


def orthonormal(values: Floats, weights: Floats) -> Floats:
    """T, for which the columns of `values` T are those of Gram and Schmidt, without repeats."""
    second = values.T * weights @ values / weights.sum()
    basis = np.zeros((len(second), 0))
    for place in range(len(second)):
        new = np.eye(len(second))[place] - basis @ (basis.T @ second[place])
        if (square := new @ second @ new) > _NEW_PART * second[place, place]:
            basis = np.c_[basis, new / np.sqrt(square)]
    return basis


def design_functions(
    x: CodedMatrix, directions: Floats, products: Floats, weights: Floats, is_free: Mask
) -> ClassFunctions:
    """`directions` (p, K) are the multipliers, the intercept first and the least useful last.

    `products` (p, p) are the class's exact sums, on the scale of `weights`.
    """
    support = _support(x, is_free)
    directions = directions @ orthonormal(x.times(directions), weights)
    is_known = np.isnan(products) @ (directions != 0) == 0
    is_used = is_known & _carried(support, is_known.shape[1])
    affordable = np.cumsum(is_used.sum(0)) <= is_free.sum() / _ROWS_PER_FUNCTION
    count = max(1, min(affordable.sum(), _MOST_CORE // len(x.number_columns)))
    directions, is_used = directions[:, :count], is_used[:, :count]
    multipliers, targets = x.times(directions), np.nan_to_num(products) @ directions

    plain = sorted(
        (term for term in x.labels if term.factor is None), key=lambda term: len(term.columns)
    )
    functions = np.cumsum([len(label.columns) * count for label in plain])
    in_core, margins = np.ones(x.width, bool), []
    for label in plain[int((functions <= _MOST_CORE_LEVELS).sum()) :]:
        in_core[label.columns] = False
        known = np.flatnonzero(is_known[label.columns, :count].all(0))
        by_level = targets[label.columns][:, known]
        by_level = np.vstack([by_level, targets[0, known] - by_level.sum(0)])
        margins.append(_label_margin(label.codes, multipliers.T[known], by_level, is_free))
    at = np.flatnonzero(in_core)
    core = Core(x.select(at), multipliers, targets[at], is_used[at], support[at])
    return ClassFunctions(core, margins, directions)


def _support(x: CodedMatrix, is_free: Mask) -> Floats:
    """The free rows in which each column is not zero."""
    present = CodedMatrix(
        x.numbers != 0,
        x.number_columns,
        tuple(Levels(label.codes, label.columns) for label in x.labels),
    )
    return present.totals([is_free * 1.0])[:, 0]


def _label_margin(codes: Ints, multipliers: Floats, targets: Floats, is_free: Mask) -> Margin:
    """A level has as many multipliers as its rows carry. One without a row joins the commonest."""
    rows = np.bincount(codes[is_free], minlength=len(targets))
    kept, cells = np.unique(
        np.where(rows, np.arange(len(rows)), rows.argmax()), return_inverse=True
    )
    joined = np.stack([np.bincount(cells, column) for column in targets.T], 1)
    return Margin(
        cells.astype(np.int32)[codes], multipliers, joined, _carried(rows[kept], len(multipliers))
    )


def _carried(rows: Floats | Ints, multipliers: int) -> Mask:
    """(len(rows), multipliers): those that a column or level of so many rows is matched on."""
    return rows[:, None] > _ROWS_PER_MULTIPLIER * np.arange(multipliers)


def stratum_margin(frame: Frame, sums: Sums, place: int, is_free: Mask) -> list[Margin]:
    """The strata's weights within the class at `place`."""
    strata = sums.levels.get(STRATA)
    if strata is None:
        return []
    codes, targets = frame.labels[STRATA].lookup(strata.names), strata.weight[place, :, None]
    return [_label_margin(codes, np.ones((1, frame.size)), targets / sums.weight[place], is_free)]


def band_margins(
    frame: Frame,
    sums: Sums,
    place: int,
    curved: tuple[str, ...],
    banded: tuple[str, ...],
    weights: Floats,
    is_free: Mask,
) -> list[Margin]:
    """Band the `curved` numbers, for the rows of the class at `place`, whose weights sum to 1."""
    if not curved:
        return []
    summed = [0, *(1 + sums.banded.index(name) for name in banded)]
    multipliers, transform = band_multipliers(frame, banded, weights)
    least = len(curved) * len(multipliers) * _ROWS_PER_BAND_FUNCTION
    least = max(least, int(is_free.sum()) // _MOST_BANDS + 1)
    margins = []
    for name in curved if is_free.sum() >= 2 * least else ():
        numbers, bands = frame.numbers[name], sums.bands[name]
        ends = _band_ends(np.searchsorted(np.sort(numbers[is_free]), bands.upper, "right"), least)
        if len(ends) > 1:
            codes = np.minimum(band_codes(numbers, bands.upper[ends[:-1]]), len(ends) - 1)
            by_band = bands.sums[place][:, summed] / sums.weight[place]
            targets = np.add.reduceat(by_band, np.r_[0, ends[:-1] + 1]) @ transform
            margins.append(Margin(codes, multipliers, targets))
    return margins


def band_multipliers(
    frame: Frame, banded: tuple[str, ...], weights: Floats
) -> tuple[Floats, Floats]:
    """(K, rows): 1 and these numbers, orthonormal under weights of sum 1; and the map to them."""
    values = np.stack([np.ones(frame.size), *(np.nan_to_num(frame.numbers[n]) for n in banded)], 1)
    centre = np.eye(values.shape[1])  # a response near 1e9 would otherwise pass for a constant
    centre[0, 1:] = -(weights @ values[:, 1:])
    is_constant = np.r_[False, np.ptp(values[:, 1:], axis=0) == 0]
    centre = centre[:, ~is_constant]
    transform = centre @ orthonormal(values @ centre, weights)
    return np.ascontiguousarray((values @ transform).T), transform


def _band_ends(reached: Ints, least: int) -> Ints:
    """The last band of each run of bands with at least so many rows. `reached` is cumulative."""
    ends, before = [], 0
    while reached[-1] - before >= least:
        ends.append(int(np.searchsorted(reached, before + least)))
        before = reached[ends[-1]]
    return np.array([*ends[:-1], len(reached) - 1])
