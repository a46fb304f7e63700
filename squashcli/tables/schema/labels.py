"""Cells become labels, with one name for all the spellings of a level."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.numerics.arrays import Ints
from squashcli.numerics.kernel.labels import recoded
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.long_columns import by_first_row, coded_integers
from squashcli.tables.schema.numbers import (
    CODE,
    MISSING_NUMBERS,
    NUMBER,
    numeric_codes,
    plain_spelling,
)
from squashcli.tables.storage.arrow_types import (
    as_text,
    is_bytes,
    is_number,
    is_text,
    nearest_floats,
)


@dataclass(frozen=True)
class Labels:
    codes: Ints  # into `names`; they may be a file's 32 bits, and read-only
    names: tuple[str | None, ...]  # None is the missing level

    @functools.cached_property
    def used(self) -> int:
        """Count the names up to the last that a row has."""
        return int(self.codes.max(initial=-1)) + 1

    @classmethod
    def stack(cls, parts: Sequence[Labels]) -> Labels:
        places: dict[str | None, int] = {}
        tables = ([places.setdefault(name, len(places)) for name in part.names] for part in parts)
        codes = [np.array(table, np.int32)[p.codes] for table, p in zip(tables, parts, strict=True)]
        return cls(np.concatenate(codes), tuple(places))

    def take(self, rows: Ints | slice) -> Labels:
        is_all = isinstance(rows, slice) and rows == slice(None)
        return self if is_all else Labels(self.codes[rows], self.names)

    def lookup(self, known: tuple[str | None, ...], unseen: int = -1) -> Ints:
        """Each row's place in `known`."""
        return self.places(known, unseen)[self.codes]

    def places(self, known: tuple[str | None, ...], unseen: int = -1) -> Ints:
        """Each name's place in `known`."""
        places = {name: place for place, name in enumerate(known)}
        return np.array([places.get(name, unseen) for name in self.names], np.intp)

    def renamed(self, rename: Callable[[str], str]) -> Labels:
        """Levels that get the same name become one."""
        labels = Labels(self.codes, tuple(name and rename(name) for name in self.names))
        names = tuple(dict.fromkeys(labels.names))
        return labels if names == labels.names else Labels(labels.lookup(names), names)


def number_label(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)


@functools.lru_cache(maxsize=1 << 12)  # each piece has the same labels
def label_of(text: str, is_numeric: bool, fold_case: bool) -> str:
    """One name for all the spellings of a label: " a" and "a", TRUE and true, 1.0 and 1."""
    text = text.strip()
    if fold_case or text.lower() in ("true", "false"):
        text = text.lower()
    if is_numeric and re.match(NUMBER, plain := text.replace("\N{MINUS SIGN}", "-"), re.ASCII):
        return text if re.match(CODE, plain) else number_label(float(plain))
    return text


def to_labels(
    cells: pa.ChunkedArray,
    codes: tuple[str, ...],
    dialect: Dialect,
    is_numeric: bool = False,
    fold_case: bool = False,
) -> Labels:
    """Any column as labels. `is_numeric` text is spelled, and goes missing, as numbers do."""
    if pa.types.is_null(cells.type) or not len(cells):
        return Labels(np.zeros(len(cells), np.intp), (None,))
    values, indices = _distinct(as_text(cells) if cells.type == pa.uuid() else cells)
    if pa.types.is_float32(values.type):
        values = nearest_floats(values)
    if is_bytes(values.type):
        values = as_text(pa.chunked_array([values])).combine_chunks()
    if pa.types.is_decimal(values.type):
        texts = [f"{value:f}" for value in values.to_pylist()]
        values = pa.array([text.rstrip("0").rstrip(".") if "." in text else text for text in texts])
        values, is_numeric = values.cast(pa.string()), True
    if is_numeric and is_text(values.type):
        values = plain_spelling(values, dialect)
    if pa.types.is_floating(values.type):
        texts = [number_label(value) if value == value else "" for value in values.to_pylist()]
    else:
        texts = values.cast(pa.string()).to_pylist()
    is_numeric = is_numeric or is_number(values.type)
    absent_words = {*MISSING_NUMBERS, *map(str.lower, codes)} if is_numeric else ()
    absent = {"", *(label_of(code, is_numeric, fold_case) for code in codes)}
    # -9999 matches -9999.0 in any column.
    absent_numbers = {number_label(code) for code in numeric_codes(codes, dialect)}
    places: dict[str | None, int] = {}
    lookup = []
    for text in [*texts, ""]:
        name = label_of(text, is_numeric, fold_case)
        is_absent = name in absent or name.lower() in absent_words
        is_absent = is_absent or bool(codes and label_of(text, True, False) in absent_numbers)
        lookup.append(places.setdefault(None if is_absent else name, len(places)))
    if len(places) == len(lookup):  # no two values share a name
        return Labels(indices, tuple(places))
    return Labels(recoded(indices, np.array(lookup, np.int32)), tuple(places))


def _distinct(cells: pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """The values that occur, in the order of their first rows, and each row's place among them.

    The place of a null is one past the last.
    """
    column = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float32())
    column = coded_integers(column) or column
    if not pa.types.is_dictionary(column.type):
        encoded = column.dictionary_encode()
        return encoded.dictionary, encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    size, indices = len(column.dictionary), column.indices.cast(pa.int32())
    codes = (indices.fill_null(size) if indices.null_count else indices).to_numpy()
    used = by_first_row(codes, size + bool(indices.null_count))
    used = used[np.append(column.dictionary.is_valid().to_numpy(False), False)[used]]
    if np.array_equal(used, np.arange(size)):  # as Parquet's writers number them
        return column.dictionary, codes
    places = np.full(size + 1, len(used), np.int32)
    places[used] = np.arange(len(used))
    return column.dictionary.take(used), recoded(codes, places)
