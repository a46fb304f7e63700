"""What `show` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.errors import UsageError
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.outputs import check_outputs
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class ShowRequest:
    path: str
    source: Source
    form: str | None  # of --as
    plot: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> ShowRequest:
    source, *others = find_sources(settings.input, reporter)
    if others:
        raise UsageError(f"show takes one file, and the input names {1 + len(others)}.")
    check_outputs(settings, [source])
    return ShowRequest(path=settings.input[0], source=source, form=settings.as_, plot=settings.plot)
