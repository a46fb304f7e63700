"""A CSV file as pieces of whole records, which any thread can parse. Cells stay text here."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from squashcli import limits
from squashcli.errors import RowError, quote
from squashcli.tables.formats.csv.header import TITLE_HINT, CsvLayout, read_header
from squashcli.tables.formats.csv.records import (
    before_last_lines,
    find_cut,
    find_swallowed_rows,
    with_plain_marks_escaped,
)
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.source import WRONG_ENCODING, Source, reading

PIECE_BYTES = 8 << 20
_BLOCK_BYTES = 1 << 20  # parsed text of this size stays in cache
_GLANCE_BYTES = 1 << 17
_FOOTER_LINES = 20  # a fault this near the end may be a footer
_TOTAL = re.compile(rb'(?i)[,;|\t "]*((?:grand |sub)?totals?|sum|average):? *"?[,;|\t]')
_QUOTE_HINT = "If quotes are plain characters in this file, pass --quote none."


@dataclass(frozen=True)
class CsvPiece:
    source: Source
    index: int
    size: int  # bytes of the file that it stands for
    data: bytes
    layout: CsvLayout
    fault: str | None = None  # what is wrong with the record after these

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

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
        if self.layout.dialect.quote and self.layout.dialect.quote.encode() in self.data:
            self._check_quotes(table.num_rows + skipped)
        if self.layout.width > 1:
            filled = _without_empty_rows(table)
            table, skipped = filled, skipped + table.num_rows - filled.num_rows
        if self.layout.spare:
            table = self._without_spare_cells(table)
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

    def ends_with_remark(self) -> bool:
        """A footer that a spreadsheet has padded with empty cells would be one more row."""
        last = self.data[before_last_lines(self.data, 1) :].splitlines()[:1]
        padding = str(self.layout.dialect.delimiter).encode() * (self.layout.width - 1)
        is_lone = bool(last) and len(padding) > 1 and last[0].endswith(padding)
        return is_lone and b" " in last[0] and self.data.count(padding, 0, 1 << 16) < _FOOTER_LINES

    def _check_encoding(self) -> None:
        try:
            self.data.decode()
        except UnicodeDecodeError as error:
            end = find_cut(self.data[: error.start], self.layout.dialect, is_last=False).end
            raise RowError(self._rows_before(end), None, f"it {WRONG_ENCODING}") from None

    def _rows_before(self, end: int) -> int:
        return dataclasses.replace(self, data=self.data[:end], fault=None).read()[0].num_rows

    def _check_quotes(self, records: int) -> None:
        dialect = self.layout.dialect
        lines = np.count_nonzero(np.frombuffer(self.data, np.uint8)[:-1] == ord("\n")) + 1
        if dialect.trusts_quotes or lines <= records:
            return
        if (cut := find_swallowed_rows(self.data, dialect, self.layout.width)) is not None:
            text = self.data[cut.unclosed :][:200].decode(errors="replace")
            raise RowError(
                self._rows_before(cut.end),
                None,
                f"two quotes make one cell of what look like whole rows, from {quote(text, 30)}.\n"
                f"{_QUOTE_HINT} If it is one cell, pass --quote '\"'.",
            )

    def _without_spare_cells(self, table: pa.Table) -> pa.Table:
        for cells in table.columns[len(self.names) :]:
            if (row := pc.index(pc.ascii_is_space(cells), False).as_py()) >= 0:
                problem = f"{quote(cells[row])} stands past the header's last column."
                raise RowError(row, None, f"{problem} Mend the row, or name the column.")
        return table.select(range(len(self.names)))

    def _parse(self, block_bytes: int) -> tuple[pa.Table, int]:
        dialect = self.layout.dialect
        names = [*self.names, *(f"\n{place}" for place in range(self.layout.spare))]
        schema = pa.schema([(name, pa.string()) for name in names])
        if not self.data or self.data.isspace():
            return schema.empty_table(), 0
        blank: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f"{dialect.delimiter} \t\x1a"):
                ragged.append(row)
                return "error"
            blank.append(row.number)
            return "skip"

        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(with_plain_marks_escaped(self.data, dialect)),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=block_bytes, column_names=names
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quote or False,
                    escape_char=dialect.escape or False,
                    newlines_in_values=any(
                        mark and mark.encode() in self.data
                        for mark in (dialect.quote, dialect.escape)
                    ),
                    # With one column, an empty line is a missing value.
                    ignore_empty_lines=len(names) > 1,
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
        dialect, text = self.layout.dialect, row.text
        others = "the first row" if self.layout.spare else "the header"
        hints = [f"Mend the row: a cell that holds {quote(dialect.delimiter)} needs quotes."]
        hints.append(_escape_hint(text, dialect) or "")
        if not dialect.trusts_quotes and re.search(
            f"(^|{re.escape(str(dialect.delimiter))})'", text
        ):
            hints.append('If cells stand in single quotes, pass --quote "\'".')
        elif not dialect.trusts_quotes and '"' in text:
            hints.append(_QUOTE_HINT)
        for lines in range(1, _FOOTER_LINES):
            if self.data.startswith(text.encode(), before_last_lines(self.data, lines)):
                lines += dialect.skip_footer
                hints.append(f"If a footer starts here, pass --skip-footer {lines}.")
                break
        if self.index == 0 and row.number <= 20:
            hints.append(f"{TITLE_HINT} If the delimiter is another, pass --delimiter.")
        problem = f"{row.actual_columns} cells where {others} has {row.expected_columns}:"
        problem += f" {quote(text)}.\n" + " ".join(filter(None, hints))
        return RowError(row.number - 1 - blanks, None, problem)


def _without_empty_rows(table: pa.Table) -> pa.Table:
    is_empty = True
    for cells in table.columns:
        is_empty = pc.and_(is_empty, pc.ascii_is_space(cells).fill_null(True))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))


@contextlib.contextmanager
def _text(
    source: Source, dialect: Dialect, chunk: int
) -> Iterator[tuple[pa.NativeFile, pa.NativeFile]]:
    """The file as it is stored, and as UTF-8."""
    with reading(source.name), source.open_raw() as raw:
        stream = raw
        if codec := source.compression:
            if not source.is_local:  # else each 64 KiB would be a request of its own
                stream = pa.BufferedInputStream(stream, chunk)
            stream = pa.CompressedInputStream(stream, codec)
        if dialect.encoding != "utf-8":
            stream = pa.transcoding_input_stream(stream, dialect.encoding, "utf-8")
        yield raw, stream


def csv_names(source: Source, dialect: Dialect) -> tuple[str, ...]:
    """Read the names from as little of the file as holds its first rows."""
    with _text(source, dialect, _GLANCE_BYTES) as (_, stream):
        data = stream.read(_GLANCE_BYTES)
        if data.count(b"\n") < dialect.skip_rows + 100:
            data += stream.read(max(PIECE_BYTES - len(data), 0))
        return read_header(data, max(PIECE_BYTES, _GLANCE_BYTES), source.name, dialect)[0].names


def csv_pieces(source: Source, dialect: Dialect) -> Iterator[CsvPiece]:
    """The file's pieces. There is always a first, which names the columns."""
    with _text(source, dialect, PIECE_BYTES) as (raw, stream):
        layout, data = read_header(stream.read(PIECE_BYTES), PIECE_BYTES, source.name, dialect)
        done = index = 0
        while True:
            more = stream.read(PIECE_BYTES - len(data) % PIECE_BYTES)
            data += more
            rows = data[: before_last_lines(data, dialect.skip_footer)]
            cut, fault = find_cut(rows, layout.dialect, is_last=not more), None
            if cut.unclosed is not None:
                fault = _quote_fault("is opened and not closed", data, cut.unclosed, dialect)
            elif len(rows) - cut.end > limits.LINE_BYTES:
                fault = f"it is over the limit of {limits.LINE_BYTES >> 20} MiB. Is a quote open?"
                fault += f" {_QUOTE_HINT}"
            place = raw.tell() if source.can_reread else done + cut.end
            if cut.end or fault or not (index or more):
                yield CsvPiece(source, index, place - done, data[: cut.end], layout, fault)
                done, index = place, index + 1
            if fault or not more:
                return
            data = data[cut.end :]


def _quote_fault(what: str, data: bytes, start: int, dialect: Dialect) -> str:
    text = data[start : start + 1000].decode(errors="replace")
    hint = _escape_hint(text, dialect) or f"{_QUOTE_HINT} If not, mend the row."
    return f"a quote {what}, at {quote(text, 30)}.\n{hint}"


def _escape_hint(text: str, dialect: Dialect) -> str | None:
    is_escaped = any(
        f"\\{mark}" in text for mark in (dialect.quote or "\n", dialect.delimiter or ",")
    )
    if dialect.escape or not (is_escaped or text.endswith("\\")):
        return None
    return "If the backslash makes the mark after it a character, pass --escape '\\'."
