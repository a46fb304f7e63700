"""Sources become a table of their kind."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator

import pyarrow as pa

from squashcli.errors import DataError, UsageError
from squashcli.reporting import PARTIAL_FILES, Reporter
from squashcli.tables.formats.arrow.file import arrow_batches
from squashcli.tables.formats.arrow.table import open_arrow
from squashcli.tables.formats.csv.table import open_csv
from squashcli.tables.formats.parquet.table import open_parquet
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.source import LOCAL, BytesSource, Source, StreamSource, reading
from squashcli.tables.table import Table

FORMATS = {"parquet": "Parquet", "csv": "CSV", "arrow": "Arrow"}
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def open_table(sources: list[Source], dialect: Dialect, reporter: Reporter) -> Table:
    """`dialect` is for CSV files."""
    firsts = {source.format: source.name for source in reversed(sources)}
    if len(firsts) > 1:
        formats = [format for format in FORMATS if format in firsts]
        raise UsageError(
            f"the input mixes {' and '.join(FORMATS[format] for format in formats)} files, such as"
            f" {' and '.join(firsts[format] for format in formats)}. Run `moments` on each kind,"
            " then `squash` on the moments files."
        )
    if sources[0].is_parquet:
        return open_parquet(sources, reporter)
    if sources[0].format == "arrow":
        return open_arrow(sources, reporter)
    return open_csv(sources, dialect, reporter)


@contextlib.contextmanager
def _copying(source: Source) -> Iterator[None]:
    """Blame a lack of room on the temporary folder, and any other fault on the source."""
    with reading(source.name):
        try:
            yield
        except OSError as error:
            if error.errno not in _NO_ROOM and tempfile.tempdir is not None:
                raise
            folder = f" {tempfile.tempdir}" if tempfile.tempdir else ""
            raise DataError(
                f"cannot keep a copy of {source.name} in the temporary folder{folder}:"
                f" {error.strerror}. Set TMPDIR to a folder with room, or give a file."
            ) from None


def spooled(source: Source, stack: contextlib.ExitStack) -> Source:
    """A pipe or a stream as a temporary file, as a fit may read its table several times."""
    with _copying(source):
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="squashcli-"))
    path = os.path.join(folder, os.path.basename(source.path) or "rows")
    PARTIAL_FILES.add(path)  # for a signal to remove
    stack.callback(PARTIAL_FILES.discard, path)
    with _copying(source), open(path, "wb") as file:
        if isinstance(source, StreamSource):
            batches = arrow_batches(source)
            with pa.ipc.new_stream(file, next(batches).schema) as writer:
                for batch in batches:
                    writer.write_table(batch)
        else:
            shutil.copyfileobj(source.open_raw(), file, 1 << 20)
    info = LOCAL.get_file_info(path)
    return Source(source.name, path, LOCAL, info.size, info.mtime_ns, format=source.format)


def seekable(source: Source) -> Source:
    """Parquet is read from its end, so a pipe of it waits in a file, which has no name to leave."""
    if source.can_reread or not source.is_parquet:
        return source
    with _copying(source), tempfile.TemporaryFile() as file:
        shutil.copyfileobj(source.open_raw(), file, 1 << 20)
        file.flush()
        if not file.tell():
            raise DataError(f"{source.name} is empty.")
        data = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return BytesSource(**vars(dataclasses.replace(source, size=data.size)), data=data)
