"""The hard functions, whose means a squash keeps exactly, in tiers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.whitening import tiered_whitener
from squashcli.numerics.parallel import block_sum
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample
from squashcli.squashing.engine.pilot import Pilot

# Tiers; the last is given up first. It holds the means of the rows without a response.
COUNTS, SCORE, MEANS, UNANSWERED = 0, 1, 2, 3
_MOST_FUNCTIONS = 1600  # the solver's cost grows as their square
_ROWS_PER_PRODUCT = 4  # of the squash, for each covariance that is kept exactly
# A column's mean squared residual, against that of all rows. Below it, its level is separated.
_SEPARATED = 1e-5
# A level with fewer rows in the squash seldom has weights for its count, its score and its sum of
# the response too. That sum is then left to the soft functions.
_ROWS_FOR_PRODUCTS = 12
_INTERCEPT = np.zeros(1, np.intp)


@dataclass(frozen=True)
class Group:
    """Some columns of v times each of m multipliers."""

    tier: int
    columns: Ints
    multipliers: Callable[[RowArrays], Floats]  # (rows, m)
    means: Floats  # (m, columns); NaN for a product that is left out

    @property
    def is_used(self) -> np.ndarray:
        return ~np.isnan(self.means)

    def __len__(self) -> int:
        return int(self.is_used.sum())


@dataclass(frozen=True)
class HardFunctions:
    groups: list[Group]

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    def values(self, rows: RowArrays) -> Floats:
        """(rows, functions), less their targets."""
        v, values, start = rows.v.dense(), np.empty((len(rows), len(self))), 0
        for group in self.groups:
            for by, means in zip(group.multipliers(rows).T, group.means, strict=True):
                is_used = ~np.isnan(means)
                span = slice(start, start := start + is_used.sum())
                values[:, span] = v.take(group.columns[is_used], 1) * by[:, None] - means[is_used]
        return values

    def times(self, rows: RowArrays, coefficients: Floats) -> Floats:
        """(rows,): `values` times the coefficients, but for a constant, and never written out."""
        total, start = np.zeros(len(rows)), 0
        for group in self.groups:
            own, matrix = np.zeros(group.means.shape), np.zeros((rows.v.width, len(group.means)))
            own[group.is_used] = coefficients[start : (start := start + len(group))]
            matrix[group.columns] = own.T
            total += (rows.v.times(matrix) * group.multipliers(rows)).sum(1)
        return total

    def columns(self) -> Ints:
        """The column of v behind each function."""
        return np.concatenate([g.columns[np.nonzero(g.is_used)[1]] for g in self.groups])

    def whitener(self, samples: Sequence[Sample]) -> tuple[Floats, Ints]:
        """A rotation to unit covariance on the samples together, and each new direction's tier."""
        sums = sum(map(self._moments, samples), np.zeros(())) / len(samples)
        covariance = sums[:-1] - np.outer(sums[-1], sums[-1])
        targets = np.concatenate([group.means[group.is_used] for group in self.groups])
        rounding = 1e-10 * np.diag(sums[:-1]) + 1e-20 * targets**2 + 1e-26
        varies = np.diag(covariance) > rounding
        tiers = np.repeat([group.tier for group in self.groups], list(map(len, self.groups)))
        return tiered_whitener(covariance * varies * varies[:, None], tiers)

    def _moments(self, sample: Sample) -> Floats:
        """(functions + 1, functions): the second moments, and then the means."""
        roots = np.sqrt(sample.weights / sample.weights.sum())

        def part(rows: slice) -> Floats:
            values = self.values(sample.rows.take(rows))
            values *= roots[rows, None]
            return np.vstack([values.T @ values, roots[rows] @ values])

        return block_sum(part, len(roots))


def _exact_group(
    pool: PoolArrays, tier: int, columns: Ints, classes: Sequence[int], by: int = 0
) -> Group:
    """Columns times the number column `by`, within some classes, where the mean is known."""
    place = int(np.flatnonzero(pool.rows.v.number_columns == by)[0])

    def multipliers(rows: RowArrays) -> Floats:
        return (rows.v.numbers[:, place] * np.isin(rows.classes, classes))[:, None]

    return Group(tier, columns, multipliers, pool.exact[classes, by].sum(0)[None, columns])


