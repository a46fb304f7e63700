"""All the input files as one table: its columns, its head, and its pieces in a fixed order."""

from __future__ import annotations

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from squashcli import limits
from squashcli.errors import DataError, RowError, UsageError, listing, nearest, quote
from squashcli.options.resolve import refuse
from squashcli.options.table import DIALECT, Settings
from squashcli.reporting import Reporter
from squashcli.tables.cells import NUMBER, is_number, is_text
from squashcli.tables.csv_file import CsvPiece, csv_pieces
from squashcli.tables.dialect import Dialect, dialect_of
from squashcli.tables.kinds import Column, Missing, describe
from squashcli.tables.parquet_file import (
    ParquetPiece,
    footer,
    parquet_batches,
    parquet_pieces,
    parquet_schema,
)
from squashcli.tables.sources import Source, reading
from squashcli.tables.typed import common_type, conform

HEAD_ROWS = 10_000
Piece = CsvPiece | ParquetPiece


def load(piece: Piece, schema: pa.Schema) -> tuple[pa.Table, int]:
    """A piece's rows under the table's schema, and the count of empty rows passed over."""
    rows, skipped = piece.read()
    return _complete(rows, piece.source, schema), skipped


def _complete(rows: pa.Table, source: Source, schema: pa.Schema) -> pa.Table:
    for key, value in source.partition:
        if key not in rows.column_names:
            cell = pa.scalar(value, pa.string()).cast(schema.field(key).type)
            rows = rows.append_column(key, pa.repeat(cell, rows.num_rows))
    try:
        return conform(rows.replace_schema_metadata(), schema)
    except DataError as error:
        raise DataError(f"{source.name}: {error}") from None


@dataclass
class Table:
    sources: list[Source]
    dialect: Dialect | None  # None for Parquet
    schema: pa.Schema  # of the pieces, in which every CSV cell is text
    head: pa.Table
    _head_bytes: bytes = b""
    _drifting: frozenset[str] = frozenset()  # numbers in some files and text in others
    _started: dict[str, Iterator[CsvPiece]] = dataclasses.field(default_factory=dict)

    @property
    def name(self) -> str:
        more = f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else ""
        return self.sources[0].name + more

    @property
    def can_reread(self) -> bool:
        return all(source.filesystem for source in self.sources)

    @property
    def size(self) -> int | None:
        return sum(source.size or 0 for source in self.sources) if self.can_reread else None

    def pieces(self) -> Iterator[Piece]:
        for source in self.sources:
            if self.dialect is None:
                yield from parquet_pieces(source)
                continue
            for piece in self._started.pop(source.name, None) or csv_pieces(source, self.dialect):
                if piece.index == 0 and piece.names:
                    _check_columns(source, piece.names, self.schema.names, self.sources[0])
                if piece.names:
                    yield piece

    def describe(self, missing: Missing) -> dict[str, Column]:
        with reading(self.name):
            return {name: self._describe(name, missing.get(name, ())) for name in self.schema.names}

    def _describe(self, name: str, codes: tuple[str, ...]) -> Column:
        cells = self.head[name]
        column = describe(name, cells, codes, Dialect() if name in self._drifting else self.dialect)
        if self.dialect and column.kind == "text":
            padded = cells.filter(pc.not_equal(cells, pc.utf8_trim_whitespace(cells)))
            quoted = ('"' + cell.replace('"', '""') + '"' for cell in padded[:5].to_pylist())
            if any(cell.encode() in self._head_bytes for cell in quoted):
                return dataclasses.replace(column, keeps_spaces=True)
        return column

    def require(self, name: str, option: str) -> str:
        """The name, once it is known to be a column's."""
        names = self.schema.names
        if name in names:
            return name
        hint = nearest(name, names) or f" Its columns are {listing(names)}."
        if self.dialect and (len(names) == 1 or name.encode() in self._head_bytes[:4096]):
            hint += " If the header is misread, pass --skip-rows or --delimiter."
        raise UsageError(f"{option}: {self.name} has no column {quote(name)}.{hint}")


