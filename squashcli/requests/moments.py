"""What `moments` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.errors import UsageError
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.single_pass import PassRequest, pass_request
from squashcli.requests.table import open_input
from squashcli.sums.pool import DEFAULT_SIZE
from squashcli.tables.sources.source import PARQUET_SUFFIXES


@dataclass(frozen=True, kw_only=True)
class MomentsRequest:
    single_pass: PassRequest
    output: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> MomentsRequest:
    found = find_input(settings, reporter, PARQUET_SUFFIXES)
    if found.is_moments:
        raise UsageError(f"{found.name} is a moments file already. `merge` joins such files.")
    if settings.split_by and not settings.holdout:
        reporter.note("--split-by takes effect when `squash` is given --folds.")
    opened = open_input(found, settings, reporter)
    single_pass = pass_request(opened, settings.pool or DEFAULT_SIZE, settings, reporter, stack)
    return MomentsRequest(single_pass=single_pass, output=settings.output)
