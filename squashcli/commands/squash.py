"""`squash`: a few weighted rows, from moments files or straight from a table."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import WEIGHT_COLUMN
from squashcli.design.preparation import prepare
from squashcli.errors import DataError, quote
from squashcli.files.squash import write_squash
from squashcli.reporting import Reporter, Result
from squashcli.reports.summary import describe_moments
from squashcli.requests.squash import SquashRequest
from squashcli.squashing.engine.request import Request
from squashcli.squashing.methods.catalogue import CATALOGUE
from squashcli.squashing.record import Replicates, SquashRecord
from squashcli.squashing.squash import Squash, make_squash
from squashcli.sums.moments import Moments
from squashcli.sums.pool import size_for
from squashcli.tables.output.writers import csv_writer, is_parquet


def run(request: SquashRequest, reporter: Reporter) -> Result:
    spec, source, rescan = CATALOGUE[request.method], request.source, None
    if isinstance(source, Moments):
        moments = source
    else:
        is_calibrated = spec.calibrates_pool(request.folds)
        moments = source.read(is_calibrated, with_bands=is_calibrated or bool(request.report))
        rescan = source.scan if request.refine else None
    if not moments.rows:
        raise DataError(f"{request.name} has no rows to squash.")
    summary = describe_moments(moments, reporter)
    if source is moments and not spec.is_plain_sample:
        _note_limits(moments, request.rows, reporter)
    is_pass_seed = request.seed == moments.seed
    wanted = Request(
        request.rows, request.seed, is_pass_seed, request.distance, request.max_weight, reporter
    )
    squash = make_squash(moments, request.method, wanted, request.folds, request.strict, rescan)
    return _write(squash, moments, summary, request, reporter)


def _note_limits(moments: Moments, rows: int, reporter: Reporter) -> None:
    """What a moments file cannot give, though a run on its table would."""
    if (moments.pool.inclusion == 1).all():
        return
    wanted = min(size_for(rows, moments.pool.rows.num_columns), moments.rows)
    if wanted >= 2 * moments.pool_size:
        reporter.note(
            f"the pool of {moments.pool_size:,} rows limits how close -n {rows} comes to the"
            f" table. Run `moments` with --pool {wanted} to gain from all of those rows."
        )


def _write(
    squash: Squash,
    moments: Moments,
    summary: dict[str, Any],
    request: SquashRequest,
    reporter: Reporter,
) -> Result:
    roles, name = moments.roles, request.weight_column
    scale = 1 / squash.weights.mean() if request.weight_scale == "mean" else 1.0
    weights = squash.weights * scale
    rows = squash.rows
    if roles.weights == WEIGHT_COLUMN or name == roles.weights:
        rows = rows.select([column for column in rows.column_names if column != roles.weights])
    rows = rows.append_column(name, pa.array(weights))
    summary = {"method": request.method, "rows_in": 0, "rows_out": len(weights), **summary}
    summary |= {
        "weight_column": name,
        "weight_scale": request.weight_scale,
        "weight_min": weights.min(),
        "weight_max": weights.max(),
        "effective_size": weights.sum() ** 2 / (weights**2).sum(),
        **_response_rates(squash, moments),
        **squash.facts,
        "seed": request.seed,
    }
    if request.report:
        from squashcli.reports.squash import write_squash_report

        write_squash_report(
            request.report, moments, squash, summary | {"warnings": reporter.warnings}
        )
    settled = dataclasses.replace(
        roles,
        family=moments.outcome.family,
        predictors=tuple(summary["predictors"]),
        # Made-up rows leave columns out.
        categorical=tuple(name for name in roles.categorical if name in rows.column_names),
    )
    record = SquashRecord(
        roles=settled,
        preparation=prepare(moments.sums, roles, moments.outcome),
        weight_column=name,
        has_unit_mean=request.weight_scale == "mean",
        table_weight=squash.weights.sum(),
        rows=len(weights),
        is_made_up=CATALOGUE[request.method].is_made_up,
        holdout=moments.holdout,
        replicates=None
        if squash.replicates is None
        else Replicates.of(squash.replicates, squash.pool_replicates, weights, scale),
    )
    write_file = functools.partial(write_squash, rows=rows, record=record, summary=summary)
    if request.output not in (None, "-"):
        write_file(str(request.output))
    elif reporter.stdout:
        with csv_writer(reporter.stdout) as write:
            write(rows)
    if roles.exposure and (request.output or reporter.stdout) and not is_parquet(request.output):
        reporter.warn(
            f"CSV keeps no roles: pass --exposure {quote(roles.exposure)} to `fit` again, or write"
            " Parquet."
        )
    return Result(summary | {"output": request.output}, rows, write_file)


def _response_rates(squash: Squash, moments: Moments) -> dict[str, float]:
    """Give the rate with and without the weights, as forgetting them is the commonest misuse."""
    roles = dataclasses.replace(moments.roles, weights=None)
    y = moments.outcome.targets(read_frame(squash.rows, roles), roles)
    known = ~np.isnan(y).any(1)
    if y.shape[1] != 1 or not known.any():
        return {}
    return {
        "response_rate": float(np.average(y[known, 0], weights=squash.weights[known])),
        "response_rate_unweighted": float(y[known, 0].mean()),
    }
