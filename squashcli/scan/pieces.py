"""Map a function over a table's pieces, and take the results in the table's order."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from squashcli.errors import DataError, RowError
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch
from squashcli.scan.holdout import Holdout
from squashcli.scan.workers import Workers
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.source import Source, reading
from squashcli.tables.table import Piece, Table, load_selected

T = TypeVar("T")


@dataclass(frozen=True)
class Done(Generic[T]):
    source: Source
    value: T
    again: Callable[[Callable[[Batch], T]], T]  # does other work on the same piece
    filtered_out: int  # its rows that --where left out


@dataclass(frozen=True)
class Scan:
    """A table, and where its pieces are worked on."""

    table: Table
    workers: Workers
    reporter: Reporter
    holdout: Holdout | None = None
    parts: Sequence[Piece] | None = None  # a sample, which is read in place of the table
    columns: frozenset[str] | None = None  # the only ones that are read

    @property
    def schema(self) -> pa.Schema:
        if self.columns is None:
            return self.table.schema
        return pa.schema([field for field in self.table.schema if field.name in self.columns])

    def narrowed(self, columns: Iterable[str]) -> Scan:
        """Read only these columns, unless the holdout is drawn from all the cells of a piece."""
        if self.holdout and self.holdout.takes_all_cells:
            return self
        return replace(self, columns=frozenset(columns))

    def map(self, work: Callable[[Batch], T]) -> Iterator[T]:
        """The work's result for each piece, in order. For Dask the work must pickle."""
        return (done.value for done in scan(self, lambda: work))


class _Counts(NamedTuple):
    stored: int = 0
    kept: int = 0  # by --where
    empty: int = 0
    warnings: tuple[str, ...] = ()


def _task(
    work: Callable[[Batch], T],
    piece: Piece,
    schema: pa.Schema,
    dialect: Dialect,
    holdout: Holdout | None,
) -> tuple[T | DataError, _Counts]:
    """Bad data is returned, not raised: it is no fault of the worker's."""
    selection = None
    try:
        rows, selection, skipped = load_selected(piece, schema)
        with reading(piece.source.name):  # bad bytes in Parquet text show only when they are used
            batch = Batch(rows, dialect, piece.index, piece.source.partition, selection=selection)
            if holdout:
                batch = holdout.draw(batch)
            stored = selection.stored if selection else rows
            warnings = selection.warnings if selection else ()
            return work(batch), _Counts(stored.num_rows, rows.num_rows, skipped, warnings)
    except DataError as error:
        if selection and isinstance(error, RowError):
            return selection.located(error), _Counts()
        return error, _Counts()


def scan(
    over: Scan,
    make_work: Callable[[], Callable[[Batch], T]],
    pieces: Iterable[Piece] | None = None,
    pause: Callable[[], float] | None = None,
) -> Iterator[Done[T]]:
    """Only a few pieces are in flight, so memory does not grow with the table.

    `make_work` is called for each piece, so the work may use what earlier pieces found. For Dask
    the work must pickle. An error in a row has the RowError as its `__cause__`.

    `pause` is called with all earlier pieces taken and no later one begun, so what it changes takes
    effect at the same piece, whatever the threads. It returns the factor by which the bytes grow
    until its next call.
    """
    table, workers, reporter = over.table, over.workers, over.reporter
    if over.parts is not None:  # its counts and its progress would mislead
        pieces, reporter = over.parts, Reporter()
    rows_before: collections.Counter[str] = collections.Counter()
    pending: collections.deque[tuple[Piece, Any]] = collections.deque()
    read = empty_rows = filtered_out = begun = 0
    next_pause = 0.0
    total, schema = table.size, over.schema

    def submit(work: Callable[[Batch], T], piece: Piece) -> Any:
        task = _task, work, piece, schema, table.dialect, over.holdout
        return workers.submit(piece.decoded_size, *task)

    def finish() -> Done[T]:
        nonlocal read, empty_rows, filtered_out
        piece, future = pending.popleft()
        source, size = piece.source, piece.size
        value, counts = workers.result(future)
        if isinstance(value, DataError):
            source.check_unchanged()
            if isinstance(value, RowError):
                raise value.within(source.name, rows_before[source.name]) from value
            raise value
        for warning in counts.warnings:
            reporter.warn(warning)
        rows_before[source.name] += counts.stored
        read, empty_rows = read + size, empty_rows + counts.empty
        left_out = counts.stored - counts.kept
        filtered_out += left_out
        reporter.progress(min(read, total - 1) if total else read, total)
        return Done(source, value, lambda work: workers.result(submit(work, piece))[0], left_out)

    try:
        for piece in table.pieces(reporter) if pieces is None else pieces:
            if pause and begun >= next_pause:
                while pending:
                    yield finish()
                next_pause = pause() * begun
            while pending and workers.room < piece.decoded_size + sum(
                earlier.decoded_size for earlier, _ in pending
            ):
                yield finish()
            begun += piece.decoded_size
            pending.append((piece, submit(make_work(), piece)))
            if len(pending) >= workers.window:
                yield finish()
        while pending:
            yield finish()
    finally:
        for _, future in pending:
            with contextlib.suppress(Exception):  # the cluster may be what failed
                future.cancel()
    for source in table.sources:
        source.check_unchanged()
    reporter.progress(total or read, total or read)
    if empty_rows:
        reporter.note(f"{empty_rows:,} empty rows were passed over.")
    if filtered_out:
        reporter.note(f"--where left out {filtered_out:,} of {rows_before.total():,} rows.")
