"""Where a CSV text may be cut: at a line end outside quotes.

The rule is pyarrow's: a quote opens a cell only at the cell's start, and elsewhere is a character.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Ints
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.numbers import NUMBER

_BLANK = b",;| \t\r\n\x1a"  # all that an empty row holds


@dataclass(frozen=True)
class Cut:
    end: int  # data[:end] holds whole records
    unclosed: int | None = None  # where a quoted cell starts that does not end as one should


def find_cut(data: bytes, dialect: Dialect, is_last: bool) -> Cut:
    """The longest run of whole records in `data`, which starts at a record."""
    data = _masked(data, dialect)
    end = len(data) if is_last else _line_end(data, len(data))
    if not dialect.quote or dialect.quote.encode() not in data:
        return Cut(end)
    opens, closes = _quoted_spans(data, dialect)
    # A cell that goes on after its quote would lose both marks. If it spans lines, a lost closing
    # quote has paired up with the opening quote of a later row, and swallows the rows between.
    for span in _going_on(data, closes, dialect).tolist():
        start = int(opens[span])
        if not dialect.trusts_quotes or _line_end(data, int(closes[span]), start):
            return Cut(_outside(data, _line_end(data, start), opens, closes), start)
    if is_last and len(closes) and closes[-1] == len(data):
        return Cut(_outside(data, _line_end(data, opens[-1]), opens, closes), int(opens[-1]))
    return Cut(end if is_last else _outside(data, end, opens, closes))


def _escapes(dialect: Dialect) -> dict[bytes, bytes]:
    """Return, for patterns, the escape mark and the other characters before which it is one."""
    special = f"{dialect.quote or ''}{dialect.delimiter}\r\n"
    mark = str(dialect.escape)
    return {b"mark": re.escape(mark.encode()), b"special": re.escape(special.encode())}


def _masked(data: bytes, dialect: Dialect) -> bytes:
    """Put plain characters in the place of escaped ones, and keep the length."""
    if not dialect.escape:
        return data
    return re.sub(b"%(mark)s[%(mark)s%(special)s]" % _escapes(dialect), b"__", data)


def with_plain_marks_escaped(data: bytes, dialect: Dialect) -> bytes:
    """pyarrow drops every escape mark, also that of C:\\temp and \\N."""
    if not dialect.escape:
        return data
    return re.sub(b"(%(mark)s)(?:%(mark)s|(?![%(special)s]))" % _escapes(dialect), rb"\1\1", data)


def _going_on(data: bytes, closes: Ints, dialect: Dialect) -> Ints:
    """The spans after whose closing quote comes more than spaces."""
    text = np.frombuffer(data, np.uint8)
    ends = list(f"{dialect.delimiter}\r\n\x1a".encode())
    spans, after, found = np.arange(len(closes)), closes + 1, []
    while len(spans):
        spans, after = spans[after < len(data)], after[after < len(data)]
        is_open = ~np.isin(text[after], ends)
        is_space = is_open & (text[after] == ord(" "))
        found.append(spans[is_open & ~is_space])
        spans, after = spans[is_space], after[is_space] + 1
    return np.sort(np.concatenate(found)) if found else spans


def find_swallowed_rows(data: bytes, dialect: Dialect, width: int) -> Cut | None:
    """The first quoted cell whose lines would each be a whole row, were its quotes characters."""
    data, delimiter = _masked(data, dialect), str(dialect.delimiter).encode()
    opens, closes = _quoted_spans(data, dialect)
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    first, last = np.searchsorted(breaks, opens), np.searchsorted(breaks, closes)
    edges = np.r_[0, breaks + 1, len(data)].tolist()
    for span in np.flatnonzero(last > first).tolist():
        start = edges[first[span]]
        if data.count(delimiter, start, edges[first[span] + 1]) != width - 1:
            continue
        lines = data[start : edges[last[span] + 1]].decode(errors="replace").split("\n")
        rows = [line.strip("\r").split(dialect.delimiter) for line in lines if line.strip()]
        if any(len(row) != width for row in rows):
            continue
        # Prose has commas by chance, but seldom tabs, or a number in the same place.
        columns = zip(*rows, strict=True)
        if delimiter == b"\t" or any(
            all(re.match(NUMBER, c) for c in column) for column in columns
        ):
            return Cut(_outside(data, start, opens, closes), int(opens[span]))
    return None


def before_last_lines(data: bytes, count: int) -> int:
    """Find where the last `count` lines that are not empty start."""
    end = len(data)
    for _ in range(count):
        while end and data[end - 1] in _BLANK:
            end -= 1
        end = _line_end(data, end)
    return end


def _line_end(data: bytes, before: int, start: int = 0) -> int:
    """The place after the last line break in data[start:before], or 0."""
    last = data.rfind(b"\n", start, before)
    # A final \r may be half of \r\n.
    return 1 + max(last, data.rfind(b"\r", max(last, start), min(before, len(data) - 1)))


def _outside(data: bytes, end: int, opens: Ints, closes: Ints) -> int:
    """Step back from a line end until it lies outside every quoted span."""
    while (span := np.searchsorted(opens, end) - 1) >= 0 and closes[span] >= end:
        end = _line_end(data, opens[span])
    return end


def _quoted_spans(data: bytes, dialect: Dialect) -> tuple[Ints, Ints]:
    """The places of opening and closing quotes; one never closed ends at len(data)."""
    mark, delimiter = str(dialect.quote).encode(), str(dialect.delimiter).encode()
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == ord(mark))
    opens, closes = quotes[0::2], np.append(quotes, len(data))[1::2]
    # If every other quote starts a cell or doubles the one before, counting them is enough.
    before = np.where(opens > 0, text[opens - 1], ord("\n"))
    if len(quotes) and np.isin(before, list(delimiter + b"\r\n" + mark)).all():
        starts = before != ord(mark)
        return opens[starts], closes[np.append(starts[1:], True)]
    cell = rb"Q(?<![^%s\r\n]Q)(?:[^Q]++|QQ)*+(Q|\Z)".replace(b"Q", b"\\x%02x" % ord(mark))
    matches = re.finditer(cell % re.escape(delimiter), data)
    spans = [(match.start(), match.start(1)) for match in matches]
    opens, closes = np.array(spans, np.int64).reshape(-1, 2).T
    return opens, closes
