"""A Parquet file as pieces: runs of row groups, or batches of a group too big to hold."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from squashcli.tables.sources.source import Source, reading
from squashcli.tables.storage.common_types import conform
from squashcli.tables.storage.portable_types import portable_schema, with_instants

WAS_INT96 = {b"squashcli.int96": b"true"}  # marks a field, for the fingerprints of format 1
PIECE_ROWS = 1 << 16
PIECE_CELLS = 8_000_000
_GROUP_BYTES = 128 << 20  # a row group over this, decoded, is streamed


@dataclass(frozen=True)
class ParquetPiece:
    source: Source
    index: int
    size: int  # bytes of the file that it stands for
    decoded_size: int
    coded: frozenset[str]  # the text columns to read as dictionaries
    groups: tuple[int, ...] = ()
    batch: pa.RecordBatch | None = None

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        if self.batch is not None:
            return pa.Table.from_batches([self.batch]), 0
        with reading(self.source.name), self.source.open_raw() as raw:
            file = _open(self.source, raw, self.coded)
            return file.read_row_groups(self.groups, columns, use_threads=False), 0


@dataclass(frozen=True)
class GroupStart:
    """The first rows of a row group, for which only its first pages are read."""

    source: Source
    index: int  # of the group
    size: int
    decoded_size: int
    coded: frozenset[str]
    rows: int

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        batches = parquet_batches(self.source, self.rows, self.coded, [self.index], columns, False)
        return pa.Table.from_batches([next(batches)]), 0


@functools.lru_cache(maxsize=8)
def _footer(key: _Keyed) -> pq.FileMetaData:
    with key.source.open_raw() as raw:
        # The footer of a moments file at our limits is over pyarrow's default for one string.
        return pq.ParquetFile(raw, thrift_string_size_limit=1 << 29).metadata


class _Keyed:
    """A source as a cache key, since filesystems do not hash."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def __hash__(self) -> int:
        return hash(self.source.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and self.source == other.source


def footer(source: Source) -> pq.FileMetaData:
    """Cached, as parsing it again for each row group would cost the square of their number."""
    with reading(source.name):
        return (_footer if source.filesystem else _footer.__wrapped__)(_Keyed(source))


def _open(
    source: Source, raw: pa.NativeFile, coded: Collection[str] = (), stream: bool = False
) -> pq.ParquetFile:
    meta = footer(source)
    leaves = [meta.schema.column(place) for place in range(meta.num_columns)] if coded else []
    return pq.ParquetFile(
        raw,
        metadata=meta,
        read_dictionary=[
            place
            for place, leaf in enumerate(leaves)
            if leaf.path in coded and leaf.name == leaf.path
        ],
        pre_buffer=not (stream or source.is_local),  # few large requests suit an object store
        # A page that is larger than the buffer is read straight to its place.
        buffer_size=1 << 14 if source.is_local else 1 << 18 if stream else 0,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # as Spark has them; nanoseconds end in 2262
    )


def parquet_schema(source: Source) -> pa.Schema:
    with reading(source.name):
        if b"org.apache.spark.sql.parquet.row.metadata" in (footer(source).metadata or {}):
            return with_instants(footer(source).schema.to_arrow_schema())
        return _open(source, pa.BufferReader(b"")).schema_arrow


def int96_columns(source: Source) -> set[str]:
    leaves = footer(source).schema
    return {
        leaf.path
        for leaf in map(leaves.column, range(len(leaves)))
        if leaf.physical_type == "INT96"
    }


def parquet_batches(
    source: Source,
    rows: int,
    coded: Collection[str] = (),
    groups: list[int] | None = None,
    columns: Sequence[str] | None = None,
    use_threads: bool = True,
) -> Iterator[pa.RecordBatch]:
    with reading(source.name), source.open_raw() as raw:
        file = _open(source, raw, coded, stream=True)
        yield from file.iter_batches(rows, groups, columns, use_threads)


def decoded_size(group: pq.RowGroupMetaData) -> int:
    """Text that repeats counts as still coded."""
    return max(group.total_byte_size, 8 * max(group.num_columns, 1) * group.num_rows)


def parquet_pieces(source: Source, coded: frozenset[str] = frozenset()) -> Iterator[ParquetPiece]:
    """The cuts must stay as they are: the holdouts of stored models rest on them."""
    meta, index = footer(source), itertools.count()
    columns = max(meta.num_columns, 1)
    row_bytes = (source.size or 0) / max(meta.num_rows, 1)

    def piece_of(run: list[int], rows: int) -> ParquetPiece:
        decoded = sum(decoded_size(meta.row_group(group)) for group in run)
        return ParquetPiece(source, next(index), int(rows * row_bytes), decoded, coded, tuple(run))

    run: list[int] = []
    rows = 0
    for group in range(meta.num_row_groups):
        info = meta.row_group(group)
        decoded = decoded_size(info)
        is_huge = decoded > _GROUP_BYTES
        if run and (is_huge or rows >= min(PIECE_ROWS, PIECE_CELLS // columns)):
            yield piece_of(run, rows)
            run, rows = [], 0
        if is_huge:
            batch_rows = max(1, info.num_rows * _GROUP_BYTES // (4 * decoded))
            for batch in parquet_batches(source, batch_rows, coded, [group]):
                size = int(len(batch) * row_bytes)
                yield ParquetPiece(source, next(index), size, batch.nbytes, coded, batch=batch)
        elif info.num_rows:
            run.append(group)
            rows += info.num_rows
    if run:
        yield piece_of(run, rows)


def read_parquet(source: Source) -> pa.Table:
    """A whole file, for those of ours that are small."""
    with reading(source.name), source.open_raw() as raw:
        rows = _open(source, raw).read()
        return conform(rows.replace_schema_metadata(), portable_schema(rows.schema))
