"""Outputs are checked before the table is read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import PurePath

from squashcli.errors import UsageError, flag
from squashcli.options.table import Settings
from squashcli.tables.output.atomic import check_writable
from squashcli.tables.output.writers import TABLE_SUFFIXES
from squashcli.tables.sources.source import Source

_SUFFIXES = {
    "holdout_output": TABLE_SUFFIXES,
    "plot": (".png", ".svg", ".pdf"),
    "report": (".html", ".htm"),
}


def query_folder(settings: Settings) -> str | None:
    """Paths in a config are relative to it, also within its query."""
    is_stored = settings.config and "query" not in settings.explicit
    return os.path.dirname(os.path.abspath(str(settings.config))) if is_stored else None


def refitted_paths(settings: Settings) -> list[str]:
    """Each model under its file's name, in the folder of -o."""
    names = [PurePath(path).stem + ".parquet" for path in dict.fromkeys(settings.model)]
    if settings.output and len({*names}) < len(names):
        raise UsageError("two models have the same file name, which the folder can hold only once.")
    return [os.path.join(settings.output, name) for name in names] if settings.output else []


def check_outputs(
    settings: Settings, sources: Sequence[Source], suffixes: tuple[str, ...] = TABLE_SUFFIXES
) -> None:
    """Refuse before the table is read what could only fail, or do harm, after it."""
    inputs = [source.path for source in sources if source.is_local]
    inputs += ["/dev/stdin" for source in sources if source.path == "-"]  # `< table.csv`
    inputs += [*settings.model, *filter(None, [settings.config, settings.against, settings.pilot])]
    for literal in re.findall(r"'([^']+)'", settings.query or ""):
        inputs += [literal, os.path.join(query_folder(settings) or "", literal)]
    taken = {os.path.realpath(path): "an input" for path in inputs}
    outputs = refitted_paths(settings) if settings.command == "refit" else [settings.output]
    wanted = [("output", path, suffixes) for path in outputs]
    wanted += [(name, getattr(settings, name), allowed) for name, allowed in _SUFFIXES.items()]
    for name, path, allowed in wanted:
        is_stdout = name == "output" and settings.command in ("squash", "predict") and path == "-"
        if path is None or is_stdout:
            continue
        if "://" in path:
            raise UsageError(f"{flag(name)} must be a local file, so that it can appear whole.")
        if not path.lower().endswith(allowed):
            raise UsageError(f"{flag(name)} {path}: the suffix must be one of {' '.join(allowed)}")
        real = os.path.realpath(path)
        if real in taken:
            raise UsageError(f"{flag(name)} {path} would replace {taken[real]}.")
        taken[real] = flag(name)
        check_writable(path)
