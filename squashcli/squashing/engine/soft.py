"""Soft functions: the scores of models that the user has not declared, and may yet fit.

A model fitted on a squash loses g' H^-1 g / 2, where g is the squash's error in its score x r.
So each family of models below gives a product block, whitened x times residuals, scaled so that a
random sample of n rows has a squared gap near weight / n. The residuals come from probe models
fitted to the pool, and are reduced to their leading principal components.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.parallel import block_stack, block_sum, cross, each, gram, times
from squashcli.numerics.sampling.products import Product, Products
from squashcli.squashing.engine.basis import bends, other_columns
from squashcli.squashing.engine.constraints import flag_columns, number_columns
from squashcli.squashing.engine.pilot import Fitted, Pilot, exact_totals, subsample
from squashcli.squashing.engine.population import Population

# What an error in each family costs, against one in a function that nothing foresees.
_SUBSETS = 1000  # models on some of the predictors
_CURVED = 300  # models with a few products, squares or hinges
_LINEAR = 60  # linear models of one number on the other predictors
_OTHERS = 20  # means of the other columns, and of the shapes
_CROSSED = 3  # any product of two columns of the design
_PROBE_ROWS = 4000
_PROBES = 24
_COMPONENTS = 16
_LINEAR_TARGETS = 40
_GAP_PATTERNS = 4


@dataclass(frozen=True)
class _Context:
    population: Population
    mass: Floats
    x: Floats  # float32
    at: Ints  # a subsample by size, for what needs no more
    weights: Floats  # its mass, in rows with a response
    rng: np.random.Generator


def soft_functions(
    population: Population, pilot: Pilot, size: Floats, rng: np.random.Generator
) -> tuple[Products, Floats]:
    """The functions for every row of the pool, and each row's hat value in the declared model.

    `size` favours the rows that matter to fits.
    """
    mass, fit = pilot.mass, pilot.fit
    at, weights = subsample(size, mass, max(_PROBE_ROWS, 12 * population.width), rng)
    x = block_stack(lambda rows: population.x[rows].astype("f4"), len(population))
    context = _Context(population, mass, x, at, weights * population.is_known[at], rng)
    importance = np.zeros(population.width)
    if fit:
        importance[: len(fit.beta)] = np.abs(fit.beta).sum(1)
    signal = fit.residual[:, 0] if fit else np.ones(len(mass))
    shapes = bends(population, mass, signal, importance)
    parts = _linear_models(context) + _other_means(mass, other_columns(population, mass), fit)
    hat = mass * _squares(parts[0].left)
    if fit and context.weights.any():
        more, hat = _response_models(context, fit, shapes)
        parts += more
    else:
        right = np.full((len(mass), 1), np.sqrt(4 * _OTHERS / max(shapes.shape[1], 1)), "f4")
        parts.append(Product(shapes, right, cross(shapes, right, mass)))
    return Products([p for p in parts if p.target.size], len(population)), hat


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->i", values, values)


def _linear_models(context: _Context) -> list[Product]:
    """Each number regressed on the other predictors, and all the products x x'."""
    population, mass = context.population, context.mass
    own = gram(population.x, mass)
    exact = population.exact.sum(0)[: population.width, : population.width]
    second = np.where(np.isnan(exact), own, exact)
    rotation = whitener(own)
    white = times(context.x, rotation)
    lengths = _squares(white) * mass
    # Column j of the inverse gives the residual of column j on the rest.
    slopes = (rotation @ rotation.T)[:, number_columns(population)[:_LINEAR_TARGETS]]
    residuals = times(context.x, slopes)
    scale = np.sqrt(_LINEAR / max(slopes.shape[1], 1) / np.maximum(lengths @ residuals**2, 1e-30))
    linear = Product(white, residuals * scale.astype("f4"), rotation.T @ second @ slopes * scale)
    # Without a response, these products are the very thing to keep.
    weight = _CROSSED if population.family else _SUBSETS
    unit = (weight / (_squares(context.x) ** 2 @ mass)) ** 0.25
    scaled = context.x * np.float32(unit)
    parts = [linear, Product(scaled, scaled, second * unit**2)]
    return parts if population.family else parts + _present_correlations(context)


