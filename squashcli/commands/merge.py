"""`merge`: moments files of shards or days become one."""

from __future__ import annotations

from squashcli.commands.moments import finish
from squashcli.numerics.parallel import cores
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.sums.merging import merge_files
from squashcli.tables.output import check_outputs
from squashcli.tables.sources import PARQUET_SUFFIXES, find_sources


def run(settings: Settings, reporter: Reporter) -> Result:
    sources = find_sources(settings.input, reporter)
    check_outputs(settings, sources, PARQUET_SUFFIXES)
    with cores(settings.threads):
        moments = merge_files(sources, reporter)
    return finish(moments, settings, reporter)
