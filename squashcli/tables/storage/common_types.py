"""One type for a column that several files or pieces store in different types."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import pyarrow as pa

from squashcli.errors import DataError, quote
from squashcli.tables.storage.arrow_types import is_bytes, is_number, is_text
from squashcli.tables.storage.dictionary_text import coded_field, decoded_rows
from squashcli.tables.storage.portable_types import cast


def common_type(
    first: pa.DataType, second: pa.DataType, samples: Sequence[pa.ChunkedArray] = ()
) -> pa.DataType | None:
    """A type that holds the values of both; text if one is text; else None.

    Where each candidate lacks some values, it is the first that holds those of the `samples`.
    """
    if first == second:
        return first
    if pa.types.is_null(first) or pa.types.is_null(second):
        return second if pa.types.is_null(first) else first
    first, second = (t.value_type if pa.types.is_dictionary(t) else t for t in (first, second))
    kinds = _candidates(first, second) or _candidates(second, first) or _unified(first, second)
    for kind in kinds if len(kinds) > 1 else ():
        with contextlib.suppress(pa.ArrowException):
            for cells in samples:
                cast(cells, kind)
            return kind
    return kinds[0] if kinds else None


def _candidates(first: pa.DataType, second: pa.DataType) -> list[pa.DataType]:
    """Offer types for the pairs that pyarrow does not unify, or not without loss."""
    if is_text(first) and (is_bytes(second) or second == pa.uuid()):
        return [first, pa.binary()]
    if first == pa.uuid() and is_bytes(second):
        return [first, pa.binary()]
    if pa.types.is_boolean(first) and is_number(second):
        return _candidates(pa.int8(), second) or [second]
    if pa.types.is_floating(first) and is_number(second):
        return [pa.float64(), second] if pa.types.is_integer(second) else [pa.float64()]
    if first == pa.uint64() and pa.types.is_signed_integer(second):
        return [pa.int64(), first, pa.decimal128(20)]
    if pa.types.is_decimal(first) and (pa.types.is_decimal(second) or pa.types.is_integer(second)):
        other = second if pa.types.is_decimal(second) else pa.decimal128(20)
        scale = max(first.scale, other.scale)
        digits = scale + max(first.precision - first.scale, other.precision - other.scale)
        # Few tools read more than 38 digits.
        return [
            pa.decimal128(min(digits, 38), min(scale, 38)),
            pa.decimal256(min(digits, 76), scale),
        ]
    if pa.types.is_timestamp(first) and pa.types.is_date(second):
        return [first, pa.timestamp("us", first.tz)]
    if pa.types.is_timestamp(first) and pa.types.is_timestamp(second):
        zones = {first.tz, second.tz}
        if None in zones and zones - {None, "UTC", "+00:00", "Etc/UTC"}:
            return []  # which zone the other is in, nobody says
        zone = first.tz if len(zones) == 1 else "UTC"
        return [pa.timestamp(unit, zone) for unit in ("us", "ns")]
    return []


def _unified(first: pa.DataType, second: pa.DataType) -> list[pa.DataType]:
    schemas = [pa.schema([("", kind)]) for kind in (first, second)]
    try:
        return [pa.unify_schemas(schemas, promote_options="permissive").field(0).type]
    except pa.ArrowException:
        is_flat = not (pa.types.is_nested(first) or pa.types.is_nested(second))
        return [pa.string()] if is_flat and (is_text(first) or is_text(second)) else []


def conform(rows: pa.Table, schema: pa.Schema, keeps_codes: bool = False) -> pa.Table:
    """The schema's columns, in its order and types. A value that would change is an error.

    With `keeps_codes`, text that comes as a dictionary stays one: see coded.py.
    """
    if rows.schema.equals(schema, check_metadata=True):
        return rows
    if not schema.names:
        return rows.select([])
    arrays, fields = [], []
    for field in schema:
        cells = rows[field.name]
        is_dictionary = pa.types.is_dictionary(cells.type) and is_text(cells.type.value_type)
        if keeps_codes and is_dictionary and is_text(field.type):
            field = coded_field(field, cells.type)
        fields.append(field)
        try:
            arrays.append(cast(cells, field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
            raise DataError(
                f"column {quote(field.name)} is {cells.type} here and {field.type} in the table,"
                f" and its values do not carry over: {error}"
            ) from None
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def common_schema(tables: Sequence[pa.Table]) -> pa.Schema:
    """The first table's columns, in types that hold every table's values."""
    fields = []
    for name in tables[0].column_names:
        filled = [t[name] for t in tables if t[name].null_count < t.num_rows]
        kind = filled[0].type if filled else tables[0][name].type
        for other in filled[1:]:
            met = common_type(kind, other.type, filled)
            kind = pa.string() if met is None else met
        fields.append((name, kind))
    return pa.schema(fields)


def stack(tables: Sequence[pa.Table], keeps_codes: bool = False) -> pa.Table:
    """The rows of all. Coded text is decoded, unless it may stay and is coded alike in all."""
    filled = [table for table in tables if len(table)] if keeps_codes else []
    if filled and all(t.schema.equals(filled[0].schema, check_metadata=True) for t in filled):
        return pa.concat_tables(filled)
    tables = [decoded_rows(table) for table in tables]
    schema = common_schema(tables)
    return pa.concat_tables([conform(table, schema) for table in tables])
