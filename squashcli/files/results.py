"""Files that hold rows and a summary, and nothing that a later step needs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from squashcli.files.metadata import footer_metadata
from squashcli.tables.output.writers import Write, stream_table, write_table


def write_result(path: str, rows: pa.Table, kind: str, summary: dict[str, Any]) -> None:
    write_table(path, rows, footer_metadata(kind, {"summary": summary}))


@contextlib.contextmanager
def stream_result(path: str, kind: str, summary: dict[str, Any]) -> Iterator[Write]:
    """The summary is read at the end."""
    with stream_table(path, lambda: footer_metadata(kind, {"summary": summary})) as write:
        yield write


@contextlib.contextmanager
def holdout_writer(path: str) -> Iterator[Write]:
    summary = {"rows": 0}
    with stream_result(path, "holdout", summary) as write:

        def counted(rows: pa.Table) -> None:
            summary["rows"] += rows.num_rows
            write(rows)

        yield counted
