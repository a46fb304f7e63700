"""Rows as they are written out: CSV text gets its types, and missing codes become null."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import DataError, quote
from squashcli.numerics.parallel import each
from squashcli.tables.cells import (
    blank_out,
    is_number,
    is_text,
    numeric_codes,
    parse_numbers,
    plain_spelling,
    present_text,
    to_labels,
    to_numbers,
)
from squashcli.tables.coded import coded_field, decoded_rows
from squashcli.tables.dialect import Dialect
from squashcli.tables.kinds import Column, Missing, loses_digits


def typed_rows(
    rows: pa.Table,
    columns: Mapping[str, Column],
    missing: Missing,
    dialect: Dialect,
    fold_case: bool = False,
) -> pa.Table:
    def typed(name: str) -> pa.ChunkedArray:
        cells, codes = rows[name], missing.get(name, ())
        if dialect.is_untyped and name in columns and is_text(cells.type):
            cells = _from_text(cells, columns[name], codes, dialect)
        return _without_codes(cells, codes, dialect, fold_case) if codes else cells

    arrays = list(each(typed, rows.column_names))
    fields = [
        field.with_type(cells.type).with_nullable(True)
        for field, cells in zip(rows.schema, arrays, strict=True)
    ]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _from_text(
    cells: pa.ChunkedArray, column: Column, codes: tuple[str, ...], dialect: Dialect
) -> pa.ChunkedArray:
    """The column in the type that its head suggested, or as text where that would lose a value."""
    if column.kind in ("number", "code", "empty"):
        try:
            numbers, text = parse_numbers(cells, codes, dialect)
        except pa.ArrowInvalid:
            cells = plain_spelling(cells, dialect)  # no later step knows the dialect
        else:
            if column.kind == "code" or loses_digits(text):
                return text
            if column.is_whole and not pc.any(pc.match_substring_regex(text, r"[^-\d]")).as_py():
                return text.cast(pa.int64())
            return blank_out(numbers, pc.is_nan(numbers))
    if column.kind == "flag":
        words = pc.utf8_lower(present_text(cells, codes))
        if set(pc.unique(words).to_pylist()) <= {"true", "false", None}:
            return pc.equal(words, "true")
    if column.keeps_spaces:
        return cells
    text = pc.utf8_trim_whitespace(cells)
    return blank_out(text, pc.equal(text, ""))


def _without_codes(
    cells: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect, fold_case: bool
) -> pa.ChunkedArray:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if is_number(kind) and numeric_codes(codes, dialect):
        before, after = (np.isnan(to_numbers(cells, "", c, dialect)) for c in ((), codes))
    elif is_text(kind):
        labels = (to_labels(cells, c, dialect, fold_case=fold_case) for c in ((), codes))
        before, after = (own.lookup((None,)) == 0 for own in labels)
        if "" in codes:
            before[:] = False
    else:
        return cells
    return cells.take(pa.array(np.arange(len(cells)), mask=after & ~before))


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type that holds the values of both; text if one is text; else None."""
    if first == second:
        return first
    if pa.types.is_null(first) or pa.types.is_null(second):
        return second if pa.types.is_null(first) else first
    first, second = (t.value_type if pa.types.is_dictionary(t) else t for t in (first, second))
    schemas = [pa.schema([("", kind)]) for kind in (first, second)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        is_flat = not (pa.types.is_nested(first) or pa.types.is_nested(second))
        return pa.string() if is_flat and (is_text(first) or is_text(second)) else None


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
            if cells.type != field.type and cells.null_count == len(cells):
                cells = pa.chunked_array([pa.nulls(len(cells), field.type)])
            arrays.append(cells if cells.type == field.type else cells.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(
                f"column {quote(field.name)} is {cells.type} in some files and {field.type} in"
                f" others, and its values do not carry over: {error}"
            ) from None
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def common_schema(tables: Sequence[pa.Table]) -> pa.Schema:
    """The first table's columns, in types that hold every table's values."""
    fields = []
    for name in tables[0].column_names:
        kinds = [t[name].type for t in tables if t[name].null_count < t.num_rows]
        kind = kinds[0] if kinds else tables[0][name].type
        for other in kinds[1:]:
            kind = common_type(kind, other) or pa.string()
        fields.append((name, kind))
    return pa.schema(fields)


def stack(tables: Sequence[pa.Table]) -> pa.Table:
    """The rows of all, with coded text decoded."""
    tables = [decoded_rows(table) for table in tables]
    schema = common_schema(tables)
    return pa.concat_tables([conform(table, schema) for table in tables])
