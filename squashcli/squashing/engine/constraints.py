"""The hard functions, whose means a squash keeps exactly, in tiers."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.calibration.whitening import tiered_whitener
from squashcli.numerics.coded import Levels
from squashcli.numerics.parallel import block_sum
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample
from squashcli.squashing.engine.pool_fit import Fit, PoolModel

# Tiers; the last is given up first. THIN holds the class-wise counts of thin levels, and UNANSWERED
# the means of the rows without a response.
COUNTS, SCORE, MEANS, THIN, UNANSWERED = range(5)
_MOST_FUNCTIONS = 1600  # the solver's cost grows as their square
_ROWS_PER_PRODUCT = 4  # of the squash, for each covariance that is kept exactly
# A column's mean squared residual, against that of all rows. Below it, its level is separated.
_SEPARATED = 1e-5
# A level with fewer rows in the squash is thin. It seldom has weights for its count, its score and
# its sum of the response too, so that sum is left to the soft functions.
THIN_ROWS = 12
_LONG_LABEL = 60  # levels, from which the solver gains by taking them one by one
_BLOCK_ROWS = 8192
_INTERCEPT = np.zeros(1, np.intp)


@dataclass(frozen=True)
class Group:
    """Some columns of v times each of m multipliers."""

    tier: int
    columns: Ints
    multipliers: Callable[[RowArrays], Floats]  # (rows, m)
    means: Floats  # (m, columns); NaN for a product that is left out

    @functools.cached_property
    def is_used(self) -> Mask:
        return ~np.isnan(self.means)

    def __len__(self) -> int:
        return int(self.is_used.sum())

    def within(self, columns: Ints, invert: bool = False) -> Group:
        keep = np.isin(self.columns, columns, invert=invert)
        return dataclasses.replace(self, columns=self.columns[keep], means=self.means[:, keep])


@dataclass(frozen=True)
class HardFunctions:
    groups: list[Group]

    def __len__(self) -> int:
        return sum(map(len, self.groups))

    def multipliers(self, rows: RowArrays) -> Floats:
        return np.hstack([group.multipliers(rows) for group in self.groups])

    def values(self, rows: RowArrays) -> Floats:
        """Return the functions less their targets: (rows, functions)."""
        values, start = np.empty((len(rows), len(self))), 0
        for group in self.groups:
            v = rows.v.select(group.columns).dense()
            for by, means in zip(group.multipliers(rows).T, group.means, strict=True):
                is_used = ~np.isnan(means)
                span = slice(start, start := start + is_used.sum())
                values[:, span] = v.compress(is_used, 1) * by[:, None] - means[is_used]
        return values

    def columns(self) -> Ints:
        """Return the column of v behind each function."""
        return np.concatenate([g.columns[np.nonzero(g.is_used)[1]] for g in self.groups])

    def whitener(self, samples: Sequence[Sample]) -> tuple[Floats, Ints]:
        """Return a rotation to unit covariance on the samples, and each new direction's tier."""
        sums = sum(map(self._moments, samples), np.zeros(())) / len(samples)
        covariance = sums[:-1] - np.outer(sums[-1], sums[-1])
        targets = np.concatenate([group.means[group.is_used] for group in self.groups])
        rounding = 1e-10 * np.diag(sums[:-1]) + 1e-20 * targets**2 + 1e-26
        varies = np.diag(covariance) > rounding
        tiers = np.repeat([group.tier for group in self.groups], list(map(len, self.groups)))
        return tiered_whitener(covariance * varies * varies[:, None], tiers)

    def _moments(self, sample: Sample) -> Floats:
        """Return the second moments, and below them the means."""
        roots = np.sqrt(sample.weights / sample.weights.sum())

        def part(rows: slice) -> Floats:
            values = self.values(sample.rows.take(rows))
            values *= roots[rows, None]
            return np.vstack([values.T @ values, roots[rows] @ values])

        return block_sum(part, len(roots))


@dataclass(frozen=True)
class Constraints:
    """All that `auto` keeps exactly, but for the strata's counts."""

    whole: HardFunctions
    long: int | None  # the place among v's labels of one that the solver takes level by level

    def dense(self, rows: RowArrays) -> HardFunctions:
        """Leave out the long label's functions."""
        if self.long is None:
            return self.whole
        columns = rows.v.labels[self.long].columns
        return HardFunctions([group.within(columns, invert=True) for group in self.whole.groups])

    def by_level(self, label: Levels) -> tuple[Floats, Ints]:
        """Return the means of a label's functions, (levels, multipliers) with NaN where there is
        none, and each multiplier's tier."""
        parts = []
        for group in (group.within(label.columns) for group in self.whole.groups):
            parts.append(np.full((len(label.columns), len(group.means)), np.nan))
            parts[-1][np.searchsorted(label.columns, group.columns)] = group.means.T
        tiers = [group.tier for group in self.whole.groups for _ in group.means]
        return np.hstack(parts), np.array(tiers)


def long_label(pool: PoolArrays) -> int | None:
    """Find the plain label with the most levels, if they are many and there are no strata."""
    levels = [len(label.columns) * (label.factor is None) for label in pool.rows.v.labels]
    is_long = max(levels, default=0) >= _LONG_LABEL and not len(pool.stratum_shares)
    return int(np.argmax(levels)) if is_long else None


