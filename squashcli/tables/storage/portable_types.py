"""The types in which columns are held: their own, where kernels and Parquet can work with those."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from squashcli.errors import UsageError, quote
from squashcli.tables.storage.arrow_types import as_text, is_bytes, is_text, nearest_floats

_NAME, _DETAILS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_Swaps = Sequence[tuple[pa.DataType, pa.DataType]]
_VIEWS = ((pa.string_view(), pa.string()), (pa.binary_view(), pa.binary()))
_MICROSECONDS_A_DAY = 86_400_000_000


def foreign_type(name: str, storage: pa.DataType, details: bytes) -> pa.DataType:
    """Another library's type, such as pandas' periods. As its storage it would pass for numbers."""
    return _foreign_class(name)(storage, details)


@functools.cache
def _foreign_class(name: str) -> type:
    class Foreign(pa.ExtensionType):
        def __init__(self, storage: pa.DataType, details: bytes) -> None:
            self.details = details
            super().__init__(storage, name)

        def __arrow_ext_serialize__(self) -> bytes:
            return self.details

        @classmethod
        def __arrow_ext_deserialize__(cls, storage: pa.DataType, details: bytes) -> Foreign:
            return cls(storage, details)

        def __reduce__(self) -> tuple[Any, ...]:
            return foreign_type, (name, self.storage_type, self.details)

    return Foreign


def blank(schema: pa.Schema) -> pa.Table:
    """A table without rows. `Schema.empty_table` fails on a tensor."""
    return pa.Table.from_arrays([pa.nulls(0, field.type) for field in schema], schema=schema)


def portable_schema(schema: pa.Schema) -> pa.Schema:
    def type_of(field: pa.Field) -> pa.DataType:
        if name := (field.metadata or {}).get(_NAME):
            details = field.metadata.get(_DETAILS, b"")
            return foreign_type(name.decode(), _portable(field.type), details)
        return _portable(field.type)

    return pa.schema([(field.name, type_of(field)) for field in schema])


def with_instants(schema: pa.Schema) -> pa.Schema:
    """Spark's only nanoseconds are its INT96, which are instants that it keeps to microseconds."""
    swaps = [(pa.timestamp("ns"), pa.timestamp("us", "UTC"))]
    return pa.schema([field.with_type(_portable(field.type, swaps)) for field in schema])


def _portable(kind: pa.DataType, swaps: _Swaps = _VIEWS) -> pa.DataType:
    """Avoid view types, which most kernels refuse, and codes too narrow for all files' levels."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(_portable(field.type, swaps))

    if pa.types.is_dictionary(kind):
        values = _portable(kind.value_type)
        return pa.dictionary(pa.int32(), values, kind.ordered) if is_text(values) else values
    if pa.types.is_run_end_encoded(kind):
        return _portable(kind.value_type)
    if pa.types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_list(kind) or pa.types.is_list_view(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_struct(kind):
        return pa.struct(list(map(inner, kind)))
    if isinstance(kind, pa.JsonType) and kind.storage_type == pa.string_view():
        return pa.json_()
    return next((new for old, new in swaps if kind == old), kind)


def streamed_schema(head: pa.Table) -> pa.Schema:
    """Libraries and databases also give types that no Parquet file has."""
    fields = []
    for field, cells in zip(portable_schema(head.schema), head.columns, strict=True):
        kind, opaque = field.type, getattr(field.type, "type_name", None)
        if pa.types.is_interval(kind):
            kind = pa.duration("us")
        elif pa.types.is_dictionary(cells.type) and _is_interval(kind):
            kind = pa.string()  # the bands of pandas.cut
        elif opaque == "numeric":  # PostgreSQL's, which ADBC gives as text
            is_long = pc.match_substring_regex(_storage(cells), r"^-?\d{16,}$")
            kind = pa.string() if pc.any(is_long).as_py() else pa.float64()
        elif opaque == "uuid" and is_bytes(kind.storage_type):
            kind = pa.uuid()
        fields.append(field.with_type(kind))
    return pa.schema(fields)


def check_storable(schema: pa.Schema, name: str) -> None:
    for field in schema:
        try:
            pq.ParquetWriter(pa.MockOutputStream(), pa.schema([field])).close()
        except pa.ArrowException:
            raise UsageError(
                f"{name}: column {quote(field.name)} is a {field.type}, which Parquet cannot hold."
                " Cast it, or leave it out."
            ) from None


def _is_interval(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "pandas.interval"


def _storage(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([chunk.storage for chunk in cells.chunks], cells.type.storage_type)


def cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    """Raises ArrowInvalid where a value would change. A decimal becomes its nearest float."""
    stored = cells.type
    if stored == kind:
        return cells
    if cells.null_count == len(cells):
        return pa.chunked_array([pa.nulls(len(cells), kind)])
    if pa.types.is_dictionary(stored) and not is_text(stored.value_type):
        values = kind.value_type if pa.types.is_dictionary(kind) else kind
        chunks = (
            cast(pa.chunked_array([c.dictionary]), values).take(c.indices) for c in cells.chunks
        )
        return cast(
            pa.chunked_array([part for chunk in chunks for part in chunk.chunks], values), kind
        )
    if pa.types.is_run_end_encoded(stored):
        return cast(pc.run_end_decode(cells), kind)
    if pa.types.is_list_view(stored) or pa.types.is_large_list_view(stored):
        # pyarrow's own cast gives lists with broken offsets.
        return pa.chunked_array([pa.array(cells.to_pylist(), kind)])
    if _is_interval(stored) and is_text(kind):
        return _interval_text(cells)
    if stored == pa.uuid() and is_text(kind):
        return as_text(cells).cast(kind)
    if isinstance(stored, pa.BaseExtensionType):
        return cast(_storage(cells), kind)
    if isinstance(kind, pa.BaseExtensionType):
        return kind.wrap_array(cast(cells, kind.storage_type))
    if pa.types.is_interval(stored):
        return _durations(cells)
    if pa.types.is_decimal(stored) and pa.types.is_floating(kind):
        return nearest_floats(cells)
    if pa.types.is_boolean(stored) and pa.types.is_decimal(kind):
        cells = cells.cast(pa.int8())
    return cells.cast(kind)


def _interval_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    closed = json.loads(cells.type.__arrow_ext_serialize__())["closed"]
    opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
    ends = _storage(cells).to_pylist()
    text = [pair and f"{opening}{pair['left']}, {pair['right']}{closing}" for pair in ends]
    return pa.chunked_array([text], pa.string())


def _durations(intervals: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = intervals.combine_chunks()
    is_null = cells.is_null().to_numpy(False)
    layout = np.dtype([("months", "i4"), ("days", "i4"), ("nanoseconds", "i8")])
    parts = np.frombuffer(cells.buffers()[1], layout, len(cells), cells.offset * layout.itemsize)
    if parts["months"][~is_null].any():
        raise pa.ArrowInvalid("an interval of months has no one length. Make it a number.")
    ticks = parts["days"].astype("i8") * _MICROSECONDS_A_DAY + parts["nanoseconds"] // 1000
    return pa.chunked_array([pa.array(ticks, pa.duration("us"), mask=is_null)])
