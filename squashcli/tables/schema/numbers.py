"""Cells become numbers, with every spelling of a missing value made null."""

from __future__ import annotations

import contextlib
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, StartsWithText, quote
from squashcli.numerics.arrays import Floats
from squashcli.tables.schema.dates import has_days, parse_dates, to_days
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.long_columns import short_decimals, widened
from squashcli.tables.storage.arrow_types import (
    as_text,
    blank_out,
    is_number,
    is_text,
    nearest_floats,
)

MISSING_NUMBERS = ("", "na", "n/a", "nan", "null", "none", "#n/a", "\\n", ".")
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
CODE = r"^0\d|^-?\d{16,}$|^\+\d{10,}$"  # what a number would not keep: 007, long ids, phones
_UNIT = re.compile(r"[-+(]?([^\d\s.,+()-]{0,3})\s?[-+]?[\d.,]*\d\s?([^\d\s.,+()-]{0,3})\)?")


def numeric_codes(codes: tuple[str, ...], dialect: Dialect) -> list[float]:
    """Each code also comes as a float32 rounds it, since a column may once have been one.

    Not where that makes one whole number of another: 99999999 is not 100000000.
    """
    spelled = [code.replace(dialect.decimal, ".") for code in codes]
    numbers = [
        float(code) for code in spelled if re.match(NUMBER + r"|^[-+]?inf(inity)?$", code, re.I)
    ]
    rounded = [n for n in numbers if 1e-38 < abs(n) < 3.4028236e38 and (n % 1 or abs(n) > 2**53)]
    return numbers + [float(np.float32(number)) for number in rounded]


def present_text(cells: pa.ChunkedArray, codes: tuple[str, ...]) -> pa.ChunkedArray:
    """Trimmed text, null wherever a numeric column would count it missing."""
    text = pc.utf8_trim_whitespace(cells)
    spellings = [*MISSING_NUMBERS, *(code.lower() for code in codes)]
    return blank_out(text, pc.is_in(pc.utf8_lower(text), pa.array(spellings, text.type)))


def number_text(
    cells: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect
) -> pa.ChunkedArray:
    """Text respelled in the plain dialect. What the dialect does not allow stays unparsable."""
    text = pc.replace_substring(present_text(cells, codes), "\N{MINUS SIGN}", "-")
    for sign in dialect.units:
        text = pc.replace_substring_regex(text, rf"\s*{_literal(sign)}[\s\x{{a0}}]*", "")
        text = pc.utf8_trim_whitespace(text)
    if mark := dialect.thousands:
        mark = r"[ \x{a0}\x{202f}]" if mark.isspace() else _literal(mark)
        grouped = (
            rf"^[-+]?\d{{1,3}}({mark}\d{{2,3}})*{mark}\d{{3}}({_literal(dialect.decimal)}\d*)?$"
        )
        bare = pc.replace_substring_regex(text, mark, "")
        text = pc.if_else(pc.match_substring_regex(text, grouped), bare, text)
    if dialect.decimal != ".":
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), dialect.decimal, ".")
    return text


def plain_spelling(cells: pa.ChunkedArray, dialect: Dialect) -> pa.ChunkedArray:
    """The cells that are numbers respelled in the plain dialect, and the others as they are."""
    if dialect.plain_numbers and not dialect.units:
        return cells
    text = number_text(cells, (), dialect)
    return pc.if_else(pc.match_substring_regex(text, NUMBER).fill_null(False), text, cells)


def _literal(text: str) -> str:
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def parse_numbers(
    cells: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect
) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """Text as float64, and the plain text that it came from. Raises ArrowInvalid on a word."""
    if dialect.plain_numbers:
        if (numbers := short_decimals(cells)) is not None:
            return numbers, cells
        try:
            return cells.cast(pa.float64()), cells
        except pa.ArrowInvalid:
            pass
    text = number_text(cells, codes, dialect)
    return text.cast(pa.float64()), text


