"""Calibrate the pool to the exact sums, so that it stands for the table, and fit it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.newton import Curvature
from squashcli.numerics.calibration.replicates import COUNT, residual_replicates
from squashcli.numerics.calibration.solver import Problem, solve
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.parallel import block_stack, blocks, cross, each, gram
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic
from squashcli.squashing.engine.population import Population

_MOST_FUNCTIONS = 1200  # in one class's calibration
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
    # Per row, what the design's columns were multiplied by in the calibration.
    multipliers: Floats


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


def make_pilot(
    population: Population, exact_score: Callable[[Population, Floats], Floats] | None = None
) -> Pilot:
    """The functions are v times 1, the response, the exposure and a first fit's linear predictor,
    whose exact means follow from the co-moments; with `exact_score`, also that fit's score.
    """
    v, width = population.v, population.main_width
    directions = np.eye(v.shape[1])[:, [0, *range(population.width, v.shape[1])]]
    first = None
    if population.family:
        start = _rough_start(population)
        first = fit_pool(population, population.mass, width, start, tolerance=1e-4)
        slopes = np.zeros((v.shape[1], first.beta.shape[1]))
        slopes[1:width] = first.beta[1:]
        directions = np.c_[directions, slopes]
    if (population.inclusion == 1).all():
        fit = first and fit_pool(population, population.mass, width, first.beta)
        return Pilot(population.mass, fit, np.ones((len(population), 1)))
    directions = directions[:, : max(1, _MOST_FUNCTIONS // v.shape[1])]
    multipliers, exact = v @ directions, population.exact
    if np.isnan(exact).any():
        # Products that the pass did not keep come from the pool, once it agrees on the means.
        mass = _calibrated(population, multipliers[:, :1], exact[:, :, :1])
        own = [gram(v, mass * (population.codes == c)) for c in range(len(exact))]
        exact = np.where(np.isnan(exact), own, exact)
    targets = exact @ directions
    mass = _calibrated(population, multipliers, targets)
    fit = first and fit_pool(population, mass, width, first.beta)
    if fit and exact_score:
        multipliers = np.c_[multipliers, fit.residual]
        targets = np.concatenate([targets, exact_score(population, fit.beta)], axis=2)
        mass = _calibrated(population, multipliers, targets)
        fit = fit_pool(population, mass, width, fit.beta)
    return Pilot(mass, fit, multipliers)


def _products(v: Floats, multipliers: Floats) -> Floats:
    return (multipliers[:, :, None] * v[:, None, :]).reshape(len(v), -1)


def _calibrated(population: Population, multipliers: Floats, targets: Floats) -> Floats:
    """Each class on its own. `targets` is (classes, columns, multipliers)."""
    v, mass = population.v, population.mass.copy()
    for place, share in enumerate(population.class_shares):
        is_own = population.codes == place
        # A row stands for itself, which is certain, and for others. Only that part is adjusted.
        itself = np.where(is_own, population.own_share, 0)
        at = np.flatnonzero(is_own & (population.inclusion < 1))
        others, rest = mass[at] * (1 - population.inclusion[at]), share - itself.sum()
        mass[is_own] = itself[is_own]
        if len(at) and rest > 0:
            # A few rows cannot meet many functions, and rows without a response need only means.
            count = max(1, len(at) // (10 * v.shape[1]))
            count = 1 if population.classes[place] is None else count
            own = multipliers[:, :count]
            target = (targets[place, :, :count] - cross(v, own, itself)).T.ravel() / rest
            mass[at] += rest * _calibrate_class(v, own, at, others / others.sum(), target)
    return mass / mass.sum()


def _calibrate_class(
    v: Floats, multipliers: Floats, at: Ints, base: Floats, target: Floats
) -> Floats:
    values = block_stack(lambda rows: _products(v[at[rows]], multipliers[at[rows]]), len(at))
    rotation = whitener(gram(values, base))
    white = values[:, : rotation.shape[1]]
    list(each(lambda rows: white.__setitem__(rows, values[rows] @ rotation), blocks(len(at))))
    for ridge in (1e-4, 1e-2, 1.0):
        solution = solve(Problem(white, target @ rotation, base, ridge), tolerance=1e-6, steps=15)
        if solution.converged:
            return solution.weights / solution.weights.sum()
    return base


def pool_replicates(
    population: Population, pilot: Pilot, at: Ints, weights: Floats, rng: np.random.Generator
) -> Floats:
    """The pool's own error, estimated from the rows of the squash.

    Its variance is sum d^2 (1 - pi) e^2 over the pool, with e a residual from the calibration's
    functions; the squash's weights stand in for one factor d.
    """
    replicates = np.zeros((len(at), COUNT))
    weights = np.maximum(weights, 1e-9 * weights.max())
    for place in np.unique(population.codes[at]):
        own = np.flatnonzero(population.codes[at] == place)
        rows, w = at[own], weights[own]
        spread = np.sqrt(w * pilot.mass[rows] * (1 - population.inclusion[rows]))
        if spread.any():
            values = _products(population.v[rows], pilot.multipliers[rows])
            w = w * np.maximum(1 - population.inclusion[rows], 1e-6)
            values = values @ whitener(gram(values, w), 1e-8)
            # Where functions are many for the rows, a ridge leaves residuals to learn from.
            ridge = np.full(values.shape[1], 1e-9 if values.shape[1] < 0.7 * len(own) else 0.05)
            replicates[own] = residual_replicates(Curvature.at(values, w, ridge, None), spread, rng)
    return replicates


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
