"""CSV files as one table."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import DataError, RowError, quote
from squashcli.reporting import Reporter
from squashcli.tables.cells import NUMBER
from squashcli.tables.csv_file import CsvPiece, csv_pieces
from squashcli.tables.csv_parts import csv_parts
from squashcli.tables.dialect import Dialect
from squashcli.tables.kinds import Column
from squashcli.tables.sources import Source
from squashcli.tables.table import (
    HEAD_ROWS,
    SPREAD_PARTS,
    Piece,
    Table,
    check_columns,
    load,
    spread_evenly,
    with_partitions,
)


@dataclass
class CsvTable(Table):
    head_bytes: bytes = b""
    started: dict[str, Iterator[CsvPiece]] = dataclasses.field(default_factory=dict)

    def pieces(self, reporter: Reporter) -> Iterator[CsvPiece]:
        for source in self.sources:
            for piece in self.started.pop(source.name, None) or csv_pieces(source, self.dialect):
                if piece.index == 0 and piece.names:
                    check_columns(source, piece.names, self.schema.names, self.sources[0])
                if piece.ends_with_total(self.head_bytes):
                    reporter.warn(f"{source.name} seems to have a row of totals. Take it out.")
                if piece.names:
                    yield piece

    def spread(self, rows: int, share: float) -> list[Piece]:
        if not (self.size and self.head.num_rows):
            return []
        row_bytes = self.head.nbytes / self.head.num_rows
        length = int(min(rows * row_bytes, share * self.size)) // SPREAD_PARTS
        places = spread_evenly([source.size or 0 for source in self.sources])
        parts: list[Piece] = []
        for file, own in itertools.groupby(places, key=lambda place: place[0]):
            offsets = [offset for _, offset in own]
            parts += csv_parts(self.sources[file], self.dialect, offsets, length)
        return parts

    def _describe(self, name: str, codes: tuple[str, ...]) -> Column:
        cells, column = self.head[name], super()._describe(name, codes)
        if column.kind == "text":
            padded = cells.filter(pc.not_equal(cells, pc.utf8_trim_whitespace(cells)))
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in padded[:5].to_pylist())
            if any(cell.encode() in self.head_bytes for cell in quoted):
                return dataclasses.replace(column, keeps_spaces=True)
        return column

    def _hint(self, name: str) -> str:
        if len(self.schema) == 1 or name.encode() in self.head_bytes[:4096]:
            return (
                super()._hint(name) + " If the header is misread, pass --skip-rows or --delimiter."
            )
        return super()._hint(name)


def open_csv(sources: list[Source], dialect: Dialect, reporter: Reporter) -> Table:
    """Reads on until it finds rows. A pipe cannot be opened twice, so its reader is kept."""
    table = CsvTable(sources, dialect, pa.schema([]), pa.table({}))
    for source in sources:
        pieces = csv_pieces(source, dialect)
        first = next(pieces)
        table.started[source.name] = itertools.chain([first], pieces)
        if not first.names:
            reporter.warn(f"{source.name} is empty.")
            continue
        if not table.schema.names:
            table.schema = with_partitions([(n, pa.string()) for n in first.names], sources)
        check_columns(source, first.names, table.schema.names, sources[0])
        try:
            table.head = load(first, table.schema)[0][:HEAD_ROWS]
        except RowError as error:
            raise error.within(source.name) from None
        table.head_bytes = first.data
        _check_quoting(table.head, source)
        if dialect.has_header and all(re.match(NUMBER, name) for name in first.names):
            reporter.warn(f"{source.name}: the header is all numbers. Did you mean --no-header?")
        if table.head.num_rows:
            break
    for source in sources:
        if source.size == 0:
            reporter.warn(f"{source.name} is empty.")
    if not table.schema.names:
        raise DataError(f"{table.name} is empty: there is not even a header.")
    return table


def _check_quoting(head: pa.Table, source: Source) -> None:
    """After a space a quote is a character, so `1, "2"` would make labels of numbers."""
    for name, cells in head[:20].to_pydict().items():
        if cells and all(re.fullmatch(r' +".*" *', str(cell)) for cell in cells):
            raise DataError(
                f"{source.name}, column {quote(name)}: a space stands between the delimiter and"
                " the opening quote. Save the file without those spaces."
            )
