"""A column as an expression sees it: typed, and null wherever the pass would count it missing."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, quote
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.inference import Column, is_unmarked_text
from squashcli.tables.schema.numbers import date_type, to_dates, to_numbers
from squashcli.tables.schema.typed_rows import typed_rows
from squashcli.tables.storage.arrow_types import as_text, decoded, is_bytes, is_text

_WHOLE, _FLOAT = pa.int64(), pa.float64()


@dataclass(frozen=True)
class Operand:
    name: str
    codes: tuple[str, ...]
    parsed_as: pa.DataType | None = None  # for text that spells another type
    column: Column | None = None  # for a CSV file's text that stays text
    is_unmarked_text: bool = False
    starts_empty: bool = False

    @property
    def may_widen(self) -> bool:
        """The head shows whole numbers, and a later row may have a fraction."""
        return self.parsed_as == _WHOLE

    def readings(self) -> list[Operand]:
        """Text that spells dates is a date, unless the expression takes it as text. A column that
        starts empty is what the expression takes it for."""
        kinds = [self.parsed_as]
        if self.parsed_as is not None and pa.types.is_temporal(self.parsed_as):
            kinds.append(None)
        elif self.starts_empty:
            kinds += [_FLOAT, pa.timestamp("us")]
        return [dataclasses.replace(self, parsed_as=kind) for kind in kinds]

    def read(self, cells: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
        if self.is_unmarked_text:
            cells = as_text(cells)
        is_too_wide = pa.types.is_decimal256(cells.type)  # for DuckDB
        if self.parsed_as in (_WHOLE, _FLOAT) or cells.type == _FLOAT or is_too_wide:
            values = to_numbers(cells, self.name, self.codes, dialect)
            is_missing = np.isnan(values)
            mask = is_missing if is_missing.any() else None
            numbers = pa.chunked_array([pa.array(values, mask=mask)])
            is_whole = self.may_widen and (values % 1 == 0)[~is_missing].all()
            return numbers.cast(_WHOLE, safe=False) if is_whole else numbers
        if self.parsed_as is not None and pa.types.is_temporal(self.parsed_as):
            return to_dates(cells, self.name, self.codes, self.parsed_as)
        if self.codes or self.column:
            columns = {self.name: self.column} if self.column else {}
            rows = pa.table({self.name: decoded(cells)})
            cells = typed_rows(rows, columns, {self.name: self.codes}, dialect)[0]
        if self.parsed_as is not None and cells.type != self.parsed_as:
            row = pc.index(pc.is_in(pc.utf8_lower(cells), pa.array(["true", "false", None])), False)
            raise RowError(row.as_py(), self.name, f"{quote(cells[row])} is not true or false.")
        if pa.types.is_floating(cells.type):
            cells = cells.cast(pa.float32())
            return pc.if_else(pc.is_nan(cells), None, cells)
        return cells


def operand_of(
    name: str, column: Column, head: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect
) -> Operand:
    if is_bytes(head.type) and is_unmarked_text(head):
        own = operand_of(name, column, as_text(head), codes, dialect)
        return dataclasses.replace(own, is_unmarked_text=True)
    if not is_text(decoded(head).type):
        return Operand(name, codes)
    if column.kind == "number":
        return Operand(name, codes, _WHOLE if column.is_whole else _FLOAT)
    text = Column("text", keeps_spaces=column.keeps_spaces) if dialect.is_untyped else None
    if column.kind == "date":
        return Operand(name, codes, date_type(head, codes), text)
    if column.kind == "flag" and dialect.is_untyped:
        return Operand(name, codes, pa.bool_(), column)
    return Operand(name, codes, None, text, starts_empty=column.kind == "empty")
