"""Arrow files, data frames and streams as one table."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.reporting import Reporter
from squashcli.tables.formats.arrow.file import arrow_batches, checked, is_ipc_file
from squashcli.tables.formats.parquet.file import PIECE_CELLS, PIECE_ROWS
from squashcli.tables.formats.typed_files import TypedTable, meet
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.sources.source import Source, StreamSource, reading
from squashcli.tables.storage.common_types import conform
from squashcli.tables.storage.portable_types import blank, check_storable, streamed_schema
from squashcli.tables.table import HEAD_ROWS, Piece, complete, part_count, spread_evenly

_PIECE_BYTES = 64 << 20
_CELL_BYTES = 8  # or about


@dataclass(frozen=True)
class ArrowPiece:
    source: Source
    index: int
    size: int
    rows: pa.Table

    @property
    def decoded_size(self) -> int:
        return self.size

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        return self.rows, 0

    def __reduce__(self) -> tuple[Any, ...]:
        """A slice would take all of its table to a Dask worker."""
        rows = self.rows.take(np.arange(self.rows.num_rows))
        return ArrowPiece, (self.source, self.index, self.size, rows)


@dataclass
class ArrowTable(TypedTable):
    own_schemas: dict[str, pa.Schema]  # by the source's name
    started: dict[str, Iterator[pa.Table]]  # sources that can be opened only once

    def pieces(self, reporter: Reporter) -> Iterator[Piece]:
        for source in self.sources:
            batches = self.started.pop(source.name, None) or arrow_batches(source)
            for index, rows in enumerate(_recut(batches, self.own_schemas[source.name])):
                yield ArrowPiece(source, index, rows.nbytes, rows)

    def spread(self, rows: int, share: float) -> list[Piece]:
        if not self.size:
            return []
        parts: list[Piece] = []
        count = part_count(min(rows, share * self.size / (_CELL_BYTES * len(self.schema))))
        places = spread_evenly([source.size or 0 for source in self.sources], count)
        for file, in_file in itertools.groupby(places, key=lambda place: place[0]):
            source = self.sources[file]
            fractions = [offset / (source.size or 1) for _, offset in in_file]
            for part in _parts(source, fractions, rows // count, share):
                part = conform(part, self.own_schemas[source.name])
                parts.append(ArrowPiece(source, len(parts), part.nbytes, part))
        return parts


def _parts(source: Source, fractions: list[float], rows: int, share: float) -> Iterator[pa.Table]:
    """Of an IPC file, whole batches are read."""
    if isinstance(source, StreamSource) and (held := source.rows) is not None:
        if rows := min(rows, int(share * len(held) / len(fractions))):
            yield from (held.slice(int(at * len(held)), rows) for at in fractions)
    elif is_ipc_file(source):
        with reading(source.name), source.open_raw() as raw:
            file = pa.ipc.open_file(raw)
            count = min(len(fractions), int(share * file.num_record_batches))
            for place in range(count):
                batch = file.get_batch((2 * place + 1) * file.num_record_batches // (2 * count))
                taken = min(rows * len(fractions) // count, batch.num_rows)
                yield checked(batch).take(np.arange(taken))


def _recut(batches: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Cut by the count of rows alone, so that a library's own cuts change no result.

    Only rows so long that they would fill the memory are cut sooner.
    """
    most = min(PIECE_ROWS, PIECE_CELLS // max(len(schema), 1))
    waiting: list[pa.Table] = []
    rows = size = 0
    for batch in batches:
        while batch.num_rows:
            part, batch = conform(batch[: most - rows], schema), batch[most - rows :]
            waiting.append(part)
            rows, size = rows + part.num_rows, size + part.nbytes
            if rows == most or size >= _PIECE_BYTES:
                yield pa.concat_tables(waiting).combine_chunks()
                waiting, rows, size = [], 0, 0
    if waiting:
        yield pa.concat_tables(waiting).combine_chunks()


def _start(batches: Iterator[pa.Table]) -> list[pa.Table]:
    """The batches that hold the head."""
    taken, rows, size = [], 0, 0
    for batch in batches:
        taken.append(batch)
        rows, size = rows + batch.num_rows, size + batch.nbytes
        if rows >= HEAD_ROWS or size >= _PIECE_BYTES:
            break
    return taken


def open_arrow(sources: list[Source], reporter: Reporter) -> ArrowTable:
    started: dict[str, Iterator[pa.Table]] = {}
    schemas: dict[str, pa.Schema] = {}
    heads: dict[str, pa.Table] = {}
    stored: list[pa.Schema] = []
    for source in sources:
        batches = arrow_batches(source)
        start = _start(batches)
        if not source.can_reread:
            started[source.name] = itertools.chain(start, batches)
        head = pa.concat_tables(start)[:HEAD_ROWS]
        stored.append(head.schema)
        schemas[source.name] = streamed_schema(head)
        check_storable(schemas[source.name], source.name)
        # One head for each schema is enough, and all would fill the memory.
        if not any(len(seen) and seen.schema == head.schema for seen in heads.values()):
            heads[source.name] = head

    def head_of(source: Source) -> pa.Table:
        schema = schemas[source.name]
        return conform(heads[source.name], schema) if source.name in heads else blank(schema)

    met = meet(
        sources, list(schemas.values()), lambda source, name: head_of(source)[name], reporter
    )
    first = next((s for s in sources if len(heads.get(s.name, ()))), sources[0])
    head = complete(head_of(first), first, met.schema)
    met = dataclasses.replace(met, stored=stored[0])
    return ArrowTable(
        sources=sources,
        dialect=TYPED,
        schema=met.schema,
        head=head,
        meeting=met,
        own_schemas=schemas,
        started=started,
        lacking=met.lacking,
    )
