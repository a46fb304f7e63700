"""Parquet files as one table."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.reporting import Reporter
from squashcli.tables.formats.parquet.file import (
    PIECE_CELLS,
    WAS_INT96,
    GroupStart,
    ParquetPiece,
    decoded_size,
    footer,
    int96_columns,
    parquet_batches,
    parquet_pieces,
    parquet_schema,
)
from squashcli.tables.formats.typed_files import TypedTable, meet
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.sources.source import Source
from squashcli.tables.storage.arrow_types import is_text
from squashcli.tables.storage.common_types import conform
from squashcli.tables.storage.dictionary_text import decoded_rows, row_bytes
from squashcli.tables.storage.portable_types import blank, portable_schema
from squashcli.tables.table import (
    HEAD_BYTES,
    HEAD_ROWS,
    Piece,
    Table,
    complete,
    part_count,
    spread_evenly,
)

_LONG_TEXT = 100  # bytes
_PAGE_BYTES = 1 << 20  # as most writers cut them; a column's first row costs a whole page
_LEAST_HEAD_ROWS = 200  # enough to tell ids and free text from labels


@dataclass
class ParquetTable(TypedTable):
    coded: frozenset[str]  # text that repeats

    def pieces(self, reporter: Reporter) -> Iterator[ParquetPiece]:
        for source in self.sources:
            yield from parquet_pieces(source, self.coded)

    def spread(self, rows: int, share: float) -> list[Piece]:
        counts = [footer(source).num_rows for source in self.sources]
        rows = int(min(rows, share * sum(counts)))
        if rows < part_count(rows):
            return []
        parts: list[Piece] = []
        places = spread_evenly(counts, part_count(rows))
        for file, in_file in itertools.groupby(places, key=lambda place: place[0]):
            source, meta = self.sources[file], footer(self.sources[file])
            groups = [meta.row_group(group) for group in range(meta.num_row_groups)]
            ends = np.cumsum([group.num_rows for group in groups])
            hits = np.searchsorted(ends, [row for _, row in in_file], side="right").tolist()
            if len(hits) > 1:  # so that each file has its share, however the places fall
                rows_each = rows * meta.num_rows // (sum(counts) * len(hits))
            else:
                rows_each = rows // len(places)
            for group, count in collections.Counter(hits).items():
                most = min(groups[group].num_rows, PIECE_CELLS // meta.num_columns)
                taken = min(count * max(rows_each, 1), most)
                size = (source.size or 0) * taken // meta.num_rows
                decoded = decoded_size(groups[group]) * taken // groups[group].num_rows
                pages = min(decoded_size(groups[group]), _PAGE_BYTES * meta.num_columns)
                decoded = max(decoded, pages)
                parts.append(GroupStart(source, group, size, decoded, self.coded, taken))
        return parts


def open_parquet(sources: list[Source], reporter: Reporter) -> Table:
    stored = [parquet_schema(source) for source in sources]
    schemas = list(map(portable_schema, stored))

    def first_cells(source: Source, name: str) -> pa.ChunkedArray:
        schema = pa.schema([schemas[sources.index(source)].field(name)])
        batch = next(parquet_batches(source, HEAD_ROWS, columns=[name]), None)
        return conform(pa.table(batch) if batch else blank(schema), schema)[name]

    met = dataclasses.replace(meet(sources, schemas, first_cells, reporter), stored=stored[0])
    int96 = int96_columns(sources[0])
    schema = pa.schema([f.with_metadata(WAS_INT96) if f.name in int96 else f for f in met.schema])
    head = blank(schema)
    if filled := next((source for source in sources if footer(source).num_rows), None):
        head = _head(filled, schema)
    coded = frozenset(name for name in schema.names if _is_worth_coding(head[name]))
    return ParquetTable(sources, TYPED, schema, head, met, coded, lacking=met.lacking)


def _is_worth_coding(head: pa.ChunkedArray) -> bool:
    """Text that repeats, or so long that a repeat further on would fill the memory."""
    if not is_text(head.type):
        return False
    return pc.count_distinct(head).as_py() <= len(head) / 2 or head.nbytes > _LONG_TEXT * len(head)


def _head(source: Source, schema: pa.Schema) -> pa.Table:
    """Fewer rows where they are long."""
    meta = footer(source)
    groups = (meta.row_group(group) for group in range(meta.num_row_groups))
    first = next(group for group in groups if group.num_rows)
    most = HEAD_BYTES * first.num_rows // max(first.total_byte_size, 1)
    wanted = min(HEAD_ROWS, max(most, _LEAST_HEAD_ROWS))
    text = [field.name for field in schema if is_text(field.type)]
    parts, rows, size = [], 0, 0
    # A batch with dictionaries ends with its row group.
    for batch in parquet_batches(source, wanted, text):
        part = complete(pa.Table.from_batches([batch]), source, schema)[: wanted - rows]
        sizes = size + row_bytes(part).cumsum()
        fitting = max(int(np.searchsorted(sizes, HEAD_BYTES)), _LEAST_HEAD_ROWS - rows)
        parts.append(decoded_rows(part[:fitting]))
        rows, size = rows + len(parts[-1]), sizes[-1]
        if rows >= wanted or fitting < len(part):
            break
    return pa.concat_tables(parts)
