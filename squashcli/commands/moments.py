"""`moments`: read a table once, and keep its exact sums and its pool."""

from __future__ import annotations

from squashcli.commands.inputs import are_moments, describe_moments
from squashcli.errors import UsageError
from squashcli.options import Settings
from squashcli.parallel import cores
from squashcli.reporting import Reporter, Result
from squashcli.scan.moments_pass import take_moments
from squashcli.scan.workers import start_workers
from squashcli.sums.file import pool_table, write_moments
from squashcli.sums.moments import Moments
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
    summary = describe_moments(moments, reporter)
    summary |= {"pool_rows": len(moments.pool), "files": len(moments.sources)}
    if settings.output:
        write_moments(settings.output, moments, summary)
    return Result(summary | {"output": settings.output}, pool_table(moments.pool))
