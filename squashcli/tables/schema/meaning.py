"""The one step from a column's storage to what it means.

The pass and `predict` take its numbers or its labels, and an expression its values. All three have
the same width, padding and missing cells. models/sql_columns.py says the same in SQL.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, quote
from squashcli.numerics.arrays import Floats
from squashcli.tables.schema.dates import DATE_LIKE, has_days, to_days
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.kinds import MOMENTS, NUMERIC, Kind
from squashcli.tables.schema.labels import Labels, label_of, to_labels
from squashcli.tables.schema.numbers import present_text, to_dates, to_numbers
from squashcli.tables.storage.arrow_types import as_text, blank_out, is_number, is_text

FLAG_OF_NUMBER = {"0": "false", "1": "true"}
_NUMBER_OF_FLAG = {flag: number for number, flag in FLAG_OF_NUMBER.items()}
_ISO_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(\.\d*?)?0*(?:Z|\+00:?(?:00)?)?")
_MOMENT_TYPES = {"timestamp": pa.timestamp("us"), "instant": pa.timestamp("us", "UTC")}


@dataclass(frozen=True)
class Meaning:
    """How one column is read. Each method raises RowError for a cell that does not fit."""

    name: str
    kind: Kind | None = None  # None leaves it to the storage
    codes: tuple[str, ...] = ()  # for a missing value
    fold_case: bool = False
    is_categorical: bool = False
    is_legacy: bool = False  # see Schema
    is_spelled: bool = False  # an expression takes its labels, not its numbers

    def as_text(self) -> Meaning:
        return replace(self, is_spelled=True)

    @property
    def is_numeric(self) -> bool:
        """Whether its labels are spelled, and go missing, as numbers do."""
        return self.kind in NUMERIC

    def numbers(self, cells: pa.ChunkedArray, dialect: Dialect = TYPED) -> Floats:
        """NaN is missing. A date is its days since 1970."""
        kind = None if self.is_legacy else self.kind
        if self.is_legacy and pa.types.is_float32(cells.type):
            cells = cells.cast(pa.float64())
        if kind in (*MOMENTS, "time"):
            return to_days(self._moments(cells))
        if kind in ("number", "float", "code", "flag") and has_days(cells.type):
            self._refuse_any(cells, "is a date or a duration, where numbers were.")
        try:
            return to_numbers(cells, self.name, self.codes, dialect)
        except RowError:
            first = present_text(_text(cells), self.codes).drop_null()[:1]
            is_date = pc.any(pc.match_substring_regex(first, DATE_LIKE)).as_py()
            if is_date and kind in (None, "empty", "text"):  # the head did not show them
                return to_days(self._moments(cells))
            if not {*pc.utf8_lower(first).to_pylist()} & {*_NUMBER_OF_FLAG}:
                raise
        return to_numbers(self._flags(cells, dialect), self.name, (), TYPED)

    def labels(self, cells: pa.ChunkedArray, dialect: Dialect = TYPED) -> Labels:
        if self.is_legacy and pa.types.is_float32(cells.type):
            cells = cells.cast(pa.float64())
        elif not self.is_legacy and pa.types.is_timestamp(cells.type):
            cells = cells.cast(pa.timestamp(cells.type.unit))  # in UTC
        if self.codes and self.kind in MOMENTS and has_days(cells.type):
            cells = self._moments(cells)
        labels = to_labels(cells, self.codes, dialect, self.is_numeric, self.fold_case)
        if self.is_legacy or self.kind not in ("number", "flag", *MOMENTS):
            return labels
        return labels.renamed(self._respelled)

    def label(self, text: str) -> str:
        """The level that an option's text names."""
        name = label_of(text, self.is_numeric, self.fold_case)
        return name if self.is_legacy else self._respelled(name)

    def values(self, cells: pa.ChunkedArray, dialect: Dialect = TYPED) -> pa.ChunkedArray:
        """Give the cells the type that expressions compute in, with null for a missing value.

        Stored integers stay whole, as a float64 would round a long id.
        """
        if self.is_spelled:
            labels = self.labels(cells, dialect)
            return pa.chunked_array([pa.array(labels.names, pa.string()).take(labels.codes)])
        if self.kind in ("number", "float"):
            is_whole = pa.types.is_integer(cells.type)
            if is_whole and cells.type != pa.uint64():
                cells = cells.cast(pa.int64())
            if is_whole and not self.codes:
                return cells
            is_missing = np.isnan(numbers := self.numbers(cells, dialect))
            if is_whole:
                return blank_out(cells, pa.chunked_array([is_missing]))
            return pa.chunked_array([pa.array(numbers, mask=is_missing)])
        if self.kind == "flag":
            return self._flags(cells, dialect)
        if self.kind == "date":
            return self._dates(cells)
        if self.kind in _MOMENT_TYPES:
            return self._moments(cells).cast(_MOMENT_TYPES[self.kind], safe=False)
        if self.kind in ("text", "code", "empty") or is_text(_value_type(cells)):
            return self._trimmed(cells, dialect)
        return cells

    def _respelled(self, name: str) -> str:
        if self.kind in MOMENTS and (match := _ISO_MOMENT.fullmatch(name.upper())):
            time = match[2] + (match[3] or "").rstrip(".")
            return match[1] if time == "00:00:00" else f"{match[1]} {time}"
        spellings = {"flag": FLAG_OF_NUMBER, "number": _NUMBER_OF_FLAG}.get(str(self.kind), {})
        return spellings.get(name, name)

    def _trimmed(self, cells: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
        if is_number(cells.type):  # it has lost its leading and trailing zeros
            self._refuse_any(cells, "is stored as a number, where text was. Save it as text.")
        if pa.types.is_dictionary(cells.type) and cells.num_chunks:
            parts = (
                self._trimmed(pa.chunked_array([chunk.dictionary]), dialect).take(chunk.indices)
                for chunk in cells.chunks
            )
            return pa.chunked_array([part.combine_chunks() for part in parts])
        text = pc.utf8_trim_whitespace(_text(cells))
        if not (self.codes or self.kind == "code"):
            return blank_out(text, pc.equal(text, ""))
        return blank_out(text, pa.chunked_array([self.labels(text, dialect).lookup((None,)) == 0]))

    def _flags(self, cells: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
        if cells.type == pa.bool_() and not self.codes:
            return cells
        labels = Meaning(self.name, "flag", self.codes).labels(cells, dialect)
        places = labels.lookup(("false", "true", None))
        if (places < 0).any():
            row = int(places.argmin())
            cell, fix = quote(cells[row]), "If it means a missing value, pass --missing"
            raise RowError(row, self.name, f"{cell} is not true or false. {fix} {cell}.")
        return pa.chunked_array([pa.array(places == 1, mask=places == 2)])

    def _moments(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if not has_days(cells.type):
            cells = _text(cells)
        return to_dates(cells, self.name, self.codes)

    def _dates(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        moments = self._moments(cells)
        if pa.types.is_date(moments.type):
            return moments.cast(pa.date32(), safe=False)
        moments = moments.cast(pa.timestamp(moments.type.unit))
        days = moments.cast(pa.date32(), safe=False)
        if (row := pc.index(pc.equal(days, moments), False).as_py()) >= 0:
            problem = "has a time of day, where there were dates. Save the column in one spelling."
            raise RowError(row, self.name, f"{quote(cells[row])} {problem}")
        return days

    def _refuse_any(self, cells: pa.ChunkedArray, problem: str) -> None:
        if (row := pc.index(cells.is_null(nan_is_null=True), False).as_py()) >= 0:
            raise RowError(row, self.name, f"{quote(cells[row])} {problem}")


def _value_type(cells: pa.ChunkedArray) -> pa.DataType:
    return cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type


def _text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = as_text(cells)
    if is_text(cells.type):
        return cells
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return pa.chunked_array([[None if c is None else str(c) for c in cells.to_pylist()]], "str")
    return cells.cast(pa.string())