def open_table(sources: list[Source], settings: Settings, reporter: Reporter) -> Table:
    if len({source.is_parquet for source in sources}) > 1:
        raise UsageError(
            "the input mixes Parquet and CSV files. Run `moments` on each kind, then `squash` on"
            " the moments files."
        )
    if sources[0].is_parquet:
        refuse(settings, DIALECT, "with Parquet files")
        return _open_parquet(sources, reporter)
    return _open_csv(sources, dialect_of(settings), reporter)


def _open_csv(sources: list[Source], dialect: Dialect, reporter: Reporter) -> Table:
    """Reads on until it finds rows. A pipe cannot be opened twice, so its reader is kept."""
    table = Table(sources, dialect, pa.schema([]), pa.table({}))
    for source in sources:
        pieces = csv_pieces(source, dialect)
        first = next(pieces)
        table._started[source.name] = itertools.chain([first], pieces)
        if not first.names:
            reporter.warn(f"{source.name} is empty.")
            continue
        if not table.schema.names:
            table.schema = _with_partitions([(n, pa.string()) for n in first.names], sources)
        _check_columns(source, first.names, table.schema.names, sources[0])
        try:
            table.head = load(first, table.schema)[0][:HEAD_ROWS]
        except RowError as error:
            raise error.within(source.name) from None
        table._head_bytes = first.data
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


def _open_parquet(sources: list[Source], reporter: Reporter) -> Table:
    kinds: dict[str, pa.DataType] = {}
    drifting = set()
    for source in sources:
        own = parquet_schema(source)
        if not kinds:
            kinds = {field.name: field.type for field in _with_partitions(list(own), sources)}
        _check_columns(source, own.names, list(kinds), sources[0])
        for field in own:
            before, kind = kinds[field.name], _portable(field.type)
            if (common := common_type(_portable(before), kind)) is None:
                raise DataError(
                    f"{source.name}: column {quote(field.name)} is {kind} here and {before} in"
                    f" {sources[0].name}. Save the files with one type."
                )
            if is_text(common) and (is_number(before) or is_number(kind)):
                drifting.add(field.name)
            kinds[field.name] = common
    if drifting:
        reporter.warn(f"numbers in some files and text in others, so text: {listing(drifting)}.")
    schema = pa.schema(kinds.items())
    head = schema.empty_table()
    if filled := next((source for source in sources if footer(source).num_rows), None):
        batch = next(parquet_batches(filled, HEAD_ROWS))
        head = _complete(pa.Table.from_batches([batch]), filled, schema)
    return Table(sources, None, schema, head, _drifting=frozenset(drifting))


def _portable(kind: pa.DataType) -> pa.DataType:
    """Without view types, which most kernels refuse, or codes too narrow for all files' levels."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_portable(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_portable(field.type)) for field in kind])
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


def _with_partitions(fields: list, sources: list[Source]) -> pa.Schema:
    schema = pa.schema(fields)
    for key, _ in sources[0].partition:
        if key not in schema.names:
            values = {dict(source.partition).get(key) or "0" for source in sources}
            is_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", value) for value in values)
            schema = schema.append(pa.field(key, pa.int64() if is_whole else pa.string()))
    return schema


def _check_columns(source: Source, own: Sequence[str], wanted: list[str], first: Source) -> None:
    if len(own) > limits.COLUMNS:
        raise DataError(f"{source.name} has {len(own):,} columns; the limit is {limits.COLUMNS:,}.")
    if twice := [name for name, count in collections.Counter(own).items() if count > 1]:
        hint = "" if source.is_parquet else " If that line is data, pass --no-header."
        raise DataError(f"{source.name}: more than one column is named {listing(twice)}.{hint}")
    has = {*own, *dict(source.partition)}
    if lacking := [name for name in wanted if name not in has]:
        raise DataError(f"{source.name} lacks the column {listing(lacking)} of {first.name}.")
    if extra := sorted(has - set(wanted)):
        raise DataError(f"{first.name} lacks the column {listing(extra)} of {source.name}.")
