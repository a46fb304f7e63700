"""Hard and soft functions for a squash, and how much each row of the pool matters to them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import blocks, each
from squashcli.numerics.sampling.products import ProductSums, added
from squashcli.squashing.engine import sizes
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample
from squashcli.squashing.engine.constraints import Constraints, constraints, long_label
from squashcli.squashing.engine.coverage import Coverage, coverage
from squashcli.squashing.engine.pool_fit import PoolModel, fit_model, null_models
from squashcli.squashing.engine.request import Request
from squashcli.squashing.engine.soft.functions import TILE_ROWS, SoftFunctions, soft_functions
from squashcli.squashing.engine.soft.stiff import Stiff

_SAMPLE_ROWS = 8000  # on which the soft functions are shaped
# The rows of a part are chosen together, at a cost of their cube. Larger parts gain more, so they
# shrink only as far as the time of a large squash calls for.
_PART_ROWS = (800, 5000)
_KERNEL_CELLS = 100_000_000  # of all parts
_WHOLE_ROWS = 4  # for each part. A level or stratum with fewer stays in one part
_BLOCK_ROWS = 16_384  # of the pool, for one thread


@dataclass(frozen=True)
class Plan:
    pool: PoolArrays
    sample: Sample
    models: list[PoolModel]  # the declared ones, where their responses vary
    hard: Constraints
    soft: SoftFunctions
    targets: list[ProductSums]  # of the soft functions, for each part of the pool
    coverage: Coverage
    # For each row of the pool:
    parts: Ints
    position: Floats  # near for rows of one class that the first model treats alike

    @property
    def lapses(self) -> tuple[str, ...]:
        if all(model.converged for model in self.models):
            return ()
        return (
            "the declared model did not converge on the pool, so fits on the squash may be less"
            " close than usual. Look for a predictor that gives the response away.",
        )


def make_plan(pool: PoolArrays, request: Request, with_covariances: bool = False) -> Plan:
    """The numbers' covariances are hard functions if asked, or where there is no model."""
    n, rng = request.rows, request.generator("plan")
    request.reporter.step("fitting the pool", 0, 1)
    nulls, leverage = null_models(pool), sizes.mean_leverage(pool)
    sample = pool.sample(sizes.first_sizes(pool, leverage, nulls), _SAMPLE_ROWS, rng)
    declared = [fit_model(pool, sample, null, pool.main_width) for null in nulls]
    models, hat = list(declared), np.zeros(len(pool))
    if pool.width > pool.main_width:
        models += [fit_model(pool, sample, model, pool.width) for model in declared]
    fits = [model.at(pool.rows) for model in models]
    for fit in fits[: len(declared)]:
        in_score, in_hat = sizes.score_leverage(pool, fit)
        leverage, hat = leverage + in_score, np.maximum(hat, in_hat)
    position, residuals = pool.rows.classes + 0.0, None
    if fits:
        position += np.arctan(fits[0].eta[:, 0]) / np.pi
        residuals = fits[0].residual[:, 0] if pool.known_classes == 1 else None
    soft = soft_functions(pool, sample, list(zip(declared, nulls, strict=True)), n, rng)
    request.reporter.step("fitting the pool", 1, 1)
    parts = _parts(pool, n, rng)
    members = np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts))[:-1])
    lengths = np.empty(len(pool))

    def soft_totals(at: Ints, rows: RowArrays) -> ProductSums:
        values = soft.of(rows)
        lengths[at] = values.squared_lengths()
        return values.totals(pool.weights[at])

    progress = functools.partial(request.reporter.step, "summing the pool")
    targets = _part_sums(pool, members, soft_totals, progress)
    size = sizes.final_sizes(pool.weights, leverage, hat, lengths, n)
    covered = coverage(pool, size, n, residuals)
    pairs = list(zip(models, fits, strict=True))
    hard = constraints(pool, pairs, covered.inclusion, with_covariances or not fits)
    stiff = Stiff.of(pool, sample, hard.whole, covered.inclusion)
    by_part = _part_sums(pool, members, lambda at, rows: stiff.totals(rows, pool.weights[at]))
    return Plan(
        pool=pool,
        sample=sample,
        models=models,
        hard=hard,
        soft=soft.with_stiff(stiff),
        targets=[a + b for a, b in zip(targets, by_part, strict=True)],
        coverage=covered,
        parts=parts,
        position=position,
    )


def _parts(pool: PoolArrays, n: int, rng: np.random.Generator) -> Ints:
    """Deal the pool's rows at random into parts, each of which gets its share of the squash."""
    count = round(n / np.clip(_KERNEL_CELLS / n, *_PART_ROWS))
    if count <= 1:
        return np.zeros(len(pool), np.int16)
    long = long_label(pool)
    cells = pool.rows.strata if long is None else pool.rows.v.labels[long].codes
    is_thin = np.bincount(cells, pool.weights) * n < _WHOLE_ROWS * count
    by_cell, by_row = (rng.permutation(size) % count for size in (len(is_thin), len(pool)))
    return np.where(is_thin[cells], by_cell[cells], by_row).astype(np.int16)


def _part_sums(
    pool: PoolArrays,
    members: Sequence[Ints],
    totals_of: Callable[[Ints, RowArrays], ProductSums],
    progress: Callable[[int, int], None] = lambda done, count: None,
) -> list[ProductSums]:
    """Sum over each part of the pool, a tile at a time."""

    def tile_totals(at: Ints) -> ProductSums:
        is_run = at[-1] - at[0] < len(at)  # then the rows need no copy
        return totals_of(at, pool.rows.take(slice(at[0], at[-1] + 1) if is_run else at))

    def block_totals(work: tuple[int, Ints]) -> ProductSums:
        tiles = (work[1][rows] for rows in blocks(len(work[1]), TILE_ROWS))
        return functools.reduce(added, map(tile_totals, tiles))

    targets: dict[int, ProductSums] = {}
    work = [(p, at[rows]) for p, at in enumerate(members) for rows in blocks(len(at), _BLOCK_ROWS)]
    for done, totals in enumerate(each(block_totals, work)):
        part = work[done][0]
        targets[part] = added(targets[part], totals) if part in targets else totals
        progress(done + 1, len(work))
    return list(targets.values())
