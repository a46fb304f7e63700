"""Arrow batches from an IPC file, an IPC stream or a library. One that breaks off is an error."""

from __future__ import annotations

import io
from collections.abc import Iterator

import pyarrow as pa

from squashcli.errors import DataError
from squashcli.tables.sources.source import Source, StreamSource, first_line, reading
from squashcli.tables.storage.portable_types import blank

_FILE_MAGIC = b"ARROW1\0\0"


class _Watched(io.RawIOBase):
    """pyarrow takes the end of the bytes for the end of the stream, which has a mark of its own."""

    def __init__(self, raw: pa.NativeFile, start: bytes) -> None:
        self.raw, self.start, self.ran_dry = raw, start, False

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        data, self.start = self.start[:size], self.start[size:]
        data += self.raw.read(size - len(data))
        self.ran_dry |= len(data) < size
        return data


def is_ipc_file(source: Source) -> bool:
    """Whether its batches can be read in any order."""
    if isinstance(source, StreamSource) or not source.can_reread:
        return False
    with reading(source.name), source.open_raw() as raw:
        return bool(raw.read(len(_FILE_MAGIC)) == _FILE_MAGIC)


def arrow_batches(source: Source) -> Iterator[pa.Table]:
    """The first has no rows, and gives the schema."""
    with reading(source.name):
        if isinstance(source, StreamSource):
            yield from _from_library(source)
        elif is_ipc_file(source):
            with source.open_raw() as raw:
                file = pa.ipc.open_file(raw)
                yield blank(file.schema)
                yield from (checked(file.get_batch(at)) for at in range(file.num_record_batches))
        else:
            with source.open_raw() as raw:
                yield from _from_bytes(raw, source.name)


def checked(batch: pa.RecordBatch) -> pa.Table:
    """IPC is read as it lies, so a damaged offset would point anywhere."""
    batch.validate(full=True)
    return pa.Table.from_batches([batch])


def _from_library(source: StreamSource) -> Iterator[pa.Table]:
    reader, rows = source.open_batches(), 0
    yield blank(reader.schema)
    try:
        for batch in reader:
            rows += batch.num_rows
            yield pa.Table.from_batches([batch])
    except MemoryError:
        raise
    except Exception as error:  # any library's own
        raise DataError(
            f"{source.name} broke off after {rows:,} rows: {first_line(error)}"
        ) from None


def _from_bytes(raw: pa.NativeFile, name: str) -> Iterator[pa.Table]:
    start = raw.read(len(_FILE_MAGIC))
    is_file = start == _FILE_MAGIC  # which is a stream, between that mark and a footer
    while is_file and (start := raw.read(len(_FILE_MAGIC))) and not any(start):
        pass  # some writers pad the mark
    if not start.startswith(b"\xff\xff\xff\xff"):
        raise DataError(f"{name} is not Arrow IPC." if start else f"{name} is empty.")
    watched, rows = _Watched(raw, start), 0
    try:
        reader = pa.ipc.open_stream(watched)
        yield blank(reader.schema)
        for batch in reader:
            rows += batch.num_rows
            yield checked(batch)
    except (OSError, pa.ArrowInvalid):
        if not watched.ran_dry:
            raise
    if watched.ran_dry:
        raise DataError(f"{name} broke off after {rows:,} rows: its writer did not end the stream.")
    if is_file:
        while raw.read(1 << 20):  # its footer, which the writer of a pipe waits to be rid of
            pass
    elif raw.read(1):
        raise DataError(f"{name} goes on after the end of its stream. Give each stream on its own.")
