"""An option's value, from a flag, a keyword or the config, in its own type."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from squashcli.errors import UsageError, quote
from squashcli.options.table import Option
from squashcli.tables.sources.python_object import Given

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def convert(option: Option, value: object, where: str) -> Any:
    """One option's value in its own type; `where` names it in an error."""
    if not option.many:
        return _scalar(option, value, where)
    if getattr(value, "ndim", None) == 1:  # a numpy array, or a pandas index
        value = value.tolist()  # type: ignore[attr-defined]
    if option.kind in ("record", "pairs"):
        value = [
            text
            for item in (value if isinstance(value, list | tuple) else [value])
            for text in _spelled(option, item)
        ]
    items = list(value) if isinstance(value, list | tuple) else [value]
    # Lists of columns and terms are split later, when the table's own names are known.
    if option.kind in ("int", "float") or option.choices:
        items = [part.strip() for item in items for part in str(item).split(",")]
    return tuple(_scalar(option, item, where) for item in items)


def _spelled(option: Option, item: object) -> list[object]:
    """A mapping, as the command line has it."""
    if not isinstance(item, Mapping):
        return [item]
    pairs = [f"{key}={value}" for key, value in item.items() if value is not None]
    return [",".join(pairs)] if option.kind == "record" else [*pairs]


def _scalar(option: Option, value: object, where: str) -> object:
    if isinstance(value, Given):
        return value
    if option.kind == "path" and not isinstance(value, str | int | float | os.PathLike):
        others = ", a Result or an Arrow stream" if option.metavar == "INPUT" else ""
        raise UsageError(f"{where} takes a single path{others}, not a {type(value).__name__}.")
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if getattr(value, "ndim", None) == 0:  # a numpy scalar
        value = value.item()  # type: ignore[attr-defined]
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
