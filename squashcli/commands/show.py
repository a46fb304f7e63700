"""`show`: the summary of a file that squashcli wrote."""

from __future__ import annotations

from squashcli.errors import DataError, UsageError
from squashcli.files.metadata import read_stamp
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result
from squashcli.tables.sources import find_sources


def run(settings: Settings, reporter: Reporter) -> Result:
    source, *others = find_sources(settings.input, reporter)
    if others:
        raise UsageError(f"show takes one file, and the input names {1 + len(others)}.")
    stamp = read_stamp(source)
    if stamp is None:
        raise DataError(
            f"{source.name} is not a Parquet file that squashcli wrote. CSV files keep no summary."
        )
    return Result(
        {"kind": stamp["kind"], "format_version": stamp["format_version"]} | stamp["summary"]
    )