def count_groups(pool: PoolArrays) -> list[Group]:
    """Of the classes. The solver meets the strata's counts by itself."""
    return [_exact_group(pool, COUNTS, _INTERCEPT, [place]) for place in range(len(pool.exact))]


def mean_groups(pool: PoolArrays, by_class: bool, scarce: Sequence[int] = ()) -> list[Group]:
    """Means of the columns, and their products with the response and the exposure.

    A count's classes (zero or not) are matched one by one only if `by_class`, as in the paper.
    The `scarce` columns get no products.
    """
    columns, known = np.arange(pool.rows.v.width), list(range(pool.known_classes))
    if pool.is_classification or (by_class and len(known) > 1):
        largest_first = sorted(known, key=lambda place: -pool.class_shares[place])
        groups = [_exact_group(pool, MEANS, columns, [place]) for place in largest_first]
        if by_class:
            return groups
    else:
        groups = [_exact_group(pool, MEANS, columns, known)]
    extras, ample = columns[pool.width :].tolist(), np.setdiff1d(columns, scarce).astype(np.intp)
    return groups + [_exact_group(pool, MEANS, ample, known, by) for by in extras]


def _scarce_levels(pool: PoolArrays, inclusion: Floats) -> list[int]:
    return [
        column
        for label in pool.rows.v.labels
        for column, rows in zip(label.columns, np.bincount(label.codes, inclusion), strict=False)
        if rows < _ROWS_FOR_PRODUCTS
    ]


def _covariance_groups(pool: PoolArrays, rows: int) -> list[Group]:
    """Products of the numbers, and of their flags too, as far as the rows can afford them."""
    numbers, known = pool.number_columns, list(range(pool.known_classes))
    for columns in (np.sort(np.r_[numbers, pool.flag_columns]), numbers):
        if len(columns) * (len(columns) + 1) / 2 <= rows / _ROWS_PER_PRODUCT:
            return [_exact_group(pool, MEANS, columns[columns >= c], known, c) for c in columns]
    return []


def _score_group(pool: PoolArrays, pilot: Pilot) -> Group:
    """x times each residual, but where a separated level leaves next to no residual."""
    width = len(pilot.beta)

    def part(rows: slice) -> Floats:
        own, weights = pool.rows.take(rows), pool.weights[rows]
        x, residual = own.leading(width), pilot.at(own).residual
        squares = x.squared().cross(np.c_[residual**2, np.ones(len(x))], weights)
        return np.hstack([x.cross(residual, weights), squares])

    sums = block_sum(part, len(pool)).T
    score, noise = np.split(sums[:-1], 2)
    counts = noise > np.maximum(_SEPARATED * noise[:, :1], 1e-14) * sums[-1]
    means = np.where(counts, score, np.nan)
    return Group(SCORE, np.arange(width), lambda rows: pilot.at(rows).residual, means)


def _total_group(pool: PoolArrays, place: int) -> Group:
    """A further model's weight, exposure and response."""

    def multipliers(rows: RowArrays) -> Floats:
        own = rows.responses[place]
        exposure = own.offset if own.family.is_linear else np.exp(own.offset)
        return np.c_[np.ones(len(rows)), exposure, own.y] * own.prior[:, None]

    return Group(MEANS, _INTERCEPT, multipliers, (pool.weights @ multipliers(pool.rows))[:, None])


def promised_functions(pool: PoolArrays, pilots: list[Pilot], inclusion: Floats) -> HardFunctions:
    """What `auto` keeps exactly in rows drawn with these probabilities: the groups of the first
    tiers that the solver can afford. The summary names the means that are then off."""
    groups = [_score_group(pool, pilot) for pilot in pilots]
    groups += mean_groups(pool, False, _scarce_levels(pool, inclusion))
    groups += [_total_group(pool, place) for place in range(1, len(pool.rows.responses))]
    if pool.known_classes < len(pool.exact):
        groups.append(_exact_group(pool, UNANSWERED, pool.number_columns, [pool.known_classes]))
    if not pilots:
        groups += _covariance_groups(pool, round(inclusion.sum()))
    kept, room = count_groups(pool), _MOST_FUNCTIONS
    for group in groups:
        if len(group) <= room:
            kept.append(group)
            room -= len(group)
    return HardFunctions(kept)
