"""What is done around every command."""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

from squashcli.options.resolve import build_settings, check_names
from squashcli.options.table import Settings
from squashcli.process import one_blas_thread
from squashcli.reporting import Reporter, Result, plain

P = ParamSpec("P")


def execute(settings: Settings, reporter: Reporter) -> Result:
    """The command's module loads only now, so that `--help` waits for none of them."""
    from squashcli.numerics.parallel import cores

    command = importlib.import_module(f"squashcli.commands.{settings.command}")
    with one_blas_thread(), cores(settings.threads), contextlib.ExitStack() as stack:
        result = command.run(settings, reporter, stack)
    messages = {"notes": reporter.notes, "warnings": reporter.warnings}
    return Result(plain({"command": settings.command} | result.summary | messages), result.table)


def call(command: str, keywords: Mapping[str, Any]) -> Result:
    return execute(build_settings(command, keywords), Reporter())


def takes_options(function: Callable[P, Result]) -> Callable[P, Result]:
    """An unknown keyword is a UsageError that offers the nearest, as in a config."""

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> Result:
        check_names(function.__name__, keywords)
        for name in keywords.keys() - function.__annotations__.keys():
            del keywords[name]  # it is None, which means not given
        return function(*arguments, **keywords)

    return checked
