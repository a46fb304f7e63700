"""What is done around every command."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec

from squashcli.errors import QualityError
from squashcli.options.resolve import build_settings, check_names
from squashcli.options.table import Settings
from squashcli.process import one_blas_thread
from squashcli.reporting import Reporter, Result, plain

P = ParamSpec("P")
_GATES = ("compare", "profile")  # their plots and reports say why they failed


def execute(settings: Settings, reporter: Reporter) -> Result:
    """The command's module loads only now, so that `--help` waits for none of them."""
    from squashcli.numerics.parallel import cores
    from squashcli.tables.output.atomic import held_back, publish

    command = importlib.import_module(f"squashcli.commands.{settings.command}")
    with held_back() as outputs:
        try:
            with one_blas_thread(), cores(settings.threads), contextlib.ExitStack() as stack:
                result = command.run(settings, reporter, stack)
        except QualityError:
            if settings.command in _GATES:
                publish([file for file in outputs if file.path in (settings.plot, settings.report)])
            raise
        publish(outputs)
    messages = {"notes": reporter.notes, "warnings": reporter.warnings}
    summary = plain({"command": settings.command} | result.summary | messages)
    return dataclasses.replace(result, summary=summary)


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
