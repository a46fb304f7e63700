"""Flags, keywords and the config become one validated `Settings`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from squashcli.errors import UsageError, nearest, quote
from squashcli.options.table import OPTIONS, Option, Settings, flag, options_of

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
INPUT = Option("path", "", "INPUT", "", many=True)


def build_settings(command: str, given: Mapping[str, Any]) -> Settings:
    """A given value beats the config, which beats the default. None means not given."""
    values = {name: value for name, value in given.items() if value is not None}
    config = values.pop("config", None)
    known = {**options_of(command), "input": INPUT}
    for name in values.keys() - known.keys():
        raise UsageError(f"{command} has no option {quote(name)}.{nearest(name, known)}")
    values = {name: convert(known[name], value, flag(name)) for name, value in values.items()}
    values = {name: value for name, value in values.items() if value != ()}
    explicit = set(values)
    if config is not None:
        from squashcli.options.config import read_config

        config = os.fspath(config)
        shared, own = read_config(config).for_command(command, values)
        values = shared | own | values
        explicit |= own.keys()
    if not values.get("input"):
        raise UsageError("no input. Name a file, or give `input` in a config (-c FILE).")
    settings = Settings(
        command, explicit=frozenset(explicit), given=frozenset(values), config=config, **values
    )
    if settings.holdout_output and not settings.holdout:
        raise UsageError("--holdout-output needs --holdout SHARE.")
    return settings


def convert(option: Option, value: object, where: str) -> Any:
    """One option's value in its own type; `where` names it in an error."""
    if not option.many:
        return _scalar(option, value, where)
    items = list(value) if isinstance(value, list | tuple) else [value]
    # Lists of columns and terms are split later, when the table's own names are known.
    if option.kind in ("int", "float") or option.choices:
        items = [part.strip() for item in items for part in str(item).split(",")]
    return tuple(_scalar(option, item, where) for item in items)


def _scalar(option: Option, value: object, where: str) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float):
        raise UsageError(f"{where} takes a single value, not {quote(value)}.")
    text = str(value)
    if option.kind == "flag":
        if text.lower() not in _TRUTH:
            raise UsageError(f"{where} must be true or false, not {quote(text)}.")
        return _TRUTH[text.lower()]
    if option.kind in ("int", "float"):
        return _number(option, text, where)
    if option.choices and text not in option.choices:
        raise UsageError(f"{where} must be one of {', '.join(option.choices)}, not {quote(text)}.")
    if option.kind == "path" and (not text or "\0" in text):
        raise UsageError(f"{where}: {quote(text)} is not a path.")
    return text


def _number(option: Option, text: str, where: str) -> float:
    assert option.bounds
    low, high = option.bounds
    whole = option.kind == "int"
    try:
        number = int(text) if whole else float(text)
    except ValueError:
        wanted = "a whole number" if whole else "a number"
        raise UsageError(f"{where} must be {wanted}, not {quote(text)}.") from None
    if not low <= number <= high:
        span = f"{low:,} to {high:,}" if whole else f"{low:g} to {high:g}"
        raise UsageError(f"{where} must be from {span}, not {quote(text)}.")
    return number


def refuse(settings: Settings, names: tuple[str, ...], reason: str) -> None:
    """Refuse options that were aimed at this command and cannot work here."""
    for name in names:
        if name in settings.explicit and name in OPTIONS:
            raise UsageError(f"{flag(name)} cannot be used {reason}.")
