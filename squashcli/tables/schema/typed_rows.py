"""Rows as they are written out: CSV text gets its types, and missing codes become null."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.numerics.parallel import each
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.inference import HeadColumn, Missing, loses_digits
from squashcli.tables.schema.labels import to_labels
from squashcli.tables.schema.numbers import (
    numeric_codes,
    parse_numbers,
    plain_spelling,
    present_text,
    to_numbers,
)
from squashcli.tables.storage.arrow_types import blank_out, is_bytes, is_number, is_text


def typed_rows(
    rows: pa.Table,
    columns: Mapping[str, HeadColumn],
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
    cells: pa.ChunkedArray, column: HeadColumn, codes: tuple[str, ...], dialect: Dialect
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
    elif is_text(kind) or is_bytes(kind) or kind == pa.uuid():
        labels = (to_labels(cells, c, dialect, fold_case=fold_case) for c in ((), codes))
        before, after = (side.lookup((None,)) == 0 for side in labels)
        if "" in codes:
            before[:] = False
    else:
        return cells
    return cells.take(pa.array(np.arange(len(cells)), mask=after & ~before))
