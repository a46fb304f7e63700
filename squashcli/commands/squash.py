"""`squash`: a few weighted rows, from moments files or straight from a table."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import FOLD_COLUMN, WEIGHT_COLUMN
from squashcli.design.preparation import prepare
from squashcli.errors import DataError, UsageError, flag, quote
from squashcli.files.moments import merge_files
from squashcli.files.squash import write_squash
from squashcli.options.stated import stated_roles
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.reports.summary import describe_moments
from squashcli.requests.inputs import Input, find_input
from squashcli.requests.match_knots import with_match_knots
from squashcli.requests.roles import declare, open_scan, read_once, require_totals
from squashcli.requests.stored_moments import narrow
from squashcli.scan.pieces import Scan
from squashcli.squashing.engine.request import Request
from squashcli.squashing.methods.catalogue import CATALOGUE, TUNING
from squashcli.squashing.record import Replicates, SquashRecord
from squashcli.squashing.squash import Squash, make_squash
from squashcli.sums.moments import Moments
from squashcli.sums.pool import size_for
from squashcli.tables.output.writers import check_flat, csv_writer, is_parquet


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    if settings.rows is None:
        raise UsageError("squash needs -n ROWS, the most rows to write.")
    spec = CATALOGUE[settings.method]
    spec.load()  # a missing extra is reported before the table is read
    settings.refuse(tuple(set(TUNING) - {*spec.takes}), f"with --method {settings.method}")
    # Options that a config shares among commands may be meant for another method.
    settings = settings.without(*(name for name in TUNING[:4] if name not in spec.takes))
    found = find_input(settings, reporter)
    moments, rescan = _read(found, settings, reporter, stack)
    if not moments.rows:
        raise DataError(f"{found.name} has no rows to squash.")
    summary = describe_moments(moments, reporter)
    assert settings.rows
    if found.is_moments and not spec.is_plain_sample:
        _note_limits(moments, settings.rows, reporter)
    is_pass_seed = settings.seed == moments.seed
    request = Request(
        settings.rows, settings.seed, is_pass_seed, settings.distance, settings.max_weight, reporter
    )
    squash = make_squash(moments, settings.method, request, settings.folds, settings.strict, rescan)
    return _write(squash, moments, summary, settings, reporter)


def _read(
    found: Input, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> tuple[Moments, Scan | None]:
    """The moments, and for --refine the means to read the table again."""
    assert settings.rows
    rescan = None
    if found.is_moments:
        if settings.refine:
            raise UsageError("--refine reads the table again, so it needs the table, not moments.")
        moments = narrow(merge_files(found.sources, reporter), settings)
        _check_columns(moments.pool.rows, moments.roles.weights, settings, reporter)
    else:
        table = found.table(settings, reporter)
        if settings.refine and not table.can_reread:
            raise UsageError(f"--refine reads the table again, which {table.name} does not allow.")
        if settings.split_by and not (settings.holdout or settings.folds):
            raise UsageError("--split-by needs --holdout or --folds.")
        _check_columns(table.head, settings.weights or WEIGHT_COLUMN, settings, reporter, True)
        stated = stated_roles(settings, table.schema.names)
        require_totals(found, stated)
        declared, over = (
            declare(found, table, stated, reporter),
            open_scan(table, settings, reporter, stack),
        )
        declared = with_match_knots(over, declared, settings.pilot)
        pool_size = settings.pool or size_for(settings.rows, len(table.schema))
        is_calibrated = CATALOGUE[settings.method].calibrates_pool(settings.folds)
        with_bands = is_calibrated or bool(settings.report)
        moments = read_once(over, declared, settings, pool_size, is_calibrated, with_bands)
        _check_columns(table.head, moments.roles.weights, settings, reporter)
        if settings.refine:
            if moments.roles.response is None:
                raise UsageError(
                    "--refine needs --response; without one the sums are exact already."
                )
            rescan = over
    return moments, rescan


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


def _check_columns(
    head: pa.Table,
    weights: str | None,
    settings: Settings,
    reporter: Reporter,
    early: bool = False,
) -> None:
    """No column of the input is overwritten, but for the weights that the new ones replace."""
    name = settings.weight_column
    # Before the pass, a squash among the input may yet turn out to own the column.
    if name in head.column_names and name != weights and not (early and not settings.weights):
        raise UsageError(f"the input has a column {quote(name)}. Pass another --weight-column.")
    if settings.folds and FOLD_COLUMN in (*head.column_names, name):
        raise UsageError(f"{flag('folds')} would overwrite the column {quote(FOLD_COLUMN)}.")
    is_written = settings.output or reporter.stdout
    if is_written and not is_parquet(settings.output):
        check_flat(head)


def _write(
    squash: Squash,
    moments: Moments,
    summary: dict[str, Any],
    settings: Settings,
    reporter: Reporter,
) -> Result:
    roles, name = moments.roles, settings.weight_column
    scale = 1 / squash.weights.mean() if settings.weight_scale == "mean" else 1.0
    weights = squash.weights * scale
    rows = squash.rows
    if roles.weights == WEIGHT_COLUMN or name == roles.weights:
        rows = rows.select([column for column in rows.column_names if column != roles.weights])
    rows = rows.append_column(name, pa.array(weights))
    summary = {"method": settings.method, "rows_in": 0, "rows_out": len(weights), **summary}
    summary |= {
        "weight_column": name,
        "weight_scale": settings.weight_scale,
        "weight_min": weights.min(),
        "weight_max": weights.max(),
        "effective_size": weights.sum() ** 2 / (weights**2).sum(),
        **_response_rates(squash, moments),
        **squash.facts,
        "seed": settings.seed,
    }
    if settings.report:
        from squashcli.reports.squash import write_squash_report

        write_squash_report(
            settings.report, moments, squash, summary | {"warnings": reporter.warnings}
        )
    settled = dataclasses.replace(
        roles,
        family=moments.outcome.family,
        predictors=tuple(summary["predictors"]),
        # Made-up rows leave columns out.
        categorical=tuple(name for name in roles.categorical if name in rows.column_names),
    )
    record = SquashRecord(
        settled,
        prepare(moments.sums, roles, moments.outcome),
        name,
        settings.weight_scale == "mean",
        squash.weights.sum(),
        len(weights),
        CATALOGUE[settings.method].is_made_up,
        moments.holdout,
        None
        if squash.replicates is None
        else Replicates.of(squash.replicates, squash.pool_replicates, weights, scale),
    )
    write_file = functools.partial(write_squash, rows=rows, record=record, summary=summary)
    if settings.output not in (None, "-"):
        write_file(str(settings.output))
    elif reporter.stdout:
        with csv_writer(reporter.stdout) as write:
            write(rows)
    if roles.exposure and (settings.output or reporter.stdout) and not is_parquet(settings.output):
        reporter.warn(
            f"CSV keeps no roles: pass --exposure {quote(roles.exposure)} to `fit` again, or write"
            " Parquet."
        )
    return Result(summary | {"output": settings.output}, rows, write_file)


def _response_rates(squash: Squash, moments: Moments) -> dict[str, float]:
    """With and without the weights, since forgetting them is the commonest misuse."""
    roles = dataclasses.replace(moments.roles, weights=None)
    y = moments.outcome.targets(read_frame(squash.rows, roles), roles)
    known = ~np.isnan(y).any(1)
    if y.shape[1] != 1 or not known.any():
        return {}
    return {
        "response_rate": float(np.average(y[known, 0], weights=squash.weights[known])),
        "response_rate_unweighted": float(y[known, 0].mean()),
    }
