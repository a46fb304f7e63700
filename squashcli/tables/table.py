"""What every kind of input is to the rest: its columns, its head, and its pieces in order."""

from __future__ import annotations

import abc
import collections
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from squashcli import limits
from squashcli.errors import DataError, RowError, UsageError, listing, nearest, quote
from squashcli.numerics.arrays import Mask, Rows
from squashcli.reporting import Reporter
from squashcli.tables.dialect import Dialect
from squashcli.tables.kinds import Column, Missing, describe
from squashcli.tables.sources import Source, reading
from squashcli.tables.typed import conform

HEAD_ROWS = 10_000
HEAD_BYTES = 32 << 20
SPREAD_PARTS = 64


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
        """About how many bytes its rows take in memory."""

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        """The rows, and how many empty ones were passed over. Other columns may be left out."""


@dataclass(frozen=True)
class Selection:
    """Which of a piece's rows its conditions kept."""

    stored: pa.Table  # all of them, without derived columns
    kept: Rows = dataclasses.field(default_factory=lambda: slice(None))
    is_marked: Mask | None = None  # of the kept, by --holdout-where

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
        """As `Piece.read`, and also which rows those are."""


def load_selected(piece: Piece, schema: pa.Schema) -> tuple[pa.Table, Selection | None, int]:
    """As `load`, and also which rows those are, where the table has expressions."""
    if not isinstance(piece, SelectingPiece):
        rows, skipped = load(piece, schema)
        return rows, None, skipped
    rows, selection, skipped = piece.select(schema.names)
    return conform(rows, schema, keeps_codes=True), selection, skipped


def complete(rows: pa.Table, source: Source, schema: pa.Schema) -> pa.Table:
    for key, value in source.partition:
        if key in schema.names and key not in rows.column_names:
            cell = pa.scalar(value, pa.string()).cast(schema.field(key).type)
            rows = rows.append_column(key, pa.repeat(cell, rows.num_rows))
    try:
        return conform(rows.replace_schema_metadata(), schema, keeps_codes=True)
    except DataError as error:
        raise DataError(f"{source.name}: {error}") from None


@dataclass
class Table(abc.ABC):
    """A kind of input is a subclass, and a line in opening.py."""

    sources: list[Source]
    dialect: Dialect
    schema: pa.Schema  # of the pieces, in which every CSV cell is text
    head: pa.Table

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

    @property
    def stored_names(self) -> list[str]:
        """Of the columns that are not derived."""
        return self.schema.names

    @abc.abstractmethod
    def pieces(self, reporter: Reporter) -> Iterator[Piece]: ...

    def spread(self, rows: int, share: float) -> list[Piece]:
        """Small parts from all over the table: about `rows` rows, and at most this share of it.

        They are no pieces of the pass, and a table that can be read only once has none.
        """
        return []

    def describe(self, missing: Missing) -> dict[str, Column]:
        with reading(self.name):
            return {name: self._describe(name, missing.get(name, ())) for name in self.schema.names}

    def _describe(self, name: str, codes: tuple[str, ...]) -> Column:
        return describe(name, self.head[name], codes, self.dialect)

    def require(self, name: str, option: str) -> str:
        """The name, once it is known to be a column's."""
        if name in self.schema.names:
            return name
        raise UsageError(f"{option}: {self.name} has no column {quote(name)}.{self._hint(name)}")

    def _hint(self, name: str) -> str:
        """For a column that is not there."""
        return nearest(name, self.schema.names) or f" Its columns are {listing(self.schema.names)}."


def spread_evenly(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Evenly spaced places in runs of these sizes: the run of each, and its offset in that run."""
    starts = np.cumsum([0, *sizes])
    places = (2 * np.arange(SPREAD_PARTS) + 1) * starts[-1] // (2 * SPREAD_PARTS)
    runs = np.searchsorted(starts, places, side="right") - 1
    return list(zip(runs.tolist(), (places - starts[runs]).tolist(), strict=True))


def with_partitions(fields: list, sources: list[Source]) -> pa.Schema:
    schema = pa.schema(fields)
    for key, _ in sources[0].partition:
        if key not in schema.names:
            values = {dict(source.partition).get(key) or "0" for source in sources}
            is_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,14}", value) for value in values)
            schema = schema.append(pa.field(key, pa.int64() if is_whole else pa.string()))
    return schema


def check_columns(source: Source, own: Sequence[str], wanted: list[str], first: Source) -> None:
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
