"""`merge`: moments files of shards or days become one."""

from __future__ import annotations

import contextlib

from squashcli.commands.moments import finish
from squashcli.files.moments import merge_files
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.requests.outputs import check_outputs
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.sources.source import PARQUET_SUFFIXES


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    sources = find_sources(settings.input, reporter)
    check_outputs(settings, sources, PARQUET_SUFFIXES)
    moments = merge_files(sources, reporter)
    return finish(moments, settings, reporter)
