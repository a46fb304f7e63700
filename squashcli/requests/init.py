"""What `init` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.columns.assign import Declaration
from squashcli.options.table import OPTIONS, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.roles import declare
from squashcli.requests.table import open_input
from squashcli.tables.sources.python_object import Given
from squashcli.tables.table import Table

_OF_THIS_RUN = ("output", "quiet", "json")


@dataclass(frozen=True, kw_only=True)
class InitRequest:
    table: Table
    declared: Declaration
    paths: tuple[str, ...]  # of the input
    options: dict[str, object]  # those that were given, for the config to repeat
    output: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> InitRequest:
    opened = open_input(find_input(settings, reporter, (".yaml", ".yml")), settings, reporter)
    given = (name for name in OPTIONS if name in settings.given and name not in _OF_THIS_RUN)
    return InitRequest(
        table=opened.table,
        declared=declare(opened, opened.stated, reporter),
        paths=tuple(path for path in settings.input if not isinstance(path, Given)),
        options={name: getattr(settings, name) for name in given},
        output=settings.output,
    )
