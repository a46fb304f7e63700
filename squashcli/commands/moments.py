"""`moments`: read a table once, and keep its exact sums and its pool."""

from __future__ import annotations

import dataclasses

from squashcli.columns.classes import ALL
from squashcli.commands.inputs import are_moments, describe_moments
from squashcli.errors import UsageError, listing, quote
from squashcli.files.moments import pool_table, write_moments
from squashcli.numerics.parallel import cores
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.scan.workers import start_workers
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments
from squashcli.tables.output import check_outputs
from squashcli.tables.sources import PARQUET_SUFFIXES, find_sources
from squashcli.tables.table import open_table


def run(settings: Settings, reporter: Reporter) -> Result:
    sources = find_sources(settings.input, reporter)
    check_outputs(settings, sources, PARQUET_SUFFIXES)
    if are_moments(sources):
        raise UsageError(f"{sources[0].name} is a moments file already. `merge` joins such files.")
    if settings.split_by and not settings.holdout:
        reporter.note("--split-by takes effect when `squash` is given --folds.")
    table = open_table(sources, settings, reporter)
    with start_workers(settings) as workers, cores(settings.threads):
        moments, _ = take_moments(table, settings, workers, reporter)
    if not moments.rows:
        reporter.warn(f"{table.name} has no rows.")
    return finish(moments, settings, reporter)


def finish(moments: Moments, settings: Settings, reporter: Reporter) -> Result:
    summary = describe_moments(_as_one_part(moments, reporter), reporter)
    if moments.roles.positive is not None:
        summary["positive"] = moments.roles.positive
    summary |= {"pool_rows": len(moments.pool), "files": len(moments.sources)}
    if settings.output:
        write_moments(settings.output, moments, summary)
    return Result(summary | {"output": settings.output}, pool_table(moments.pool))


def _as_one_part(moments: Moments, reporter: Reporter) -> Moments:
    """Without the roles that need a class which this day lacks; another day may bring it."""
    roles = moments.roles
    known = [name for name in moments.sums.classes if name is not None]
    lacks_positive = roles.positive is not None and roles.positive not in known
    if lacks_positive and known:
        reporter.warn(f"no row has --positive {quote(roles.positive)}, only {listing(known)}.")
        roles = dataclasses.replace(roles, positive=None)
    if lacks_positive or (len(known) < 2 and ALL not in known):
        roles = dataclasses.replace(roles, power=None, impute=None)
    return dataclasses.replace(moments, roles=roles)
