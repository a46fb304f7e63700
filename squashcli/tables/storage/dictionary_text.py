"""Text that a piece holds as dictionary codes, though its own type is plain text.

Labels are then quick to read, and a long text that repeats is held once. The field's metadata
mark such a column, so that it is told from one whose own type is a dictionary.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.numerics.arrays import Ints

_OWN_TYPE = b"squashcli.own_type"
_SLICE_BYTES = 64 << 20
_SMALL_DICTIONARY = 1 << 14  # bytes


def coded_field(field: pa.Field, kind: pa.DataType) -> pa.Field:
    """The field of a text column, for when it is held as a dictionary of the type `kind`."""
    return field.with_type(kind).with_metadata(
        {**(field.metadata or {}), _OWN_TYPE: str(field.type)}
    )


def is_coded(field: pa.Field) -> bool:
    return pa.types.is_dictionary(field.type) and _OWN_TYPE in (field.metadata or {})


def compacted(rows: pa.Table) -> pa.Table:
    """Drop the text that no row has, which a few rows of a piece would keep in memory."""
    for place, (field, cells) in enumerate(zip(rows.schema, rows.columns, strict=True)):
        if is_coded(field) and sum(c.dictionary.nbytes for c in cells.chunks) > _SMALL_DICTIONARY:
            used = [(chunk.indices.dictionary_encode(), chunk.dictionary) for chunk in cells.chunks]
            chunks = [
                pa.DictionaryArray.from_arrays(chunk.indices, text.take(chunk.dictionary))
                for chunk, text in used
            ]
            rows = rows.set_column(place, field, pa.chunked_array(chunks).cast(field.type))
    return rows


def row_bytes(rows: pa.Table) -> Ints:
    """Each row's bytes of coded text, once that is decoded."""
    total = np.zeros(rows.num_rows, np.int64)
    for field, cells in zip(rows.schema, rows.columns, strict=True):
        if is_coded(field) and len(cells):
            lengths = [pc.binary_length(c.dictionary).take(c.indices) for c in cells.chunks]
            total += pa.chunked_array(lengths).fill_null(0).to_numpy()
    return total


def decoded_slices(rows: pa.Table) -> Iterator[pa.Table]:
    """The rows with their text in its own type, some megabytes at a time. There is always one."""
    if not any(map(is_coded, rows.schema)):
        yield rows
        return
    schema = pa.schema(
        [
            pa.field(field.name, field.metadata[_OWN_TYPE].decode()) if is_coded(field) else field
            for field in rows.schema
        ]
    )
    ends = np.flatnonzero(np.diff(row_bytes(rows).cumsum() // _SLICE_BYTES)) + 1
    for start, stop in zip([0, *ends], [*ends, rows.num_rows], strict=True):
        yield rows[start:stop].cast(schema)


def decoded_rows(rows: pa.Table) -> pa.Table:
    return pa.concat_tables(decoded_slices(rows))
