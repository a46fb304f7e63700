"""Digests that tell pieces apart. Random draws rest on them, so that they follow the data."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from squashcli.columns.frame import Frame
from squashcli.numerics.arrays import Ints
from squashcli.numerics.kernel.rows import Survey, label_digest, survey
from squashcli.scan.batch import Batch
from squashcli.tables.formats.parquet.file import WAS_INT96
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.numbers import MISSING_NUMBERS
from squashcli.tables.storage.arrow_types import decoded, is_number, is_text

_SAMPLE_ROWS, _SAMPLE_COLUMNS = 6, 8


def role_digest(mark: bytes, frame: Frame, surveys: Mapping[str, Survey]) -> str:
    """Digest a piece's `fingerprint`, and every value that has a role.

    It is of the values as parsed, so a file keeps it when it is saved in another dialect.
    """
    parts = [surveys[name].digest for name in sorted(frame.numbers)]
    if frame.weights is not None:
        parts.append(survey([frame.weights])[0].digest)
    for labels in [*map(frame.labels.get, sorted(frame.labels)), frame.response]:
        if labels is not None:  # by name, as the codes depend on how the file was written
            names = [xxhash.xxh3_64_intdigest((name or "").encode()) for name in labels.names]
            parts.append(label_digest(labels.codes, names))
    digest = xxhash.xxh3_64(mark + repr(parts).encode())
    return digest.hexdigest()


def cell_digest(batch: Batch, columns: Iterable[str]) -> str:
    """Digest every cell of these columns, in whichever width or encoding they are stored."""
    digest = xxhash.xxh3_64(repr((batch.index, batch.partition, batch.rows.num_rows)).encode())
    for name in sorted(columns):
        cells = decoded(batch.rows[name])
        if is_text(cells.type):
            for part in text_buffers(cells.fill_null("")):
                digest.update(_bytes(part))
        elif is_number(cells.type) or pa.types.is_boolean(cells.type):
            digest.update(_bytes(cells.cast(pa.float64(), safe=False).to_numpy()))
        elif pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            moments = cells.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
            digest.update(_bytes(moments.fill_null(0).to_numpy()))
    return digest.hexdigest()


def _bytes(values: NDArray[Any]) -> memoryview:
    return np.ascontiguousarray(values).data


def text_buffers(cells: pa.ChunkedArray) -> tuple[NDArray[np.uint8], Ints]:
    """Text without nulls as its bytes, and the offset of each cell in them, from 0."""
    text = cells.cast(pa.large_string()).combine_chunks()
    _, offsets, data = text.buffers()
    if not len(text):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0]


def fingerprint(batch: Batch) -> bytes:
    """Digest a few cells. Format 1 knew its pieces by this alone, so it must not change."""
    rows = batch.rows
    names = sorted(rows.column_names)
    names = names[:: max(1, len(names) // _SAMPLE_COLUMNS)]
    at = np.linspace(0, rows.num_rows - 1, min(_SAMPLE_ROWS, rows.num_rows)).astype(int).tolist()
    parts = [str(batch.index), str(rows.num_rows), *map(str, batch.partition)]
    for name in names:
        cells = rows[name]
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if is_text(kind) or is_number(kind) or pa.types.is_boolean(kind):
            parts += [_plain(cells[row].as_py(), batch.dialect) for row in at]
        elif pa.types.is_temporal(kind):  # two quiet days may differ in nothing else
            ticks = [cells[row].value for row in at]
            if rows.schema.field(name).metadata == WAS_INT96:  # then nanoseconds, which wrap
                ticks = [tick and (1000 * tick + 2**63) % 2**64 - 2**63 for tick in ticks]
            parts += map(str, ticks)
    return hashlib.sha256("\0".join(parts).encode()).digest()


def _plain(cell: object, dialect: Dialect) -> str:
    text = str(cell).strip().lower()
    number = text
    for sign in filter(None, (*dialect.units, dialect.thousands)):
        number = number.replace(sign.lower(), "")
    try:
        return "" if text in MISSING_NUMBERS else repr(float(number.replace(dialect.decimal, ".")))
    except ValueError:
        return text