def to_numbers(
    cells: pa.ChunkedArray, name: str, codes: tuple[str, ...], dialect: Dialect
) -> Floats:
    """Any column as float64, with NaN for missing. A stored date is its days since 1970."""
    cells = as_text(cells)
    if has_days(cells.type):
        return to_days(_without_dates(cells, codes))
    if is_text(cells.type):
        try:
            cells = parse_numbers(cells, codes, dialect)[0]
        except pa.ArrowInvalid:
            is_fine = pc.match_substring_regex(number_text(cells, codes, dialect), NUMBER)
            row = max(pc.index(is_fine, False).as_py(), 0)
            value = cells[row].as_py()
            is_first = is_fine[:row].null_count == row and not spelling_hint(value)
            error = StartsWithText if is_first else RowError
            raise error(row, name, not_a_number(value, name)) from None
    elif not (is_number(cells.type) or cells.type in (pa.bool_(), pa.null())):
        raise RowError(0, name, f"a {cells.type} is not a number. Pass --ignore {quote(name)}.")
    single = pa.types.is_float32(cells.type)
    if single:
        cells = widened(cells)
    elif pa.types.is_decimal(cells.type):
        cells = nearest_floats(cells)
    elif cells.type != pa.float64():
        cells = cells.cast(pa.float64(), safe=False)
    cells = cells.fill_null(np.nan) if cells.null_count else cells  # twice as fast as to_numpy's
    values = cells.chunk(0) if cells.num_chunks == 1 else cells
    values = values.to_numpy(zero_copy_only=False)
    if codes and (numbers := numeric_codes(codes, dialect)):
        with np.errstate(over="ignore"):
            width = "f4" if single else "f8"
            is_code = np.isin(np.asarray(values, width), np.asarray(numbers, width))
        values = np.where(is_code, np.nan, values)
    return values


def to_dates(cells: pa.ChunkedArray, name: str, codes: tuple[str, ...]) -> pa.ChunkedArray:
    """Dates, null where they are missing. Text becomes timestamps."""
    if is_text(cells.type):
        cells = parse_dates(present_text(cells, codes), name)
    return _without_dates(cells, codes)


def _without_dates(cells: pa.ChunkedArray, codes: tuple[str, ...]) -> pa.ChunkedArray:
    """A missing code such as 9999-12-31 stands for all of that day."""
    for code in codes:
        with contextlib.suppress(RowError):
            day = np.floor(to_days(parse_dates(pa.chunked_array([[code]]), "")))
            cells = blank_out(cells, pa.chunked_array([np.floor(to_days(cells)) == day]))
    return cells


def spelling_hint(value: str) -> str | None:
    """The option under which this text would be a number, if there is one."""
    value = value.strip()
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}[,.]\d{3}", value):
        mark = value[-4]
        return f"Pass --thousands {mark} if the mark groups digits, or --decimal {mark} if not."
    if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", value):
        return "If the comma is the decimal mark, pass --decimal ,"
    grouped = r"[-+]?\d{1,3}([,.'\s\u2019])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d*)?"
    if match := re.fullmatch(grouped, value):
        decimal = " --decimal ," if match[2] == "," or match[1] == "." else ""
        mark = " " if match[1].isspace() else match[1]
        return f"If the mark groups digits, pass --thousands {quote(mark)}{decimal}"
    if (match := _UNIT.fullmatch(value)) and (sign := match[1] or match[2]):
        is_sign = sign in ("USD", "EUR", "GBP", "CHF", "PLN", "kr", "z\u0142", "R$", "US$", "%")
        if is_sign or re.fullmatch(r"[$\u00a2-\u00a5\u20a0-\u20bf]", sign):
            bare = spelling_hint(value.replace(sign, ""))
            return (
                f"To read the number without its sign, pass --unit '{sign}'. {bare or ''}".strip()
            )
    return None


def not_a_number(value: str, column: str) -> str:
    if value.strip() == column:
        return "the header is repeated here. Give the files one by one, not joined."
    hint = spelling_hint(value) or f"If it means a missing value, pass --missing {quote(value)}."
    return (
        f"{quote(value)} is not a number.\n{hint}\nIf the column holds labels, pass --categorical"
        f" {quote(column)}; to do without it, --ignore."
    )
