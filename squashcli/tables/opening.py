"""Files become a table of their kind."""

from __future__ import annotations

from squashcli.errors import UsageError
from squashcli.reporting import Reporter
from squashcli.tables.csv_table import open_csv
from squashcli.tables.dialect import Dialect
from squashcli.tables.parquet_table import open_parquet
from squashcli.tables.sources import Source
from squashcli.tables.table import Table


def open_table(sources: list[Source], dialect: Dialect, reporter: Reporter) -> Table:
    """`dialect` is for CSV files."""
    if len({source.is_parquet for source in sources}) > 1:
        raise UsageError(
            "the input mixes Parquet and CSV files. Run `moments` on each kind, then `squash` on"
            " the moments files."
        )
    if sources[0].is_parquet:
        return open_parquet(sources, reporter)
    return open_csv(sources, dialect, reporter)
