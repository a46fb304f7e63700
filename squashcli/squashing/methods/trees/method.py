"""`trees`: rows with large residuals from a teacher, balanced wherever a tree might split."""

from __future__ import annotations

import dataclasses

import numpy as np

from squashcli.errors import UsageError
from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.replicates import COUNT
from squashcli.numerics.parallel import each
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.products import Products
from squashcli.squashing.engine.drawing import CANDIDATES, draw_balanced
from squashcli.squashing.engine.population import Population
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.methods.trees.boxes import make_boxes, places
from squashcli.squashing.methods.trees.teacher import teach

_LEAST_SIZE = 0.08  # against a mean of 1; it bounds the weight of a row with no residual
_RARITY_POWER = 0.75


def squash(population: Population, request: Request) -> Draw:
    known = population.is_known
    if population.family is None or not np.ptp(population.y[known], axis=0).any():
        raise UsageError("--method trees needs a --response that varies. Use --method auto.")
    rng, mass, n = request.generator("trees"), population.mass, request.rows
    teacher = teach(population, mass, rng)
    boxes = make_boxes(population.x, teacher, mass, min(CANDIDATES * n, len(population)))
    # With chances in proportion to the residuals, every row pulls on a leaf about equally hard.
    pull = np.linalg.norm(boxes.residual, axis=1)
    pull = np.where(known, pull / max(mass @ pull, 1e-30), 0.3) + _LEAST_SIZE
    size = mass * pull * boxes.rarity() ** _RARITY_POWER
    # Only rows that pull the same way can stand in for each other.
    side = (
        population.codes if population.outcome.classes else 2 * known + (boxes.residual[:, 0] > 0)
    )
    likeness = places(population.x, teacher, size, n) + 2 * side
    # Calibrating the weights any further made the trees worse, so only the counts are.
    at, weights = draw_balanced(population, mass, size, likeness, boxes.functions, n, rng)
    unsure = np.sqrt(1 - np.minimum(1, mass[at] / weights))
    replicates = _halvings(boxes.functions(at), weights * unsure, likeness[at], rng)
    return pool_draw(population, at, weights, replicates)


def _halvings(
    functions: Products, weights: Floats, likeness: Floats, rng: np.random.Generator
) -> Floats:
    """Replicates from halving the rows once more, which errs about as much as all the halvings
    before it."""
    at, replicates = np.flatnonzero(weights > 0), np.zeros((len(weights), COUNT))
    if (n := len(at)) < 2:
        return replicates
    own, weights = functions.take(at), weights[at]
    parts = zip(own.parts, own.totals(weights), strict=True)
    own = Products([dataclasses.replace(part, target=total) for part, total in parts], n)
    ranks = np.argsort(np.argsort(likeness[at], kind="stable"))

    def halved(generator: np.random.Generator) -> Floats:
        order = ranks + generator.normal(size=n) * n / 200  # so that the pairs differ each time
        rows, growth = thin(own, weights, np.full(n, 0.5), order, n - n // 2, generator)
        return (np.bincount(rows, growth, n) - 1) * weights

    halves = np.column_stack(list(each(halved, rng.spawn(COUNT // 2))))
    replicates[at] = np.c_[halves, -halves]
    return replicates
