"""What `merge` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.outputs import check_outputs
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.sources.source import PARQUET_SUFFIXES, Source


@dataclass(frozen=True, kw_only=True)
class MergeRequest:
    sources: list[Source]
    output: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> MergeRequest:
    sources = find_sources(settings.input, reporter)
    check_outputs(settings, sources, PARQUET_SUFFIXES)
    return MergeRequest(sources=sources, output=settings.output)
