"""The declared model, fitted to the pool."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.parallel import cross, gram
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic
from squashcli.squashing.engine.population import Population

_ROUGH_ROWS = 16_000


@dataclass(frozen=True)
class Fitted:
    beta: Floats  # (p, k)
    eta: Floats  # (rows, k), with the offset
    residual: Floats  # 0 in rows without a response
    curvature: Floats


@dataclass(frozen=True)
class Pilot:
    mass: Floats  # the pool's calibrated weights, which sum to 1
    fit: Fitted | None  # the declared model; None without a response


def fitted(population: Population, beta: Floats) -> Fitted:
    family, known = population.pilot_family, population.is_known[:, None]
    eta = glm.linear_predictor(population.v[:, : len(beta)], beta, population.offset)
    mu = family.mean(eta)
    residual, curvature = (f(population.y, mu) * known for f in (family.residual, family.curvature))
    return Fitted(beta, eta, residual, curvature)


def fit_pool(
    population: Population,
    mass: Floats,
    width: int,
    start: Floats | None = None,
    tolerance: float = 1e-8,
) -> Fitted:
    x, weights = population.v[:, :width], mass * population.is_known
    family = population.pilot_family
    beta = glm.fit(
        family, x, population.y, population.offset, weights, start, tolerance=tolerance
    ).beta
    return fitted(population, beta)


def subsample(
    size: Floats, mass: Floats, rows: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Rows drawn by size, and the mass that each then stands for."""
    inclusion = proportional_inclusion(size, rows)
    at = systematic(inclusion, np.arange(len(size)), rng)
    return at, mass[at] / inclusion[at]


def _rough_start(population: Population) -> Floats | None:
    """A fit on part of the pool, which saves the first steps on all of it."""
    if len(population) < 3 * _ROUGH_ROWS or population.pilot_family.is_linear:
        return None
    # Rows that are sure to be in the pool are the unusual ones, and count for more here too.
    x = population.v[:, : population.main_width]
    size = np.sqrt(np.einsum("ij,ij->i", x, x))
    at, mass = subsample(size, population.mass, _ROUGH_ROWS, np.random.default_rng(0))
    data = x[at], population.y[at], population.offset[at], mass * population.is_known[at]
    if not data[3].any():
        return None
    return glm.fit(population.pilot_family, *data, ridge=1e-5, tolerance=1e-5).beta


def make_pilot(population: Population) -> Pilot:
    mass, width = population.mass, population.main_width
    if not population.family:
        return Pilot(mass, None)
    return Pilot(mass, fit_pool(population, mass, width, _rough_start(population)))


def exact_totals(population: Population, mass: Floats, right: Floats) -> Floats:
    """The table's mean of x times each column of `right`, over rows with a response.

    It is the pool's, corrected by the exact co-moments for the part of `right` that is linear in
    the design within each class. For a linear `right` it is exact.
    """
    totals = cross(population.x, right.astype(float), mass * population.is_known)
    for place in population.known_classes:
        at = np.flatnonzero(population.codes == place)
        if (population.inclusion[at] < 1).any():
            v = population.v[at] if len(at) < len(population) else population.v
            own = gram(v, mass[at])
            rotation = whitener(own)
            slopes = rotation @ (rotation.T @ cross(v, right[at].astype(float), mass[at]))
            totals += np.nan_to_num(population.exact[place] - own)[: population.width] @ slopes
    return totals
