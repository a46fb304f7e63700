"""The functions g whose means a squash keeps exactly, in the order in which they are given up."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Rows
from squashcli.numerics.calibration.whitening import tiered_whitener
from squashcli.numerics.parallel import block_sum, cross
from squashcli.squashing.engine.population import Population

COUNTS, SCORE, MEANS = 0, 1, 2  # tiers; the last is given up first
_MOST_FUNCTIONS = 1600


@dataclass(frozen=True)
class Group:
    """Some columns of the design (or the strata's indicators, for None) times one multiplier."""

    tier: int
    columns: Ints | None
    multiplier: Floats  # for each row of the pool
    target: Floats


@dataclass(frozen=True)
class Functions:
    population: Population
    groups: list[Group]

    @property
    def target(self) -> Floats:
        return np.concatenate([np.zeros(0), *(group.target for group in self.groups)])

    def values(self, rows: Rows) -> Floats:
        """(rows, functions), less their targets."""
        v, target = self.population.v[rows], self.target
        values, start = np.empty((len(v), len(target))), 0
        for group in self.groups:
            width = len(group.target)
            if group.columns is None:
                left = self.population.strata[rows, None] == np.arange(width)
            else:
                is_head = width and group.columns[-1] == width - 1
                left = v[:, :width] if is_head else v[:, group.columns]
            np.multiply(left, group.multiplier[rows, None], out=values[:, start : start + width])
            start += width
        values -= target
        return values

    def owners(self) -> list[str]:
        """The column or term behind each function."""
        names = self.population.design.owners
        names[0] = self.population.roles.response or names[0]
        return [
            "--strata" if group.columns is None else names[group.columns[place]]
            for group in self.groups
            for place in range(len(group.target))
        ]

    def whitener(self, mass: Floats) -> tuple[Floats, Ints]:
        """A rotation to unit covariance on the pool, and each new direction's tier."""

        def part(rows: slice) -> Floats:
            root = np.sqrt(mass[rows])
            values = self.values(rows)
            values *= root[:, None]
            return np.vstack([values.T @ values, root @ values])

        sums = block_sum(part, len(mass))
        covariance = sums[:-1] - np.outer(sums[-1], sums[-1])
        floor = 1e-10 * np.diag(sums[:-1]) + 1e-20 * self.target**2 + 1e-26
        varies = np.diag(covariance) > floor
        tiers = np.repeat([g.tier for g in self.groups], [len(g.target) for g in self.groups])
        return tiered_whitener(covariance * varies * varies[:, None], tiers)


def exact_group(
    population: Population, tier: int, columns: Ints, classes: list[int], by: int = 0
) -> Group:
    """Columns times the column `by`, within some classes; those with a known exact mean."""
    target = population.exact[classes, by].sum(0)[columns]
    multiplier = population.v[:, by] * np.isin(population.codes, classes)
    return Group(tier, columns[~np.isnan(target)], multiplier, target[~np.isnan(target)])


def pool_group(
    population: Population, tier: int, columns: Ints, multiplier: Floats, mass: Floats
) -> Group:
    """Columns times any multiplier, with the pool's mean as the target."""
    target = cross(population.v, multiplier[:, None], mass)[columns, 0]
    return Group(tier, columns, multiplier, target)


def count_groups(population: Population) -> list[Group]:
    first = np.zeros(1, np.intp)
    groups = [exact_group(population, COUNTS, first, [c]) for c in range(len(population.classes))]
    if len(population.stratum_shares):
        groups.append(Group(COUNTS, None, np.ones(len(population)), population.stratum_shares))
    return groups


def mean_groups(population: Population, by_class: bool) -> list[Group]:
    """Means of the columns, and their products with the response and the exposure.

    A count's classes (zero or not) are matched one by one only if `by_class`, as in the paper.
    """
    columns, known = np.arange(population.v.shape[1]), population.known_classes
    if population.outcome.classes or (by_class and len(known) > 1):
        largest_first = sorted(known, key=lambda c: -population.class_shares[c])
        groups = [exact_group(population, MEANS, columns, [c]) for c in largest_first]
        if by_class:
            return groups
    else:
        groups = [exact_group(population, MEANS, columns, known)]
    extras = columns[population.width :].tolist()
    return groups + [exact_group(population, MEANS, columns, known, by) for by in extras]


def number_columns(population: Population) -> Ints:
    spans = population.design.spans()
    return np.array(
        [s.start for b, s in spans if not b.label and s.start < population.width], np.intp
    )


def promised_groups(population: Population, rows: int) -> list[Group]:
    """What `auto` keeps exactly, but for the score."""
    groups = count_groups(population) + mean_groups(population, by_class=False)
    known = population.known_classes
    if len(known) < len(population.classes):
        groups.append(exact_group(population, MEANS, number_columns(population), [len(known)]))
    return groups + (_covariance_groups(population, rows) if not population.family else [])


def flag_columns(population: Population) -> Ints:
    return np.array([s.start + 1 for b, s in population.design.spans() if b.has_flag], np.intp)


def _covariance_groups(population: Population, rows: int) -> list[Group]:
    """Products of the numbers, and of their flags too, as far as the rows can afford them."""
    numbers, known = number_columns(population), population.known_classes
    for columns in (np.sort(np.r_[numbers, flag_columns(population)]), numbers):
        if len(columns) * (len(columns) + 1) / 2 <= rows / 4:
            return [
                exact_group(population, MEANS, columns[columns >= c], known, c) for c in columns
            ]
    return []


def affordable(groups: list[Group]) -> list[Group]:
    """The groups of the first tiers that fit in the solver; the summary names what is then off."""
    kept, room = [], _MOST_FUNCTIONS
    for group in sorted(groups, key=lambda group: group.tier):
        if group.tier == COUNTS or len(group.target) <= room:
            kept.append(group)
            room -= len(group.target) * (group.tier != COUNTS)
    return kept
