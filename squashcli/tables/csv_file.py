"""A CSV file as pieces of whole records, which any thread can parse. Cells stay text here."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from squashcli import limits
from squashcli.errors import DataError, RowError, quote
from squashcli.tables.csv_records import find_cut
from squashcli.tables.dialect import Dialect
from squashcli.tables.sources import WRONG_ENCODING, Source, reading

PIECE_BYTES = 8 << 20
_BLOCK_BYTES = 1 << 20  # parsed text of this size stays in cache
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n|\Z)")
_EMPTY_ROWS = re.compile(rb"(?:[,;| \t]*+[\r\n]++)*+")
_EXCEL_DELIMITER = re.compile(rb'"?sep=([,;\t|])"?(?:\r\n?|\n)')
_TOTAL = re.compile(rb'(?i)[,;|\t "]*((?:grand |sub)?totals?|sum|average):? *"?[,;|\t]')
_TITLE_HINT = "If there is a title above the header, pass --skip-rows LINES."


@dataclass(frozen=True)
class CsvPiece:
    source: Source
    index: int
    size: int  # bytes of the file that it stands for
    data: bytes
    names: tuple[str, ...]
    delimiter: str
    fault: str | None = None  # what is wrong with the record after these

    @property
    def decoded_size(self) -> int:
        return 3 * len(self.data)  # the text, its cells, and where each of them starts

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        """All the columns are parsed, as only they show which rows are empty."""
        with reading(self.source.name):
            if not self.data.isascii():
                self._check_encoding()
            try:
                table, skipped = self._parse(_BLOCK_BYTES)
            except pa.ArrowInvalid:  # a record longer than a block
                table, skipped = self._parse(len(self.data) + 1)
        if len(self.names) > 1:
            filled = _without_empty_rows(table)
            table, skipped = filled, skipped + table.num_rows - filled.num_rows
        if self.fault:
            raise RowError(table.num_rows, None, self.fault)
        return table, skipped

    def ends_with_total(self, head: bytes) -> bool:
        """A spreadsheet's sum at the foot would be one more row, and a far outlier.

        A word that other rows have too, here or in the table's `head`, is a level.
        """
        last_line = b"".join(self.data[-4096:].rstrip(b",;| \t\r\n").splitlines()[-1:])
        if not (total := _TOTAL.match(last_line)):
            return False
        others = self.data if head == self.data else head + self.data
        as_cell = rb'(?<![^\r\n,;|\t" ])%s *(?![^\r\n,;|\t":])' % total[1]
        return total[1].lower() == b"subtotal" or len(re.findall(as_cell, others)) == 1

    def _check_encoding(self) -> None:
        try:
            self.data.decode()
        except UnicodeDecodeError as error:
            end = find_cut(self.data[: error.start], self.delimiter, is_last=False).end
            before = dataclasses.replace(self, data=self.data[:end], fault=None)
            raise RowError(before.read()[0].num_rows, None, f"it {WRONG_ENCODING}") from None

    def _parse(self, block_bytes: int) -> tuple[pa.Table, int]:
        schema = pa.schema([(name, pa.string()) for name in self.names])
        if not self.data or self.data.isspace():
            return schema.empty_table(), 0
        blank: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(self.delimiter + " \t\x1a"):
                ragged.append(row)
                return "error"
            blank.append(row.number)
            return "skip"

        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(self.data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=block_bytes, column_names=self.names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    newlines_in_values=b'"' in self.data,
                    # With one column, an empty line is a missing value.
                    ignore_empty_lines=len(self.names) > 1,
                    invalid_row_handler=on_ragged,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=schema,
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise self._ragged(ragged[0], len(blank)) from None
        return table, len(blank)

    def _ragged(self, row: pyarrow.csv.InvalidRow, blanks: int) -> RowError:
        problem = (
            f"{row.actual_columns} cells where the header has {row.expected_columns}:"
            f" {quote(row.text)}.\nMend the row: a cell that holds {quote(self.delimiter)} needs"
            " quotes."
        )
        if self.index == 0 and row.number <= 20:
            problem += f" {_TITLE_HINT} If the delimiter is another, pass --delimiter."
        return RowError(row.number - 1 - blanks, None, problem)


def _without_empty_rows(table: pa.Table) -> pa.Table:
    is_empty = True
    for cells in table.columns:
        is_empty = pc.and_(is_empty, pc.ascii_is_space(cells).fill_null(True))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))


def csv_pieces(source: Source, dialect: Dialect) -> Iterator[CsvPiece]:
    """The file's pieces. There is always a first, which names the columns."""
    with reading(source.name), source.open_raw() as raw:
        stream = raw
        if codec := source.compression:
            if not source.is_local:  # else each 64 KiB would be a request of its own
                stream = pa.BufferedInputStream(stream, PIECE_BYTES)
            stream = pa.CompressedInputStream(stream, codec)
        if dialect.encoding != "utf-8":
            stream = pa.transcoding_input_stream(stream, dialect.encoding, "utf-8")
        names, delimiter, data = _header(stream, source.name, dialect)
        done = index = 0
        while True:
            more = stream.read(PIECE_BYTES - len(data) % PIECE_BYTES)
            data += more
            cut, fault = find_cut(data, delimiter, is_last=not more), None
            if cut.unclosed is not None:
                text = data[cut.unclosed : cut.unclosed + 80].decode(errors="replace")
                fault = f"a quote is opened and not closed, at {quote(text, 30)}. Mend the row."
            elif len(data) - cut.end > limits.LINE_BYTES:
                fault = f"it is over the limit of {limits.LINE_BYTES >> 20} MiB. Is a quote open?"
            place = raw.tell() if source.filesystem else done + cut.end
            if cut.end or fault or not (index or more):
                yield CsvPiece(
                    source, index, place - done, data[: cut.end], names, delimiter, fault
                )
                done, index = place, index + 1
            if fault or not more:
                return
            data = data[cut.end :]