def _present_correlations(context: _Context) -> list[Product]:
    """Correlations as most tools take them: over complete rows, or where a column is present."""
    population, mass = context.population, context.mass
    is_there = context.x[:, flag_columns(population)] == 0
    commonest = np.argsort(mass @ is_there, kind="stable")[:_GAP_PATTERNS]
    masks = [*is_there.T[commonest], *[is_there.all(1)] * (len(commonest) > 1)]
    numbers, parts = population.x[:, number_columns(population)], []
    for mask in filter(np.any, masks):
        own = mass * mask / (mass @ mask)
        centred = (numbers - own @ numbers) * mask[:, None]
        scores = np.c_[mask, centred / np.sqrt(np.maximum(own @ centred**2, 1e-20))]
        scores *= (_SUBSETS / len(masks) / (_squares(scores) ** 2 @ mass)) ** 0.25
        single = scores.astype("f4")
        parts.append(Product(single, single, cross(single, single, mass)))
    return parts


def _response_models(
    context: _Context, fit: Fitted, shapes: Floats
) -> tuple[list[Product], Floats]:
    """Models of the response on some of the predictors, and on all of them with a few shapes."""
    population, mass, at = context.population, context.mass, context.at
    information = mass * fit.curvature.mean(1)
    hessian = gram(population.x, information)
    # The ridge keeps a separated level, which has no information, from outweighing all else.
    rotation = whitener(hessian + 1e-4 * hessian[0, 0] * np.eye(len(hessian)))
    white = times(context.x, rotation)
    lengths, squared = _squares(white), _squares(fit.residual)
    noise = max(float(mass @ (lengths * squared)), 1e-30)  # twice the loss of one random row
    # What the predictors already span is no news in a shape.
    new = cross(white, shapes, information).astype("f4")
    rest = block_stack(lambda rows: shapes[rows] - white[rows] @ new, len(mass))
    single = information.astype("f4")
    spread = np.sqrt(block_sum(lambda rows: single[rows] @ rest[rows] ** 2, len(mass)))
    is_new = spread > 1e-3 * np.sqrt(hessian[0, 0])
    rest *= np.where(is_new, 1 / np.maximum(spread, 1e-30), 0).astype("f4")

    halves, curves = _probes(context, fit, rest, np.flatnonzero(is_new))
    scale = context.weights * lengths[at]
    subsets = _components(context, fit, halves, rest, scale) * np.float32(np.sqrt(_SUBSETS / noise))
    curved = _components(context, fit, curves, rest, scale) * np.float32(np.sqrt(_CURVED / noise))
    right = np.c_[subsets, curved]
    parts = [Product(white, right, rotation.T @ exact_totals(population, mass, right))]
    if is_new.any():
        share = np.sqrt(min(4 / is_new.sum(), 1))  # a probe has four of the shapes
        level = np.full(len(mass), np.sqrt(_OTHERS * hessian[0, 0] / 4))  # the shapes' own means
        right = (share * np.c_[level, fit.residual * np.sqrt(_CURVED / noise), curved]).astype("f4")
        parts.append(Product(rest, right, cross(rest, right, mass)))
    return parts, information * lengths


