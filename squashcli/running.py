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


def execute(
    settings: Settings, reporter: Reporter, show: Callable[[Result], None] = lambda result: None
) -> Result:
    """Files take their places only after `show`, so a run that fails there has replaced nothing.

    The command's modules load only now, so that `--help` waits for none of them.
    """
    from squashcli.numerics.parallel import cores
    from squashcli.tables.output.atomic import held_back, publish

    build = importlib.import_module(f"squashcli.requests.{settings.command}").build
    run = importlib.import_module(f"squashcli.commands.{settings.command}").run
    with held_back() as outputs:
        with one_blas_thread(), cores(settings.threads), contextlib.ExitStack() as stack:
            result: Result = run(build(settings, reporter, stack), reporter)
        summary, ready = {"command": settings.command} | result.summary, outputs
        if result.failure:
            # Plots say why a gate failed. The table is not written, so that make will try again.
            ready = [file for file in outputs if file.path in (settings.plot, settings.report)]
            summary["output"] = None
        messages = {"notes": reporter.notes, "warnings": reporter.warnings}
        result = dataclasses.replace(result, summary=plain(summary | messages))
        try:
            show(result)
        except BrokenPipeError:  # a reader that has seen enough is no fault of the run
            publish(ready)
            raise
        publish(ready)
    if result.failure:
        raise QualityError(result.failure)
    return result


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