def _exact_group(
    pool: PoolArrays, tier: int, columns: Ints, classes: Sequence[int], by: int = 0
) -> Group:
    """Make columns times the number column `by`, within some classes, where the mean is known."""
    place = int(np.flatnonzero(pool.rows.v.number_columns == by)[0])
    is_within = np.isin(np.arange(len(pool.exact)), classes)

    def multipliers(rows: RowArrays) -> Floats:
        return (rows.v.numbers[:, place] * is_within[rows.classes])[:, None]

    return Group(tier, columns, multipliers, pool.exact[classes, by].sum(0)[None, columns])


def count_groups(pool: PoolArrays) -> list[Group]:
    return [_exact_group(pool, COUNTS, _INTERCEPT, [place]) for place in range(len(pool.exact))]


def mean_groups(pool: PoolArrays, by_class: bool, thin: Sequence[int] = ()) -> list[Group]:
    """Make the means of the columns, and their products with the response and the exposure.

    A count's classes (zero or not) are matched one by one only if `by_class`, as in the paper.
    The `thin` columns get no products.
    """
    columns, known = np.arange(pool.rows.v.width), list(range(pool.known_classes))
    ample, few = np.delete(columns, list(thin)), columns[list(thin)]
    if pool.is_classification or (by_class and len(known) > 1):
        largest_first = sorted(known, key=lambda place: -pool.class_shares[place])
        groups = [_exact_group(pool, MEANS, ample, [place]) for place in largest_first]
        if by_class:
            return groups
        if len(few):
            groups.append(_exact_group(pool, MEANS, few, known))
            groups += [_exact_group(pool, THIN, few, [place]) for place in largest_first[1:]]
    else:
        groups = [_exact_group(pool, MEANS, columns, known)]
    return groups + [_exact_group(pool, MEANS, ample, known, by) for by in columns[pool.width :]]


def _thin_levels(pool: PoolArrays, inclusion: Floats) -> list[int]:
    return [
        column
        for label in pool.rows.v.labels
        for column, rows in zip(label.columns, np.bincount(label.codes, inclusion), strict=False)
        if rows < THIN_ROWS
    ]


def _covariance_groups(pool: PoolArrays, rows: int) -> list[Group]:
    """Make the products of the numbers, and of their flags too, as far as the rows afford them."""
    numbers, known = pool.number_columns, list(range(pool.known_classes))
    for columns in (np.sort(np.r_[numbers, pool.flag_columns]), numbers):
        if len(columns) * (len(columns) + 1) / 2 <= rows / _ROWS_PER_PRODUCT:
            return [_exact_group(pool, MEANS, columns[columns >= c], known, c) for c in columns]
    return []


def _score_group(pool: PoolArrays, model: PoolModel, fit: Fit) -> Group:
    """Make x times each residual, but where a separated level leaves next to no residual."""
    x = pool.rows.leading(len(model.beta))
    score = x.cross(fit.residual, pool.weights).T

    def squares_of(at: slice) -> Floats:
        values = np.c_[fit.residual[at] ** 2, np.ones(at.stop - at.start)]
        return x.take(at).squared().cross(values, pool.weights[at]).T

    squares = block_sum(squares_of, len(x), _BLOCK_ROWS)
    noise = squares[:-1]
    counts = noise > np.maximum(_SEPARATED * noise[:, :1], 1e-14) * squares[-1]
    means = np.where(counts, score, np.nan)
    return Group(SCORE, np.arange(x.width), lambda rows: model.at(rows).residual, means)


def _total_group(pool: PoolArrays, place: int) -> Group:
    """Make a further model's weight, exposure and response."""

    def multipliers(rows: RowArrays) -> Floats:
        response = rows.responses[place]
        exposure = response.offset if response.family.is_linear else np.exp(response.offset)
        return np.c_[np.ones(len(rows)), exposure, response.y] * response.prior[:, None]

    return Group(MEANS, _INTERCEPT, multipliers, (pool.weights @ multipliers(pool.rows))[:, None])


def constraints(
    pool: PoolArrays, fits: list[tuple[PoolModel, Fit]], inclusion: Floats, with_covariances: bool
) -> Constraints:
    """Choose, for rows drawn with these chances, the groups of the first tiers that the solver can
    afford. The summary names the means that are then off."""
    groups = [_score_group(pool, *pair) for pair in fits]
    groups += mean_groups(pool, False, _thin_levels(pool, inclusion))
    groups += [_total_group(pool, place) for place in range(1, len(pool.rows.responses))]
    if pool.known_classes < len(pool.exact):
        groups.append(_exact_group(pool, UNANSWERED, pool.number_columns, [pool.known_classes]))
    if with_covariances:
        groups += _covariance_groups(pool, round(inclusion.sum()))
    kept, room, long = count_groups(pool), _MOST_FUNCTIONS, long_label(pool)
    free = _INTERCEPT[:0] if long is None else pool.rows.v.labels[long].columns
    for group in groups:
        if (cost := len(group.within(free, invert=True))) <= room:
            kept.append(group)
            room -= cost
    return Constraints(HardFunctions(kept), long)
