"""The commands as Python functions.

Each takes the input as a path or a list of paths, and any option of its command as a keyword,
with `_` for `-`: `squash("loans.csv", rows=2000, response="default")`. `config` names a YAML file.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from typing import Any

from squashcli.options.resolve import build_settings
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result, plain

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None


def execute(settings: Settings, reporter: Reporter) -> Result:
    """Run a command. Its module loads only now, so that `--help` waits for none of them."""
    from threadpoolctl import threadpool_limits

    command = importlib.import_module(f"squashcli.commands.{settings.command}")
    # We spread fixed blocks over the cores ourselves: BLAS's own threads would fight with ours,
    # and would round differently for each count of cores.
    with threadpool_limits(1, user_api="blas"):
        result = command.run(settings, reporter)
    messages = {"notes": reporter.notes, "warnings": reporter.warnings}
    return Result(plain({"command": settings.command} | result.summary | messages), result.table)


def _call(command: str, input: Paths, options: dict[str, Any]) -> Result:
    return execute(build_settings(command, {"input": input, **options}), Reporter())


def moments(input: Paths = None, **options: Any) -> Result:
    """Read a table once, and keep its exact sums and a weighted pool of rows."""
    return _call("moments", input, options)


def squash(input: Paths = None, **options: Any) -> Result:
    """Make a few weighted rows, from moments files or from a table."""
    return _call("squash", input, options)


def fit(input: Paths = None, **options: Any) -> Result:
    """Fit a weighted model to a squash or to any table."""
    return _call("fit", input, options)


def roc(input: Paths = None, **options: Any) -> Result:
    """Compute ROC curves of models and score columns."""
    return _call("roc", input, options)


def evaluate(input: Paths = None, **options: Any) -> Result:
    """Measure models on a table, or on a moments file's pool."""
    return _call("evaluate", input, options)


def predict(input: Paths = None, **options: Any) -> Result:
    """Write a table's rows with a model's prediction."""
    return _call("predict", input, options)


def compare(input: Paths = None, **options: Any) -> Result:
    """Measure how far fits on squashes are from the fit on all rows."""
    return _call("compare", input, options)


def merge(input: Paths = None, **options: Any) -> Result:
    """Merge moments files of shards or days into one."""
    return _call("merge", input, options)


def show(input: Paths = None, **options: Any) -> Result:
    """Summarise a file that squashcli wrote."""
    return _call("show", input, options)


def init(input: Paths = None, **options: Any) -> Result:
    """Write a commented starter config from the head of a table."""
    return _call("init", input, options)
