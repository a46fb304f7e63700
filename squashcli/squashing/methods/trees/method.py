"""`trees`: rows with large residuals from a teacher, balanced wherever a tree might split."""

from __future__ import annotations

import numpy as np

from squashcli.errors import UsageError
from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.replicates import COUNT
from squashcli.numerics.parallel import each
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.products import ProductSet
from squashcli.squashing.engine.drawing import draw_balanced
from squashcli.squashing.engine.pool_fit import first_null
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.methods.trees.boxes import make_boxes, places
from squashcli.squashing.methods.trees.teacher import teach

_LEAST_SIZE = 0.08  # against a mean of 1; it bounds the weight of a row with no residual
_RARITY_POWER = 0.75
_CANDIDATES = 16  # for each row kept


def squash(table: PoolTable, request: Request) -> Draw:
    pool, rng, n = table.arrays, request.generator("trees"), request.rows
    null = first_null(pool)
    if null is None:
        raise UsageError("--method trees needs a --response that varies. Use --method auto.")
    x, known = pool.rows.leading(pool.width).dense("f4"), pool.rows.responses[0].prior > 0
    teacher = teach(pool, x, null, rng)
    boxes = make_boxes(x, teacher, pool.weights, min(_CANDIDATES * n, len(pool)))
    # Drawn in proportion to its residual, every row pulls on a leaf about equally hard.
    pull = np.linalg.norm(boxes.residual, axis=1)
    pull = np.where(known, pull / max(pool.weights @ pull, 1e-30), 0.3) + _LEAST_SIZE
    size = pool.weights * pull * boxes.rarity() ** _RARITY_POWER
    # Only rows that pull the same way can stand in for each other.
    side = pool.rows.classes if table.outcome.classes else 2 * known + (boxes.residual[:, 0] > 0)
    position = places(x, teacher, size, n) + 2 * side
    # Calibrating the weights any further made the trees worse, so only the counts are.
    at, weights = draw_balanced(pool, size, position, boxes.functions, n, _CANDIDATES, rng)
    unsure = np.sqrt(1 - np.minimum(1, pool.weights[at] / weights))
    replicates = _halvings(boxes.functions(at), weights * unsure, position[at], rng)
    return pool_draw(table, at, weights, replicates)


def _halvings(
    functions: ProductSet, weights: Floats, position: Floats, rng: np.random.Generator
) -> Floats:
    """Replicates from halving the rows once more, which errs about as much as all the halvings
    before it."""
    at, replicates = np.flatnonzero(weights > 0), np.zeros((len(weights), COUNT))
    if (n := len(at)) < 2:
        return replicates
    chosen, weights = functions.take(at), weights[at]
    chosen = chosen.aimed_at(chosen.totals(weights))
    ranks = np.argsort(np.argsort(position[at], kind="stable"))

    def halved(generator: np.random.Generator) -> Floats:
        order = ranks + generator.normal(size=n) * n / 200  # so that the pairs differ each time
        rows, growth = thin(chosen, weights, np.full(n, 0.5), order, n - n // 2, generator)
        return (np.bincount(rows, growth, n) - 1) * weights

    halves = np.column_stack(list(each(halved, rng.spawn(COUNT // 2))))
    replicates[at] = np.c_[halves, -halves]
    return replicates
