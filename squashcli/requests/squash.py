"""What `squash` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from squashcli.columns.roles import FOLD_COLUMN, Roles
from squashcli.errors import UsageError, quote
from squashcli.files.moments import merge_files
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input, find_input
from squashcli.requests.single_pass import PassRequest, pass_request
from squashcli.requests.stored_moments import narrow
from squashcli.requests.table import open_input
from squashcli.squashing.methods.catalogue import CATALOGUE, TUNING
from squashcli.sums.moments import Moments
from squashcli.sums.pool import size_for
from squashcli.tables.output.writers import check_flat, is_parquet


@dataclass(frozen=True, kw_only=True)
class SquashRequest:
    name: str  # of the input
    source: Moments | PassRequest
    rows: int
    method: str
    seed: int
    distance: str
    max_weight: float | None
    refine: bool
    folds: int | None
    strict: bool
    weight_column: str
    weight_scale: str
    output: str | None
    report: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> SquashRequest:
    if settings.rows is None:
        raise UsageError("squash needs -n ROWS, the most rows to write.")
    spec = CATALOGUE[settings.method]
    spec.load()  # a missing extra is reported before the table is read
    settings.refuse([n for n in TUNING if n not in spec.takes], f"with --method {settings.method}")
    found = find_input(settings, reporter)
    source: Moments | PassRequest
    if found.is_moments:
        if _tuning(settings, "refine"):
            raise UsageError("--refine reads the table again, so it needs the table, not moments.")
        source = narrow(merge_files(found.sources, reporter), settings)
        _check_columns(source.pool.rows, source.roles, settings, reporter)
    else:
        source = _table_pass(found, settings.rows, settings, reporter, stack)
    return SquashRequest(
        name=found.name,
        source=source,
        rows=settings.rows,
        method=settings.method,
        seed=settings.seed,
        distance=_tuning(settings, "distance"),
        max_weight=_tuning(settings, "max_weight"),
        refine=_tuning(settings, "refine"),
        folds=settings.folds,
        strict=_tuning(settings, "strict"),
        weight_column=settings.weight_column,
        weight_scale=settings.weight_scale,
        output=settings.output,
        report=settings.report,
    )


def _tuning(settings: Settings, name: str) -> Any:
    """The default, where the top of a config meant the option for another method."""
    return getattr(settings if name in CATALOGUE[settings.method].takes else Settings, name)


def _table_pass(
    found: Input, rows: int, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> PassRequest:
    opened = open_input(found, settings, reporter)
    table, stated, refine = opened.table, opened.stated.roles, _tuning(settings, "refine")
    if refine and not table.can_reread:
        raise UsageError(f"--refine reads the table again, which {table.name} does not allow.")
    if stated.split_by and not (stated.holdout or settings.folds):
        raise UsageError("--split-by needs --holdout or --folds.")
    pool_size = settings.pool or size_for(rows, len(table.schema))
    single_pass = pass_request(opened, pool_size, settings, reporter, stack)
    _check_columns(table.head, single_pass.declared.roles, settings, reporter)
    if refine and single_pass.declared.roles.response is None:
        raise UsageError("--refine needs --response; without one the sums are exact already.")
    return single_pass


def _check_columns(head: pa.Table, roles: Roles, settings: Settings, reporter: Reporter) -> None:
    """No column of the input is lost, but for frequencies that the new weights replace."""
    name = settings.weight_column
    if name in head.column_names and (name != roles.weights or name in roles.kind_weights):
        raise UsageError(f"the input has a column {quote(name)}. Pass another --weight-column.")
    if roles.kind_weights and CATALOGUE[settings.method].is_made_up:
        raise UsageError(
            f"--method {settings.method} makes up rows, which have no {roles.weight_kind} weights."
        )
    if settings.folds and FOLD_COLUMN in (*head.column_names, name):
        raise UsageError(f"--folds would overwrite the column {quote(FOLD_COLUMN)}.")
    is_written = settings.output or reporter.stdout
    if is_written and not is_parquet(settings.output):
        check_flat(head)