def _header(
    stream: pa.NativeFile, file: str, dialect: Dialect
) -> tuple[tuple[str, ...], str, bytes]:
    """The column names, the delimiter, and the bytes that were read past the header."""
    data = stream.read(PIECE_BYTES).removeprefix(b"\xef\xbb\xbf")
    if data.startswith((b"PAR1", b"PK\x03\x04")):
        raise DataError(
            f"{file} is not CSV. Parquet must be a file named .parquet; save a workbook as CSV."
        )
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
        return (), ",", b""
    first = next(_LINE.finditer(data)).group()
    if b"\0" in first:
        raise UnicodeError
    if len(first) >= PIECE_BYTES - start - 3:
        raise DataError(f"{file}: the first line is over the limit of {PIECE_BYTES >> 20} MiB.")
    found = {mark: _first_records(data, mark) for mark in marks}
    delimiter = max(found, key=lambda mark: _plausibility(*found[mark][:2]))
    cells, next_row, length = found[delimiter]
    if not length:
        raise DataError(f"{file}: a cell of the first row is too long. Is a quote open?")
    if len(cells) > limits.COLUMNS:
        raise DataError(f"{file} has {len(cells):,} columns; the limit is {limits.COLUMNS:,}.")
    if not dialect.has_header:
        return tuple(f"V{place + 1}" for place in range(len(cells))), delimiter, data
    return _names(cells, next_row, file), delimiter, data[length:]


def _plausibility(header: list[str], next_row: list[str]) -> tuple[bool, int]:
    """Of a delimiter: a name may hold commas, but then the next row seldom has as many."""
    return len(header) == len(next_row) > 1, len(header)


def _first_records(data: bytes, delimiter: str) -> tuple[list[str], list[str], int]:
    """The first record's cells, those of the next that is not empty, and the first's bytes."""
    ends = [0]

    def lines() -> Iterator[str]:
        for line in _LINE.finditer(data):
            ends.append(line.end())
            yield line.group().decode(errors="surrogateescape")

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=delimiter != " ")
    first, following, length = [""], [], 0
    # With the wrong delimiter, a long line is one cell over the module's limit.
    with contextlib.suppress(csv.Error):
        first, length = next(reader), ends[-1]
        following = next(filter(any, itertools.islice(reader, 100)), [])
    return first, following, length


def _names(cells: list[str], next_row: list[str], file: str) -> tuple[str, ...]:
    "".join(cells).encode()  # raises on bytes that did not decode
    names = [cell.strip() for cell in cells]
    unnamed = [place for place, name in enumerate(names) if not name]
    if len(unnamed) > 1:
        if any(cell.strip() for place, cell in enumerate(next_row) if place in unnamed[1:]):
            raise DataError(f"{file}: {len(unnamed)} columns have no name. {_TITLE_HINT}")
        names = [name or f"V{place + 1}" for place, name in enumerate(names)]
    return tuple(names)
