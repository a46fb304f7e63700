"""Writing tables as Parquet or CSV."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from squashcli.errors import UsageError, listing
from squashcli.tables.output.atomic import atomic, writing
from squashcli.tables.schema.inference import is_unmarked_text
from squashcli.tables.sources.source import COMPRESSIONS, PARQUET_SUFFIXES
from squashcli.tables.storage.arrow_types import as_text, is_bytes
from squashcli.tables.storage.common_types import common_schema, conform
from squashcli.tables.storage.dictionary_text import decoded_rows, decoded_slices
from squashcli.tables.storage.portable_types import cast

Destination = str | BinaryIO  # a path, or the bytes of a Parquet file
Metadata = dict[bytes, bytes]
Write = Callable[[pa.Table], None]
TABLE_SUFFIXES = (
    *PARQUET_SUFFIXES,
    *(text + packed for text in (".csv", ".tsv") for packed in ("", *COMPRESSIONS)),
)


def is_parquet(path: str | None) -> bool:
    return path is not None and path.lower().endswith(PARQUET_SUFFIXES)


def write_table(path: Destination, rows: pa.Table, metadata: Metadata | None = None) -> None:
    """Parquet with the metadata in its footer, or CSV, which has no place for it."""
    rows = decoded_rows(rows)
    with atomic(path) if isinstance(path, str) else contextlib.nullcontext(path) as file:
        if not isinstance(path, str) or is_parquet(path):
            with _parquet_writer(file, rows.schema) as writer:
                writer.write_table(rows)
                writer.add_key_value_metadata(metadata or {})
        else:
            with csv_writer(file, path) as write:
                write(rows)


def _parquet_writer(file: BinaryIO, schema: pa.Schema) -> pq.ParquetWriter:
    # Measured numbers seldom repeat: a dictionary or a codec costs them time and saves little.
    floats = [field.name for field in schema if pa.types.is_floating(field.type)]
    others = [name for name in schema.names if name not in floats]
    return pq.ParquetWriter(
        file,
        schema,
        use_dictionary=others,
        compression=dict.fromkeys(others, "snappy") | dict.fromkeys(floats, "none"),
        write_page_checksum=True,
    )


def check_flat(rows: pa.Table) -> None:
    """Whether CSV can hold a table that starts with these rows."""

    def is_flat(cells: pa.ChunkedArray) -> bool:
        if isinstance(cells.type, pa.BaseExtensionType):
            return isinstance(cells.type, pa.UuidType | pa.JsonType)
        return (
            is_unmarked_text(cells) if is_bytes(cells.type) else not pa.types.is_nested(cells.type)
        )

    if nested := [
        n for n, cells in zip(rows.column_names, rows.columns, strict=True) if not is_flat(cells)
    ]:
        raise UsageError(f"CSV cannot hold the column {listing(nested)}. Pass -o FILE.parquet.")


def _spelled(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if isinstance(cells.type, pa.JsonType):
        return cast(cells, pa.large_string())
    return as_text(cells) if is_bytes(cells.type) or cells.type == pa.uuid() else cells


@contextlib.contextmanager
def csv_writer(file: BinaryIO, name: str = "") -> Iterator[Write]:
    """`name` chooses tabs and compression. Each batch is a whole compressed member."""
    stem, suffix = os.path.splitext(name.lower())
    codec = COMPRESSIONS.get(suffix)
    delimiter = "\t" if (stem if codec else name.lower()).endswith(".tsv") else ","
    is_first = True

    def write(rows: pa.Table) -> None:
        nonlocal is_first
        check_flat(rows)
        rows = pa.Table.from_arrays(list(map(_spelled, rows.columns)), rows.column_names)
        buffer = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=is_first, delimiter=delimiter)
        with pa.CompressedOutputStream(buffer, codec) if codec else buffer as sink:
            pyarrow.csv.write_csv(rows, sink, options)
        data = memoryview(buffer.getvalue())
        with writing(name or "standard output"):
            while data:  # an unbuffered stream may take only a part
                data = data[file.write(data) :]
        is_first = False

    yield _decoding(write)
    with writing(name or "standard output"):
        file.flush()


@contextlib.contextmanager
def stream_table(path: str, metadata: Callable[[], Metadata] = dict) -> Iterator[Write]:
    """Write batches in bounded memory. There must be at least one; the metadata come last."""
    with atomic(path) as file:
        if not is_parquet(path):
            with csv_writer(file, path) as write:
                yield write
            return
        # A late fraction or word changes a CSV column's type, so batches wait on disk until the
        # schema is known.
        with tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))) as spool:
            samples: list[pa.Table] = []
            count = 0

            def hold(rows: pa.Table) -> None:
                nonlocal count
                with pa.ipc.new_stream(spool, rows.schema) as stream:
                    stream.write_table(rows)
                count += 1
                sample = _one_value_each(rows)
                if not any(_same_types(sample, seen) for seen in samples):
                    samples.append(sample)

            yield _decoding(hold)
            spool.seek(0)
            schema = common_schema(samples)
            with _parquet_writer(file, schema) as writer:
                for _ in range(count):
                    writer.write_table(conform(pa.ipc.open_stream(spool).read_all(), schema))
                writer.add_key_value_metadata(metadata())


def _decoding(write: Write) -> Write:
    def write_decoded(rows: pa.Table) -> None:
        for part in decoded_slices(rows):
            write(part)

    return write_decoded


def _one_value_each(rows: pa.Table) -> pa.Table:
    arrays = [
        cells.drop_null().take([0]) if cells.null_count < len(cells) else pa.nulls(1, cells.type)
        for cells in rows.columns
    ]
    return pa.Table.from_arrays(arrays, rows.column_names)


def _same_types(first: pa.Table, second: pa.Table) -> bool:
    nulls = [[cells.null_count for cells in table.columns] for table in (first, second)]
    return first.schema == second.schema and nulls[0] == nulls[1]
