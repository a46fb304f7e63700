"""Where rows come from: a file, a pipe, bytes in memory, or a stream of Arrow batches."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyarrow import fs

from squashcli.errors import DataError, UsageError

STDIN = "standard input"
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
WRONG_ENCODING = (
    "is not text in the expected encoding. Give the file's own with --encoding (cp1252 or utf-16,"
    " say); if it is compressed, name it .gz, .bz2 or .zst, or pipe it unpacked."
)
LOCAL = fs.LocalFileSystem()
_SECOND = 1_000_000_000


@dataclass(frozen=True)
class Source:
    name: str  # as messages show it
    path: str
    filesystem: fs.FileSystem | None  # None for what is no file
    size: int | None = None
    modified: int | None = None
    partition: tuple[tuple[str, str | None], ...] = ()
    format: str = "csv"  # or parquet, or arrow
    declared: pa.Schema | None = None  # the columns, where a table's log states them

    @property
    def is_parquet(self) -> bool:
        return self.format == "parquet"

    @property
    def can_reread(self) -> bool:
        return self.size is not None

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(os.path.splitext(self.path)[1].lower())

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def open_raw(self) -> pa.NativeFile:
        if self.filesystem is not None:
            return self.filesystem.open_input_file(self.path)
        if self.path == "-" and (sys.stdin is None or sys.stdin.isatty()):
            raise UsageError("nothing is piped to standard input.")
        return pa.PythonFile(sys.stdin.buffer if self.path == "-" else open(self.path, "rb"), "r")

    def check_unchanged(self) -> None:
        if self.filesystem is None:
            return
        with reading(self.name):
            info = self.filesystem.get_file_info(self.path)
        if info.type == fs.FileType.NotFound:
            raise DataError(f"{self.name} vanished while it was read.")
        # A store may list its times in milliseconds, and give one object's in seconds.
        drift = abs((info.mtime_ns or 0) - (self.modified or 0))
        if info.size != self.size or drift >= (1 if self.is_local else _SECOND):
            raise DataError(f"{self.name} changed while it was read. Run again once it is whole.")


@dataclass(frozen=True, kw_only=True)
class BytesSource(Source):
    """A file's bytes that have no path."""

    data: pa.Buffer = field(repr=False)

    def open_raw(self) -> pa.NativeFile:
        return pa.BufferReader(self.data)


@dataclass(frozen=True, kw_only=True)
class StreamSource(Source):
    """Batches from a library. Only rows that are all in memory can be read twice."""

    open_batches: Callable[[], pa.RecordBatchReader]
    rows: pa.Table | None = field(default=None, repr=False)
    format: str = "arrow"

    def __reduce__(self) -> tuple[Any, ...]:
        """A Dask worker is sent the rows, and needs only the name."""
        return Source, (self.name, self.path, None)


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the errors of the system and of pyarrow into ours, with the file's name."""
    try:
        yield
    except MemoryError:
        raise
    except UnicodeError:
        raise DataError(f"{name} {WRONG_ENCODING}") from None
    except (OSError, pa.ArrowException) as error:
        number = getattr(error, "errno", None)
        raise DataError(
            f"cannot read {name}: {os.strerror(number) if number else first_line(error)}"
        ) from None


def first_line(error: BaseException) -> str:
    text = "; ".join(map(str, error.args)) if len(error.args) > 1 else str(error)
    return re.split(r"\n|\. Detail: Python exception", text.strip())[0][:300]
