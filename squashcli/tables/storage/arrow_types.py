"""Tests on Arrow's types, and casts that lose nothing."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def decoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decoded, with UUIDs and bytes as text. Bytes that are not UTF-8 are spelled as \\xff."""
    cells = decoded(cells)
    if cells.type == pa.uuid():
        return pa.chunked_array([_uuid_text(chunk.storage) for chunk in cells.chunks], pa.string())
    if not is_bytes(cells.type):
        return cells
    try:
        return cells.cast(pa.string())
    except pa.ArrowInvalid:
        values = cells.cast(pa.large_binary()).to_pylist()
        text = [None if v is None else v.decode(errors="backslashreplace") for v in values]
        return pa.chunked_array([text], pa.large_string())


def _uuid_text(raw: pa.Array) -> pa.Array:
    data = memoryview(raw.buffers()[1] or b"")[16 * raw.offset : 16 * (raw.offset + len(raw))]
    digits = np.frombuffer(data.hex().encode(), np.uint8).reshape(-1, 32)
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    text = pa.Array.from_buffers(pa.binary(36), len(raw), [None, pa.py_buffer(spelled.tobytes())])
    return pc.if_else(raw.is_valid(), text.cast(pa.string()), None)


def blank_out(cells: pa.ChunkedArray, where: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(where, pa.scalar(None, cells.type), cells)


def nearest_floats(decimals: pa.ChunkedArray) -> pa.ChunkedArray:
    """Decimals or float32s as the float64s nearest to their text, so that 0.1 is 0.1."""
    return decimals.cast(pa.string()).cast(pa.float64())
