"""`moments`: read a table once, and keep its exact sums and its pool."""

from __future__ import annotations

import contextlib
import dataclasses
import functools

from squashcli.columns.classes import ALL
from squashcli.errors import UsageError, listing, quote
from squashcli.files.moments import pool_table, write_moments
from squashcli.options.stated import stated_roles
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.reports.summary import describe_moments
from squashcli.requests.inputs import find_input
from squashcli.requests.match_knots import with_match_knots
from squashcli.requests.roles import declare, open_scan, read_once, require_totals
from squashcli.sums.moments import Moments
from squashcli.sums.pool import DEFAULT_SIZE
from squashcli.tables.sources.source import PARQUET_SUFFIXES


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    found = find_input(settings, reporter, PARQUET_SUFFIXES)
    if found.is_moments:
        raise UsageError(f"{found.name} is a moments file already. `merge` joins such files.")
    if settings.split_by and not settings.holdout:
        reporter.note("--split-by takes effect when `squash` is given --folds.")
    table = found.table(settings, reporter)
    stated = stated_roles(settings, table.schema.names)
    require_totals(found, stated)
    declared, over = (
        declare(found, table, stated, reporter),
        open_scan(table, settings, reporter, stack),
    )
    declared = with_match_knots(over, declared, settings.pilot)
    moments = read_once(over, declared, settings, settings.pool or DEFAULT_SIZE)
    if not moments.rows:
        reporter.warn(f"{table.name} has no rows.")
    return finish(moments, settings, reporter)


def finish(moments: Moments, settings: Settings, reporter: Reporter) -> Result:
    summary = describe_moments(_as_one_part(moments, reporter), reporter)
    if moments.roles.positive is not None:
        summary["positive"] = moments.roles.positive
    summary |= {"pool_rows": len(moments.pool), "files": len(moments.sources)}
    write = functools.partial(write_moments, moments=moments, summary=summary)
    if settings.output:
        write(settings.output)
    return Result(summary | {"output": settings.output}, pool_table(moments.pool), write)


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
