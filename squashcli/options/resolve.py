"""Flags, keywords and the config become one validated `Settings`."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from typing import Any

from squashcli.errors import UsageError, flag, nearest, quote
from squashcli.options.table import HOLDOUT, INPUT, Settings, Steps, options_of
from squashcli.options.values import convert
from squashcli.tables.sources.python_object import Given, is_table_object

_READ = ("input", "model", "pilot", "against")  # options that name what is read


def _named(value: object, option: str) -> object:
    """Python's tables and results get the names that messages call them by."""
    if isinstance(value, list | tuple):
        return [
            Given(f"{option} {place}", item) if is_table_object(item) else item
            for place, item in enumerate(value, 1)
        ]
    return Given(f"the {option}", value) if is_table_object(value) else value


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """`input` and `query` each take the other's place."""
    if above.keys() & {"input", "query"}:
        below = {name: value for name, value in below.items() if name not in ("input", "query")}
    return below | above


def check_names(command: str, given: Mapping[str, Any]) -> None:
    known = {*options_of(command), "input", "config"}
    for name in given.keys() - known:
        if given[name] is not None:
            raise UsageError(f"{command} has no option {quote(name)}.{nearest(name, known)}")


def _is_fifo(path: str) -> bool:
    return os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)


def _check_pipes(settings: Settings) -> None:
    """A pipe can be read once, so only one option may name it."""
    readers: dict[str, str] = {}
    for name in _READ:
        value, option = getattr(settings, name) or (), "INPUT" if name == "input" else flag(name)
        for path in value if isinstance(value, tuple) else [value]:
            real = os.path.realpath("/dev/stdin" if path == "-" else path)
            is_pipe = path in ("-", "/dev/stdin") or _is_fifo(path)
            if is_pipe and readers.setdefault(real, option) != option:
                raise UsageError(
                    f"{readers[real]} and {option} both name {quote(path)}, which can be read only"
                    " once. Save one of them as a file."
                )


def build_settings(command: str, given: Mapping[str, Any]) -> Settings:
    """A given value beats the config, which beats the default. None means not given."""
    values = {name: value for name, value in given.items() if value is not None}
    config = values.pop("config", None)
    known = {**options_of(command), "input": INPUT}
    values |= {name: _named(values[name], name) for name in _READ if name in values}
    values = {name: convert(known[name], value, flag(name)) for name, value in values.items()}
    values = {name: value for name, value in values.items() if value != ()}
    explicit, steps = set(values), Steps()
    if config is not None:
        from squashcli.options.config import read_config

        config = os.fspath(config)
        stored = read_config(config)
        shared, section = stored.for_command(command, values)
        steps = stored.steps
        values = _overlaid(_overlaid(shared, section), values)
        explicit |= section.keys()
    if explicit & {*HOLDOUT}:  # either takes the place of a config's other
        values = {name: values[name] for name in values if name in explicit or name not in HOLDOUT}
    if not values.get("input") and "query" not in values:
        raise UsageError("no input. Name a file, or give `input` in a config (-c FILE).")
    if values.get("input") and "query" in values:
        raise UsageError("--query takes the place of INPUT. Give one of them.")
    settings = Settings(
        command,
        explicit=frozenset(explicit),
        given=frozenset(values),
        config=config,
        steps=steps,
        **values,
    )
    _check_pipes(settings)
    if settings.holdout and settings.holdout_where is not None:
        raise UsageError("--holdout and --holdout-where cannot be used together.")
    if settings.holdout_output and not settings.has_holdout:
        raise UsageError("--holdout-output needs --holdout SHARE or --holdout-where EXPR.")
    return settings