def _probes(
    context: _Context, fit: Fitted, shapes: Floats, usable: Ints
) -> tuple[list[Floats], list[Floats]]:
    """Coefficients over [x, shapes] of models on half the terms, and of models with four shapes."""
    population, rng, at = context.population, context.rng, context.at
    width, k, family = population.width, fit.beta.shape[1], population.pilot_family
    z, y, offset = np.c_[population.x[at], shapes[at]], population.y[at], population.offset[at]
    spans = [np.arange(width)[span] for _, span in population.design.spans() if span.start < width]
    count = int(np.clip(_PROBES * (150 / (width * k)) ** 2, 2, _PROBES))
    start = np.zeros((z.shape[1], k))
    start[: len(fit.beta)] = fit.beta
    main = np.arange(population.main_width)

    def half() -> Ints:
        keep = rng.permutation(len(spans))[: max(1, round(len(spans) * rng.uniform(0.35, 0.75)))]
        return np.concatenate([[0], *(spans[place] for place in sorted(keep))])

    # Shapes that go with the residual are the likeliest to be tried, and change the fit most.
    strength = np.abs(cross(shapes, fit.residual.astype("f4"), context.mass)).sum(1)[usable]
    odds = strength + strength.mean() + 1e-30 if len(usable) else strength

    def bent() -> Ints:
        chosen = rng.choice(usable, min(4, len(usable)), replace=False, p=odds / odds.sum())
        return np.r_[main, width + chosen]

    def fitted(columns: Ints) -> Floats:
        beta, has_all = np.zeros_like(start), len(columns) > len(main) and columns[-1] >= width
        first = start[columns] if has_all else None
        beta[columns] = glm.fit(
            family, z[:, columns], y, offset, context.weights, first, 1e-5, steps=6, tolerance=1e-4
        ).beta
        return beta

    halves = [half() for _ in range(count if len(spans) > 1 else 0)]
    curves = [bent() for _ in range(count if len(usable) else 0)]
    fits = list(each(fitted, [main, *halves, *curves]))
    # The subsample's own error is common to the fits that hold every predictor, and is taken out.
    return fits[1 : 1 + len(halves)], [beta - fits[0] + start for beta in fits[1 + len(halves) :]]


def _components(
    context: _Context, fit: Fitted, probes: list[Floats], shapes: Floats, weights: Floats
) -> Floats:
    """Principal components of how the probes' residuals differ from the declared model's."""
    population, k = context.population, fit.beta.shape[1]
    if not probes:
        return np.zeros((len(population), 0), "f4")
    family, width = population.pilot_family, population.width
    beta = np.hstack(probes).astype("f4")
    low, high = np.quantile(fit.eta[context.at], [0, 1]) + np.array([-2, 2])
    known = population.is_known.astype("f4")[:, None]
    y, offset = population.y.astype("f4"), population.offset.astype("f4")
    # x times any of these is kept exactly, so they are no part of a probe's error.
    kept = (np.c_[known, y, fit.residual] * known).astype("f4")
    has_shapes = beta[width:].any()

    def changes(rows: slice | Ints) -> Floats:
        eta = context.x[rows] @ beta[:width] + offset[rows, None]
        if has_shapes:
            eta += shapes[rows] @ beta[width:]
        if family.link == "log":
            eta = np.clip(eta, max(low, -60), min(high, 60), dtype="f4")
        mu = family.mean(eta.reshape(-1, k)).reshape(len(eta), -1, k)
        return family.residual(y[rows, None], mu).reshape(len(eta), -1) * known[rows]

    sample, basis = changes(context.at).astype(float), kept[context.at].astype(float)
    rotation = whitener(gram(basis, weights))
    slopes = rotation @ rotation.T @ cross(basis, sample, weights)
    _, vectors = np.linalg.eigh(gram(sample - basis @ slopes, weights))
    vectors = vectors[:, -_COMPONENTS:] / np.sqrt(len(probes))
    mix, remove = vectors.astype("f4"), (slopes @ vectors).astype("f4")
    return block_stack(lambda rows: changes(rows) @ mix - kept[rows] @ remove, len(population))


def _other_means(mass: Floats, others: Floats, fit: Fitted | None) -> list[Product]:
    """The means of the columns that are no predictors, and their ties to the residual."""
    right = np.ones((len(mass), 1), "f4")
    if fit and (spread := np.sqrt(mass @ fit.residual[:, 0] ** 2)) > 0:
        right = np.c_[right, fit.residual[:, 0] / (2 * spread)].astype("f4")
    right *= np.float32(np.sqrt(_OTHERS / max(others.shape[1], 1)))
    return [Product(others, right, cross(others, right, mass))]
