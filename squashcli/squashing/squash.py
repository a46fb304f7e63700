"""Moments become a squash: run the method, check what it made, and say what is off."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import FOLD_COLUMN
from squashcli.design.pool_calibration import calibrate_pool
from squashcli.design.pool_replicates import pool_replicates
from squashcli.design.weighted_pool import design_weighted
from squashcli.errors import DataError, QualityError, UsageError, listing
from squashcli.numerics.arrays import Floats
from squashcli.scan.pieces import Scan
from squashcli.squashing.checks import (
    check_strata_room,
    columns_off,
    count_lapses,
    is_worse_than_sample,
    levels_without_a_class,
)
from squashcli.squashing.engine.pool_table import PoolTable, pool_table
from squashcli.squashing.engine.request import Draw, Request
from squashcli.squashing.folds import assign_folds, squash_folds
from squashcli.squashing.methods.catalogue import CATALOGUE, Method
from squashcli.squashing.methods.made_up.disclosure import disclose
from squashcli.sums.moments import Moments

_MOST_LEVELS = 600
_MORE_OF_ONE_LABEL = 400  # the longest costs little, as the solver takes its levels one by one
_EXACT = 1e-5  # standard deviations
_WORTH_WARNING = 0.01  # a smaller miss changes no model, and a nightly job should stay quiet
_NOTABLE = 0.1  # for methods that promise no means


@dataclass(frozen=True)
class Squash:
    rows: pa.Table  # without the weight column
    weights: Floats  # sum to the table's
    replicates: Floats | None  # on the same scale
    facts: dict[str, Any]
    pool_replicates: Floats | None = None  # the part of `replicates` that is the pool's error


def make_squash(
    moments: Moments,
    method: str,
    request: Request,
    folds: int | None = None,
    strict: bool = False,
    scan: Scan | None = None,
) -> Squash:
    """With `scan`, the table is read again for the declared model's exact score."""
    total, spec, reporter = moments.sums.weight.sum(), CATALOGUE[method], request.reporter
    if not total > 0:
        raise DataError("every row has a weight of zero.")
    if moments.rows <= request.rows and not spec.is_made_up:
        whole = _whole(moments, request, folds)
        if method == "balanced" and np.ptp(whole.weights) > 0:
            reporter.warn("-n keeps every row with its own weight, so the weights are not equal.")
        return whole
    if request.rows > moments.pool_size / 2.2 and moments.rows > len(moments.pool):
        raise UsageError(
            f"a pool of {moments.pool_size:,} rows is too small for -n {request.rows}. Read the"
            f" table with --pool {3 * request.rows}."
        )
    rows = request.rows // (folds or 1)
    longest = max((len(levels.names) for levels in moments.sums.levels.values()), default=0)
    most_levels = min(max(rows // 3, 2), _MOST_LEVELS + min(longest, _MORE_OF_ONE_LABEL))
    if method == "el":
        _check_level_room(moments, request)
    if spec.calibrates_pool(folds):
        pool = calibrate_pool(moments, reporter, scan)
    else:
        pool = design_weighted(moments)
    table = pool_table(moments, pool, most_levels if spec.pools_levels else None)
    check_strata_room(table.arrays.stratum_shares, request.rows, folds)
    draw = _draw(spec, table, request, folds)
    tolerance, lapses = _EXACT if spec.keeps_means else _NOTABLE, [*pool.lapses]
    off = columns_off(table, draw, tolerance)
    pooled = {b.term: len(b.pooled) for b in table.design.blocks if b.pooled and spec.keeps_means}
    is_off = max(off.values(), default=0) > _WORTH_WARNING
    is_strained = is_off if spec.keeps_means else bool(moments.roles.strata)
    is_sample = moments.rows > request.rows  # made-up rows may be as many as the table's
    if spec.draws_by_size and is_sample and is_strained and is_worse_than_sample(table, draw):
        crowding = _crowding(moments, request, folds)
        if spec.is_made_up:
            raise QualityError(f"the squash would be much worse than a random sample. {crowding}")
        holds_classes = rows >= len(table.classes) or bool(moments.roles.strata)
        spec, pooled = CATALOGUE["stratified" if holds_classes else "random"], {}
        kind = "stratified random" if holds_classes else "random"
        lapses.append(f"--method {method} gave way to a {kind} sample. {crowding}")
        draw = _draw(spec, table, request, folds)
        off = columns_off(table, draw, tolerance)
    of_classes = spec.draws_by_size and not spec.keeps_means  # which `off` would name otherwise
    lapses += [*draw.lapses, *count_lapses(table, draw, moments.sums, of_classes)]
    is_covered = spec.draws_by_size and spec.keeps_means
    lacking = levels_without_a_class(table, draw, moments.sums) if is_covered else []
    if lacking:
        lapses.append(
            f"the squash lacks an outcome that the table has in {listing(lacking)}, so a fit will"
            " be far off there. Raise -n, use shrink(COL) in the formula, or `refit`."
        )
    misses = _misses(off, pooled) if spec.keeps_means else []
    if strict and (misses or lapses):
        raise QualityError("\n".join([*misses, *lapses]))
    for miss in misses:
        (reporter.warn if max(off.values(), default=0) > _WORTH_WARNING else reporter.note)(miss)
    for lapse in lapses:
        reporter.warn(lapse)
    facts = {"off": off, "pooled_levels": pooled, "levels_lacking_outcomes": lacking}
    facts |= {**draw.facts, "lapses": lapses}
    if spec.is_made_up:
        facts |= disclose(table, draw.rows, reporter)
    weights = draw.weights * total
    if draw.replicates is None or draw.at is None:
        return Squash(draw.rows, weights, None, facts)
    if spec.is_plain_sample:  # its inclusion probabilities count the pool's too
        return Squash(draw.rows, weights, draw.replicates * total, facts)
    of_pool = pool_replicates(pool, draw.at, weights, request.generator("pool"))
    return Squash(draw.rows, weights, draw.replicates * total + of_pool, facts, of_pool)


def _draw(spec: Method, table: PoolTable, request: Request, folds: int | None) -> Draw:
    draw = squash_folds(spec, table, request, folds) if folds else spec.load()(table, request)
    _check_weights(draw.weights, request)
    return draw


def _crowding(moments: Moments, request: Request, folds: int | None) -> str:
    options = [*["--strata"] * bool(moments.roles.strata), *["--folds"] * bool(folds)]
    return (
        f"{request.rows:,} rows are too few for all that they must match: raise -n, or give fewer"
        f" {' or '.join(options or ['--predictors'])}."
    )


def _check_level_room(moments: Moments, request: Request) -> None:
    counts = {name: len(levels.names) for name, levels in moments.sums.levels.items()}
    if sum(counts.values()) - len(counts) > min(request.rows, _MOST_LEVELS * 3):
        names = sorted(counts, key=lambda name: -counts[name])
        raise QualityError(
            f"the levels of {listing(n.removeprefix('=') for n in names)} are too many for --method"
            f" el on {request.rows:,} rows. Use --method auto, which pools the rare ones."
        )


def _whole(moments: Moments, request: Request, folds: int | None) -> Squash:
    """All the rows, with their own weights."""
    pool = moments.pool
    if (pool.inclusion < 1).any() or moments.rows > moments.pool_size:
        raise UsageError(
            f"-n {request.rows} asks for all {moments.rows:,} rows, and the pool holds"
            f" {len(pool):,}. Read the table with --pool {moments.rows}."
        )
    weights = read_frame(pool.rows, moments.roles).row_weights
    if not weights.all():
        request.reporter.warn(f"{(weights == 0).sum():,} rows of weight zero are left out.")
        pool, weights = pool.where(weights > 0), weights[weights > 0]
    rows = pool.rows
    if folds:
        labels = assign_folds(rows, pool.keys, moments.roles.split_by, folds, request.seed) + 1
        rows = rows.append_column(FOLD_COLUMN, pa.array(labels))
    return Squash(rows, weights, np.zeros((len(weights), 1)), {"off": {}})


def _check_weights(weights: Floats, request: Request) -> None:
    is_signed = request.distance == "euclidean"
    if not (np.isfinite(weights).all() and (is_signed or weights.min() > 0)):
        raise QualityError("no sound weights were found. Ask for more rows, or try another --seed.")
    if is_signed:
        request.reporter.warn(
            f"euclidean weights may be negative, which most tools refuse; {(weights < 0).sum():,}"
            " are."
        )


def _misses(off: dict[str, float], pooled: dict[str, int]) -> list[str]:
    problems = []
    if off:
        problems.append(
            f"the means of {listing(off)} are not met; the worst is off by"
            f" {max(off.values()):.2g} standard deviations."
        )
    if pooled:
        problems.append(f"rare levels of {listing(pooled)} are matched only as a group.")
    return [f"{problem} More rows (-n) would help." for problem in problems]
