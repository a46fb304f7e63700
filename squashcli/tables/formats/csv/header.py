"""What the first lines of a CSV file say: its names, its delimiter, and the width of its rows."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from squashcli import limits
from squashcli.errors import DataError
from squashcli.tables.schema.dialect import Dialect

TITLE_HINT = "If there is a title above the header, pass --skip-rows LINES."
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_EMPTY_ROWS = re.compile(rb"(?:[,;| \t]*+[\r\n]++)*+")
_EXCEL_DELIMITER = re.compile(rb'"?sep=([,;\t|])"?(?:\r\n?|\n)')
_RULE = re.compile(rb"-+(?:[,;|\t +]+-+)+ *(?:\r\n?|\n)")  # SQL clients draw it under the names
_OTHER_FORMATS = {
    b"PAR1": "It is Parquet: pass --format parquet.",
    b"ARROW1\0": "It is Arrow: pass --format arrow.",
    b"\xff\xff\xff\xff": "It is Arrow: pass --format arrow.",
    b"PK\x03\x04": "Unpack an archive, and save a workbook as CSV.",
}


@dataclass(frozen=True)
class CsvLayout:
    names: tuple[str, ...]
    dialect: Dialect  # with its delimiter
    spare: int = 0  # empty cells with which every row ends, past the header

    @property
    def width(self) -> int:
        return len(self.names) + self.spare


def read_header(data: bytes, most: int, file: str, dialect: Dialect) -> tuple[CsvLayout, bytes]:
    """Read the first `most` bytes of the file, and also return those past the header."""
    data = data.removeprefix(b"\xef\xbb\xbf")
    for magic, advice in _OTHER_FORMATS.items():
        if data.startswith(magic):
            raise DataError(f"{file} is not CSV. {advice}")
    start = 0
    for line in itertools.islice(_LINE.finditer(data), dialect.skip_rows):
        start = line.end()
    marks = dialect.delimiter or ",;\t|"
    if declared := _EXCEL_DELIMITER.match(data, start):
        marks, start = dialect.delimiter or declared[1].decode(), declared.end()
    if dialect.has_header and (empty := _EMPTY_ROWS.match(data, start)):
        start = empty.end()
    data = data[start:]
    if not data or data.isspace():
        return CsvLayout((), dataclasses.replace(dialect, delimiter=",")), b""
    first = next(_LINE.finditer(data)).group()
    if b"\0" in first:
        raise UnicodeError
    if len(first) >= most - start - 3:
        raise DataError(f"{file}: the first line is over the limit of {most >> 20} MiB.")
    taken = (dialect.quote, dialect.escape)
    dialects = [dataclasses.replace(dialect, delimiter=m) for m in marks if m not in taken]
    found = {candidate: _first_records(data, candidate) for candidate in dialects or [dialect]}
    dialect = max(found, key=lambda candidate: _plausibility(*found[candidate][:2]))
    cells, next_row, length = found[dialect]
    if not length:
        raise DataError(f"{file}: a cell of the first row is too long. Is a quote open?")
    if len(cells) > limits.COLUMNS:
        raise DataError(f"{file} has {len(cells):,} columns; the limit is {limits.COLUMNS:,}.")
    if not dialect.has_header:
        return CsvLayout(tuple(f"V{place + 1}" for place in range(len(cells))), dialect), data
    if not dialect.trusts_quotes and all(re.fullmatch(r"'.*'", cell) for cell in cells):
        raise DataError(f'{file}: the names stand in single quotes. Pass --quote "\'".')
    if next_row and not any(map(str.strip, cells[len(next_row) :])):
        cells = cells[: len(next_row)]
    past = next_row[len(cells) :]
    spare = 0 if any(map(str.strip, past)) else len(past)
    rule = _RULE.match(data, length)
    is_ruled = rule and (b"--" in rule.group()) and len(cells) > 1
    rest = data[rule.end() if rule and is_ruled else length :]
    return CsvLayout(_names(cells, next_row, file), dialect, spare), rest


def _plausibility(header: list[str], next_row: list[str]) -> tuple[bool, int]:
    """Judge a delimiter: a name may hold commas, but then the next row seldom has as many."""
    fits = len(next_row) >= len(header) > 1 and not any(next_row[len(header) :])
    return fits, len(header)


def _first_records(data: bytes, dialect: Dialect) -> tuple[list[str], list[str], int]:
    """The first record's cells, those of the next that is not empty, and the first's bytes."""
    ends = [0]

    def lines() -> Iterator[str]:
        for line in _LINE.finditer(data):
            ends.append(line.end())
            yield line.group().decode(errors="surrogateescape")

    reader = csv.reader(
        lines(),
        delimiter=str(dialect.delimiter),
        quotechar=dialect.quote,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape,
        skipinitialspace=dialect.delimiter != " ",
    )
    first, following, length = [""], [], 0
    # With the wrong delimiter, a long line is one cell over the module's limit.
    with contextlib.suppress(csv.Error):
        first, length = next(reader), ends[-1]
        filled = (row for row in itertools.islice(reader, 100) if "".join(row).strip())
        following = next(filled, [])
    return first, following, length


def _names(cells: list[str], next_row: list[str], file: str) -> tuple[str, ...]:
    "".join(cells).encode()  # raises on bytes that did not decode
    names = [cell.strip() for cell in cells]
    unnamed = [place for place, name in enumerate(names) if not name]
    if len(unnamed) > 1:
        if any(cell.strip() for place, cell in enumerate(next_row) if place in unnamed[1:]):
            raise DataError(
                f"{file}: {len(unnamed)} columns have no name. {TITLE_HINT} If there is no header,"
                " pass --no-header."
            )
        names = [name or f"V{place + 1}" for place, name in enumerate(names)]
    return tuple(names)
