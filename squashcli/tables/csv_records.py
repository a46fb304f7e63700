"""Where a CSV text may be cut: at a line end outside quotes.

The rule is pyarrow's: a quote opens a cell only at the cell's start, and elsewhere is a character.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Ints

_QUOTE = ord('"')


@dataclass(frozen=True)
class Cut:
    end: int  # data[:end] holds whole records
    unclosed: int | None = None  # where a quoted cell starts that does not end as one should


def find_cut(data: bytes, delimiter: str, is_last: bool) -> Cut:
    """The longest run of whole records in `data`, which starts at a record."""
    end = len(data) if is_last else _line_end(data, len(data))
    if b'"' not in data:
        return Cut(end)
    opens, closes = _quoted_spans(data, delimiter)
    # A lost closing quote pairs up with the opening quote of a later row, and swallows the rows
    # between. It shows as a cell that spans lines and goes on after its quote.
    text = np.frombuffer(data, np.uint8)
    inner = np.flatnonzero(closes + 1 < len(data))
    odd = inner[~np.isin(text[closes[inner] + 1], list(f'{delimiter}\r\n" '.encode()))]
    for start, stop in zip(opens[odd].tolist(), closes[odd].tolist(), strict=True):
        if _line_end(data, stop, start):
            return Cut(_outside(data, _line_end(data, start), opens, closes), start)
    if is_last and len(closes) and closes[-1] == len(data):
        return Cut(_outside(data, _line_end(data, opens[-1]), opens, closes), int(opens[-1]))
    return Cut(end if is_last else _outside(data, end, opens, closes))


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


def _quoted_spans(data: bytes, delimiter: str) -> tuple[Ints, Ints]:
    """The places of opening and closing quotes; one never closed ends at len(data)."""
    text = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(text == _QUOTE)
    opens, closes = quotes[0::2], np.append(quotes, len(data))[1::2]
    # If every other quote starts a cell or doubles the one before, counting them is enough.
    before = np.where(opens > 0, text[opens - 1], ord("\n"))
    if np.isin(before, list(f'{delimiter}\r\n"'.encode())).all():
        starts = before != _QUOTE
        return opens[starts], closes[np.append(starts[1:], True)]
    cell = rb'"(?<![^%s\r\n]")(?:[^"]++|"")*+' % re.escape(delimiter.encode()) + rb'("|\Z)'
    spans = [(match.start(), match.start(1)) for match in re.finditer(cell, data)]
    opens, closes = np.array(spans, np.int64).reshape(-1, 2).T
    return opens, closes
