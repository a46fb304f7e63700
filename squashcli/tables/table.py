"""What every kind of input is to the rest: its columns, its head, and its pieces in order."""

from __future__ import annotations

import abc
import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from squashcli import limits
from squashcli.errors import DataError, RowError, UsageError, listing, nearest, quote
from squashcli.numerics.arrays import Mask, Rows
from squashcli.reporting import Reporter
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.inference import HeadColumn, Missing, describe
from squashcli.tables.schema.kinds import MOMENTS, Kind
from squashcli.tables.sources.source import Source, reading
from squashcli.tables.storage.common_types import conform
from squashcli.tables.storage.portable_types import blank

HEAD_ROWS = 10_000
HEAD_BYTES = 32 << 20
# Each part of a sample has a fixed cost. With few, some files of a sorted table would count twice.
_SPREAD_PARTS, _ROWS_PER_PART = (24, 256), 48_000
_NULL_WORDS = ("null", "none", "nan", "<na>")  # as a folder's key, among numbers


class Piece(Protocol):
    """Some rows that any thread, or a Dask worker, can read."""

    @property
    def source(self) -> Source: ...

    @property
    def index(self) -> int:
        """Its place in its file."""

    @property
    def size(self) -> int:
        """The bytes of the file that it stands for."""

    @property
    def decoded_size(self) -> int:
        """Estimate the bytes that its rows take in memory."""

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        """The rows, and how many empty ones were passed over. Other columns may be left out."""


@dataclass(frozen=True)
class Selection:
    """Which of a piece's rows its conditions kept."""

    stored: pa.Table  # all of them, without derived columns
    kept: Rows = dataclasses.field(default_factory=lambda: slice(None))
    is_marked: Mask | None = None  # of the kept, by --holdout-where
    warnings: tuple[str, ...] = ()  # of what the expressions met in these rows

    def located(self, error: RowError) -> RowError:
        """The error in a kept row, by that row's place in the piece."""
        if isinstance(self.kept, slice) or error.row >= len(self.kept):
            return error
        return type(error)(int(self.kept[error.row]), error.column, error.problem)


def load(piece: Piece, schema: pa.Schema) -> tuple[pa.Table, int]:
    """A piece's rows, and the count of empty rows passed over.

    `schema` is the table's, or some of its fields. Text may come coded: see coded.py.
    """
    rows, skipped = piece.read(schema.names)
    return complete(rows, piece.source, schema), skipped


@runtime_checkable
class SelectingPiece(Protocol):
    def select(self, columns: Sequence[str] | None) -> tuple[pa.Table, Selection, int]:
        """Read the rows, and tell which they are."""


def load_selected(piece: Piece, schema: pa.Schema) -> tuple[pa.Table, Selection | None, int]:
    """Load the rows, and tell which they are where the table has expressions."""
    if not isinstance(piece, SelectingPiece):
        rows, skipped = load(piece, schema)
        return rows, None, skipped
    rows, selection, skipped = piece.select(schema.names)
    return conform(rows, schema, keeps_codes=True), selection, skipped


def complete(rows: pa.Table, source: Source, schema: pa.Schema) -> pa.Table:
    keys, stored = dict(source.partition), {*rows.column_names}
    for field in schema if not stored.issuperset(schema.names) else ():
        if field.name not in stored:
            rows = rows.append_column(
                field.name, _key_cells(keys.get(field.name), field.type, len(rows))
            )
    try:
        return conform(rows.replace_schema_metadata(), schema, keeps_codes=True)
    except DataError as error:
        raise DataError(f"{source.name}: {error}") from None


def _key_cells(value: str | None, kind: pa.DataType, rows: int) -> pa.Array:
    """Fill a folder's key, or a column that this file lacks."""
    if value is None or (pa.types.is_integer(kind) and value.lower() in _NULL_WORDS):
        return pa.nulls(rows, kind)
    return pa.repeat(pa.scalar(value, pa.string()).cast(kind), rows)


class Lack(NamedTuple):
    """Of a column that only some files have."""

    file: str  # the first without it
    owner: str  # the first with it
    is_new: bool  # the table starts without it


