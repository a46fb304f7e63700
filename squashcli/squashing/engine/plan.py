"""Hard and soft functions for a squash, and how much each row of the pool matters to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import block_stack, cross
from squashcli.numerics.sampling.products import Products, plain
from squashcli.squashing.engine.constraints import (
    SCORE,
    Functions,
    Group,
    affordable,
    pool_group,
    promised_groups,
)
from squashcli.squashing.engine.pilot import Fitted, Pilot, fit_pool, make_pilot
from squashcli.squashing.engine.population import Population
from squashcli.squashing.engine.request import Request
from squashcli.squashing.engine.soft import soft_functions

_HARD_WEIGHT = 0.2  # of each hard direction while thinning, on the soft functions' scale
_FINAL_WEIGHTS = (1000, 10_000, 2000)  # of each tier, where no solver follows


@dataclass(frozen=True)
class Plan:
    population: Population
    pilot: Pilot
    hard: Functions
    rotation: Floats  # whitens the hard functions
    tiers: Ints  # of each whitened direction
    soft: Products
    size: Floats  # sums to 1

    def whitened(self, at: Ints) -> Floats:
        """The hard functions of some rows, whose targets are now 0."""
        return block_stack(lambda rows: self.hard.values(at[rows]) @ self.rotation, len(at))

    def balanced_on(self, at: Ints, is_final: bool = False) -> Products:
        """Everything that thinning keeps on target, for some rows.

        The hard functions count for little, as the solver will meet them, unless `is_final`.
        """
        weights = np.full(len(self.tiers), _HARD_WEIGHT)
        if is_final:
            weights = np.take(_FINAL_WEIGHTS, self.tiers) / np.bincount(self.tiers)[self.tiers]
        values = np.c_[np.full(len(at), 1.5), self.whitened(at) * np.sqrt(weights)]
        target = np.r_[values[0, 0], np.zeros(values.shape[1] - 1)]
        return Products([plain(values, target), *self.soft.take(at).parts], len(at))

    def likeness(self, at: Ints) -> Floats:
        """Near for rows of one class that the pilot treats alike."""
        fit = self.pilot.fit
        place = np.arctan(fit.eta[at, 0]) if fit else 0
        return 4.0 * (self.population.codes[at] + 128 * self.population.strata[at]) + place


def make_plan(population: Population, request: Request) -> Plan:
    pilot = make_pilot(population)
    mass = pilot.mass
    groups = promised_groups(population, request.rows)
    if fit := pilot.fit:
        groups += _score_groups(population, fit, mass)
        if population.width > population.main_width:
            start = np.zeros((population.width, fit.beta.shape[1]))
            start[: len(fit.beta)] = fit.beta
            groups += _score_groups(population, fit_pool(population, mass, len(start), start), mass)
    hard = Functions(population, affordable(groups))
    rotation, tiers = hard.whitener(mass)
    single = rotation.astype("f4")

    def lengths(rows: slice) -> Floats:
        white = hard.values(rows).astype("f4") @ single
        return 1 + np.einsum("ij,ij->i", white, white).astype(float)

    # The root of the leverage suits the variance of the means; the leverage itself takes in the
    # outliers and rare cells without which no weights exist.
    leverage = block_stack(lengths, len(mass))
    spread, reach = _shares(mass * np.sqrt(leverage)), _shares(mass * leverage)
    soft, hat = soft_functions(population, pilot, spread + reach, request.generator("probes"))
    part = float(np.clip(len(tiers) / request.rows, 0.2, 0.4))
    rest = spread + 2 * _shares(mass * np.sqrt(soft.norms() + 1e-30)) + 0.1 * mass
    size = part * reach + (1 - part) * _shares(rest)
    # Without a row that all but sets a coefficient, a tiny error in the score would move it far.
    size = np.maximum(size, np.minimum(2 * hat * (hat > 0.02), 1.5) / request.rows)
    return Plan(population, pilot, hard, rotation, tiers, soft, _shares(size))


def _shares(values: Floats) -> Floats:
    return values / values.sum()


def _score_groups(population: Population, fit: Fitted, mass: Floats) -> list[Group]:
    """x times each residual, but where a separated level leaves next to no residual."""
    width = len(fit.beta)
    squares = block_stack(lambda rows: population.v[rows, :width].astype("f4") ** 2, len(mass))
    spread = cross(squares, np.c_[np.ones(len(mass)), fit.residual**2].astype("f4"), mass)
    groups = []
    for place, residual in enumerate(fit.residual.T, 1):
        counts = spread[:, place] > max(1e-5 * spread[0, place], 1e-14) * spread[:, 0]
        groups.append(pool_group(population, SCORE, np.flatnonzero(counts), residual, mass))
    return groups
