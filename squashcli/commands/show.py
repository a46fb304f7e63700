"""`show`: the summary of a file that squashcli wrote."""

from __future__ import annotations

import contextlib

from squashcli.errors import DataError, UsageError
from squashcli.files.metadata import read_footer
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.tables.sources.paths import find_sources


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    source, *others = find_sources(settings.input, reporter)
    if others:
        raise UsageError(f"show takes one file, and the input names {1 + len(others)}.")
    if settings.as_ == "sql":
        from squashcli.files.model import read_model
        from squashcli.models.sql import prediction_sql

        return Result({"sql": prediction_sql(read_model(settings.input[0], reporter), reporter)})
    footer = read_footer(source)
    if footer is None:
        raise DataError(
            f"{source.name} is not a Parquet file that squashcli wrote. CSV files keep no summary."
        )
    return Result({"kind": footer.kind, "format_version": footer.version} | footer.summary)
