"""Hard and soft functions for a squash, and how much each row of the pool matters to them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import blocks, each
from squashcli.numerics.sampling.products import Products
from squashcli.numerics.sampling.sizes import proportional_inclusion
from squashcli.squashing.engine import sizes
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample
from squashcli.squashing.engine.constraints import HardFunctions, promised_functions
from squashcli.squashing.engine.drawing import draw_balanced
from squashcli.squashing.engine.pilot import Pilot, fit_pilot, null_pilots
from squashcli.squashing.engine.request import Request
from squashcli.squashing.engine.soft.functions import SoftFunctions, soft_functions

_SAMPLE_ROWS = (8000, 16_000)  # on which models are probed: some for each row of the squash
_SAMPLED_PER_ROW = 4
_CANDIDATES = 8  # for each row kept; twice as many gain next to nothing
_WIDE = (30, 120)  # predictors. Past each, half as many do as well: the rows are too few anyway
_BLOCK_ROWS = 16_384  # of the pool, for one thread
_PART_ROWS = 2048  # of a block, whose soft functions then stay in the cache


@dataclass(frozen=True)
class Plan:
    pool: PoolArrays
    sample: Sample
    pilots: list[Pilot]  # of the declared models, where their responses vary
    hard: HardFunctions
    soft: SoftFunctions
    targets: list[Floats]  # the table's means of the soft functions
    size: Floats  # (pool rows,), with a sum of 1
    position: Floats  # (pool rows,): near for rows of one class that the first pilot treats alike
    residuals: Floats | None  # (pool rows,): the first pilot's, for a continuous response

    @property
    def lapses(self) -> tuple[str, ...]:
        if all(pilot.converged for pilot in self.pilots):
            return ()
        return (
            "the declared model did not converge on the pool, so fits on the squash may be less"
            " close than usual. Look for a predictor that gives the response away.",
        )

    def soft_values(self, rows: RowArrays) -> Products:
        return self.soft.of(rows).aimed_at(self.targets)

    def draw(self, n: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """Rows of the pool and their design weights."""

        def functions(at: Ints) -> Products:
            return self.soft_values(self.pool.rows.take(at))

        predictors = sum(bool(column.span) for column in self.pool.rows.columns)
        candidates = _CANDIDATES >> sum(predictors > count for count in _WIDE)
        pool, size, position = self.pool, self.size, self.position
        return draw_balanced(pool, size, position, functions, n, candidates, rng, self.residuals)


def make_plan(pool: PoolArrays, request: Request) -> Plan:
    n, rng = request.rows, request.generator("probes")
    request.reporter.step("fitting the pool", 0, 1)
    nulls, leverage = null_pilots(pool), sizes.mean_leverage(pool)
    count = int(np.clip(_SAMPLED_PER_ROW * n, *_SAMPLE_ROWS))
    sample = pool.sample(sizes.first_sizes(pool, leverage, nulls), count, rng)
    pilots = [fit_pilot(pool, sample, null, pool.main_width) for null in nulls]
    scored, hat = list(pilots), np.zeros(len(pool))
    if pool.width > pool.main_width:
        scored += [fit_pilot(pool, sample, pilot, pool.width) for pilot in pilots]
    position, residuals = pool.rows.classes + 0.0, None
    for pilot in pilots:
        fit = pilot.at(pool.rows)
        if pilot is pilots[0]:
            position += np.arctan(fit.eta[:, 0]) / np.pi
            residuals = fit.residual[:, 0] if pool.known_classes == 1 else None
        in_score, pilot_hat = sizes.score_leverage(pool, fit)
        leverage, hat = leverage + in_score, np.maximum(hat, pilot_hat)
    soft = soft_functions(pool, sample, list(zip(pilots, nulls, strict=True)), n, rng)
    request.reporter.step("fitting the pool", 1, 1)
    targets, lengths = _soft_sums(pool, soft, request)
    size = sizes.final_sizes(pool.weights, leverage, hat, lengths, n)
    hard = promised_functions(pool, scored, proportional_inclusion(size, n))
    return Plan(pool, sample, scored, hard, soft, targets, size, position, residuals)


def _soft_sums(
    pool: PoolArrays, soft: SoftFunctions, request: Request
) -> tuple[list[Floats], Floats]:
    """The functions' means over the pool, and each row's squared length in them."""
    lengths = np.empty(len(pool))

    def added(first: list[Floats], second: list[Floats]) -> list[Floats]:
        return [a + b for a, b in zip(first, second, strict=True)] if first else second

    def block_totals(block: slice) -> list[Floats]:
        totals: list[Floats] = []
        for start in range(block.start, block.stop, _PART_ROWS):
            rows = slice(start, min(start + _PART_ROWS, block.stop))
            values = soft.of(pool.rows.take(rows))
            lengths[rows] = values.squared_lengths()
            totals = added(totals, values.totals(pool.weights[rows]))
        return totals

    targets: list[Floats] = []
    spans = blocks(len(pool), _BLOCK_ROWS)
    for done, totals in enumerate(each(block_totals, spans), 1):
        targets = added(targets, totals)
        request.reporter.step("summing the pool", done, len(spans))
    return targets, lengths