@dataclass
class Table(abc.ABC):
    """A kind of input is a subclass, and a line in opening.py."""

    sources: list[Source]
    dialect: Dialect
    schema: pa.Schema  # of the pieces, in which every CSV cell is text
    head: pa.Table
    lacking: dict[str, Lack] = dataclasses.field(default_factory=dict, kw_only=True)
    # From a model, a baseline or a squash. They hold whatever the head shows.
    stored_kinds: Mapping[str, Kind] = dataclasses.field(default_factory=dict, kw_only=True)

    @property
    def name(self) -> str:
        more = f" and {len(self.sources) - 1} more" if len(self.sources) > 1 else ""
        return self.sources[0].name + more

    @property
    def can_reread(self) -> bool:
        return all(source.can_reread for source in self.sources)

    @property
    def size(self) -> int | None:
        return sum(source.size or 0 for source in self.sources) if self.can_reread else None

    @property
    def blank(self) -> pa.Table:
        return blank(self.schema)

    @property
    def stored_names(self) -> list[str]:
        """List the columns that are not derived."""
        return self.schema.names

    @abc.abstractmethod
    def pieces(self, reporter: Reporter) -> Iterator[Piece]: ...

    def spread(self, rows: int, share: float) -> list[Piece]:
        """Small parts from all over the table: about `rows` rows, and at most this share of it.

        They are no pieces of the pass, and a table that can be read only once has none.
        """
        return []

    def describe(self, missing: Missing) -> dict[str, HeadColumn]:
        return {name: self.head_column(name, missing.get(name, ())) for name in self.schema.names}

    def head_column(self, name: str, codes: tuple[str, ...]) -> HeadColumn:
        with reading(self.name):
            column = self._describe(name, codes)
        if (kind := self.stored_kinds.get(name, column.kind)) == column.kind:
            return column
        has_days = kind in (*MOMENTS, "duration")
        return dataclasses.replace(column, kind=kind, has_days=has_days, has_numbers=False)

    def _describe(self, name: str, codes: tuple[str, ...]) -> HeadColumn:
        return describe(name, self.head[name], codes, self.dialect)

    def require(self, name: str, option: str) -> str:
        """The name, once it is known to be a column's."""
        if name in self.schema.names:
            return name
        raise UsageError(f"{option}: {self.name} has no column {quote(name)}.{self._hint(name)}")

    def require_everywhere(self, names: Iterable[str | None]) -> None:
        """Refuse a column with a role that some file lacks."""
        for name in names:
            if name is not None and (lack := self.lacking.get(name)):
                raise DataError(
                    f"{lack.file} lacks the column {quote(name)} of {lack.owner}, which has a role."
                    " To do without it, pass --ignore; to fill it, --derive a column with coalesce."
                )

    def _hint(self, name: str) -> str:
        """Suggest what was meant by a column that is not there."""
        return nearest(name, self.schema.names) or f" Its columns are {listing(self.schema.names)}."


def part_count(rows: float) -> int:
    """Count the parts for a sample of so many rows from all over a table."""
    return int(np.clip(rows // _ROWS_PER_PART, *_SPREAD_PARTS))


def spread_evenly(sizes: Sequence[int], parts: int) -> list[tuple[int, int]]:
    """Evenly spaced places in runs of these sizes: the run of each, and its offset in that run."""
    starts = np.cumsum([0, *sizes])
    places = (2 * np.arange(parts) + 1) * starts[-1] // (2 * parts)
    runs = np.searchsorted(starts, places, side="right") - 1
    return list(zip(runs.tolist(), (places - starts[runs]).tolist(), strict=True))


def partition_fields(sources: list[Source]) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(key for source in sources for key, _ in source.partition):
        values = {dict(source.partition).get(key) or "0" for source in sources}
        values = {value for value in values if value.lower() not in _NULL_WORDS} or values
        is_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", value) for value in values)
        fields.append(pa.field(key, pa.int64() if is_whole else pa.string()))
    return fields


def check_names(source: Source, names: Sequence[str]) -> None:
    if len(names) > limits.COLUMNS:
        raise DataError(
            f"{source.name} has {len(names):,} columns; the limit is {limits.COLUMNS:,}."
        )
    if twice := [name for name, count in collections.Counter(names).items() if count > 1]:
        hint = " If that line is data, pass --no-header." if source.format == "csv" else ""
        raise DataError(f"{source.name}: more than one column is named {listing(twice)}.{hint}")


def all_columns(
    sources: list[Source], names: Sequence[Sequence[str]], reporter: Reporter
) -> tuple[list[str], dict[str, Lack]]:
    """List the columns of every file and its folders, and those that some file lacks."""
    held = []
    for source, header in zip(sources, names, strict=True):
        check_names(source, header)
        held.append(dict.fromkeys([*header, *dict(source.partition)]))
    owners: dict[str, Source] = {}
    for source, columns in zip(sources, held, strict=True):
        owners |= dict.fromkeys((name for name in columns if name not in owners), source)
    check_names(sources[-1], list(owners))
    lacking: dict[str, Lack] = {}
    for source, columns in zip(sources, held, strict=True):
        for name in owners if len(columns) < len(owners) else ():
            if name not in columns and name not in lacking:
                lacking[name] = Lack(source.name, owners[name].name, source is sources[0])
    if lacking:
        reporter.note(f"only some files have {listing(lacking)}; the others' cells are missing.")
    return list(owners), lacking
