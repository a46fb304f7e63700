"""CSV files as one table."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import DataError, RowError, listing, quote
from squashcli.numerics.parallel import each
from squashcli.reporting import Reporter
from squashcli.tables.formats.csv.file import CsvPiece, csv_names, csv_pieces
from squashcli.tables.formats.csv.sample import csv_parts
from squashcli.tables.schema.dates import DATE_LIKE
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.inference import HeadColumn
from squashcli.tables.schema.numbers import MISSING_NUMBERS, NUMBER
from squashcli.tables.sources.source import Source
from squashcli.tables.table import (
    HEAD_ROWS,
    Piece,
    Table,
    all_columns,
    check_names,
    load,
    part_count,
    partition_fields,
    spread_evenly,
)


@dataclass
class CsvTable(Table):
    head_bytes: bytes = b""
    started: dict[str, Iterator[CsvPiece]] = dataclasses.field(default_factory=dict)

    def pieces(self, reporter: Reporter) -> Iterator[CsvPiece]:
        last = None
        for source in self.sources:
            for piece in self.started.pop(source.name, None) or csv_pieces(source, self.dialect):
                if piece.index == 0 and piece.names:
                    self._check_names(source, piece.names)
                if piece.ends_with_total(self.head_bytes):
                    reporter.warn(
                        f"{source.name} seems to have a row of totals. {self._footer_hint}"
                    )
                if piece.names:
                    yield (last := piece)
            if last and last.source is source and last.ends_with_remark():
                reporter.warn(f"{source.name} seems to end with a remark. {self._footer_hint}")

    @property
    def _footer_hint(self) -> str:
        return f"To leave out the last line, pass --skip-footer {self.dialect.skip_footer + 1}."

    def _check_names(self, source: Source, names: tuple[str, ...]) -> None:
        """A later pipe shows its columns only now, and a file may have changed."""
        check_names(source, names)
        present, known = {*names, *dict(source.partition)}, self.schema.names
        if lacked := [name for name in known if name not in present and name not in self.lacking]:
            raise DataError(f"{source.name} lacks the column {listing(lacked)} of {self.name}.")
        if extra := sorted(present - {*known}):
            raise DataError(f"{self.name} lacks the column {listing(extra)} of {source.name}.")

    def spread(self, rows: int, share: float) -> list[Piece]:
        if not (self.size and self.head.num_rows):
            return []
        row_bytes = self.head.nbytes / self.head.num_rows
        taken = int(min(rows * row_bytes, share * self.size))
        length = taken // (count := part_count(taken / row_bytes))
        places = spread_evenly([source.size or 0 for source in self.sources], count)
        parts: list[Piece] = []
        for file, in_file in itertools.groupby(places, key=lambda place: place[0]):
            offsets = [offset for _, offset in in_file]
            parts += csv_parts(self.sources[file], self.dialect, offsets, length)
        return parts

    def _describe(self, name: str, codes: tuple[str, ...]) -> HeadColumn:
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
    names: dict[str, tuple[str, ...]] = {}
    filled = None
    for source in sources:
        pieces = csv_pieces(source, dialect)
        first = next(pieces)
        table.started[source.name] = itertools.chain([first], pieces)
        names[source.name] = first.names
        if first.names:
            check_names(source, first.names)
            filled = first
            if first.data.strip() or first.fault:
                break
    later = [source for source in sources[len(names) :] if source.can_reread]
    names |= each(lambda source: (source.name, csv_names(source, dialect)), later)
    for name in [name for name in names if not names[name]]:
        reporter.warn(f"{name} is empty.")
    if filled is None:
        raise DataError(f"{table.name} is empty: there is not even a header.")
    headed = [source for source in sources if names.get(source.name)]
    columns, table.lacking = all_columns(headed, [names[s.name] for s in headed], reporter)
    if not dialect.has_header:  # the columns have only their places
        table.require_everywhere(table.lacking)
    stored = {name for header in names.values() for name in header}
    keys = {field.name: field for field in partition_fields(sources) if field.name not in stored}
    table.schema = pa.schema([keys.get(name, (name, pa.string())) for name in columns])
    try:
        table.head = load(filled, table.schema)[0][:HEAD_ROWS]
    except RowError as error:
        raise error.within(filled.source.name) from None
    table.head_bytes = filled.data
    _check_quoting(table.head, filled, reporter)
    if dialect.has_header and _is_data(filled.names, table.head):
        reporter.warn(
            f"{filled.source.name}: the header looks like a row. Did you mean --no-header?"
        )
    return table


def _is_data(names: tuple[str, ...], head: pa.Table) -> bool:
    """Whether the names are numbers, dates or labels such as those below them."""
    cells = {name: [c.strip() for c in head[name][:200].drop_null().to_pylist()] for name in names}
    spelled = [name for name in names if re.match(NUMBER, name) or re.match(DATE_LIKE, name)]
    measured = [n for n in names if cells[n] and all(re.match(NUMBER, c) for c in cells[n][:20])]
    if len(spelled) == len(names):
        return True
    if any(
        name and name not in spelled and name.lower() not in MISSING_NUMBERS for name in measured
    ):
        return False
    if any(name in cells[name] for name in names):
        return True
    # A column for each year or day has such names too, and they are in order.
    is_series = len(spelled) > 1 and len({len(name) for name in spelled}) == 1
    is_series = is_series and spelled in (sorted(spelled), sorted(spelled, reverse=True))
    return bool(spelled) and not (is_series and "." not in spelled[0] and len(spelled) > 2)


def _check_quoting(head: pa.Table, piece: CsvPiece, reporter: Reporter) -> None:
    """After a space a quote is a character, so `1, "2"` would make labels of numbers."""
    dialect = piece.layout.dialect
    for name, values in head[:20].to_pydict().items():
        where, cells = f"{piece.source.name}, column {quote(name)}", list(map(str, values))
        if cells and dialect.quote == '"' and all(re.fullmatch(r' +".*" *', c) for c in cells):
            raise DataError(
                f"{where}: a space stands between the delimiter and the opening quote. Save the"
                " file without those spaces."
            )
        if cells and not dialect.trusts_quotes and all(re.fullmatch("'.*'", c) for c in cells):
            reporter.warn(
                f'{where}: the cells keep their single quotes. If not meant, pass --quote "\'".'
            )
        if dialect.quote and not dialect.escape and any(f"\\{dialect.quote}" in c for c in cells):
            reporter.warn(
                f"{where}: backslashes stand before quotes. If not meant, pass --escape '\\'."
            )
