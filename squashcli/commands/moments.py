"""`moments`: read a table once, and keep its exact sums and its pool."""

from __future__ import annotations

import dataclasses
import functools

from squashcli.columns.classes import ALL
from squashcli.errors import listing, quote
from squashcli.files.moments import pool_table, write_moments
from squashcli.reporting import Reporter, Result
from squashcli.reports.summary import describe_moments
from squashcli.requests.moments import MomentsRequest
from squashcli.sums.moments import Moments


def run(request: MomentsRequest, reporter: Reporter) -> Result:
    moments = request.single_pass.read()
    if not moments.rows:
        reporter.warn(f"{request.single_pass.scan.table.name} has no rows.")
    return finish(moments, request.output, reporter)


def finish(moments: Moments, output: str | None, reporter: Reporter) -> Result:
    summary = describe_moments(_as_one_part(moments, reporter), reporter)
    if moments.roles.positive is not None:
        summary["positive"] = moments.roles.positive
    summary |= {"pool_rows": len(moments.pool), "files": len(moments.sources)}
    write = functools.partial(write_moments, moments=moments, summary=summary)
    if output:
        write(output)
    return Result(summary | {"output": output}, pool_table(moments.pool), write)


def _as_one_part(moments: Moments, reporter: Reporter) -> Moments:
    """Drop the roles that need a class which this day lacks; another day may bring it."""
    roles = moments.roles
    known = [name for name in moments.sums.classes if name is not None]
    lacks_positive = roles.positive is not None and roles.positive not in known
    if lacks_positive and known:
        reporter.warn(f"no row has --positive {quote(roles.positive)}, only {listing(known)}.")
        roles = dataclasses.replace(roles, positive=None)
    if lacks_positive or (len(known) < 2 and ALL not in known):
        roles = dataclasses.replace(roles, power=None, impute=None)
    return dataclasses.replace(moments, roles=roles)
