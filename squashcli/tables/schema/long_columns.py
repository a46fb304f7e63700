"""Compiled ways to read a long column, several times as fast as pyarrow's, and the same."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from squashcli.numerics.arrays import Ints
from squashcli.numerics.kernel.machine_code import call

FEWEST_CELLS = 12_000  # more than a table's head, so that small jobs do not load the kernel
_TENS = np.array([float(10**power) for power in range(23)])


def short_decimals(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """None unless each cell is null, or has at most 15 digits and a small exponent."""
    if len(cells) < FEWEST_CELLS or cells.type != pa.string():
        return None
    text = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    _, offsets, data = text.buffers()
    if text.offset or data is None:
        return None
    values = np.empty(len(text))
    ends, characters = np.frombuffer(offsets, np.int32), np.frombuffer(data, np.uint8)
    if (
        call("text_loops.parse_decimals", len(text), ends, characters, _TENS, values)
        != text.null_count
    ):
        return None
    numbers = pa.array(values, from_pandas=bool(text.null_count))
    is_alike = not text.null_count or numbers.is_null().equals(text.is_null())
    return pa.chunked_array([numbers]) if is_alike else None


def by_first_row(column: pa.DictionaryArray) -> tuple[pa.Array, Ints]:
    """The values that occur, in the order of their first rows, and each row's place among them.

    There must be no null.
    """
    codes, size = column.indices.cast(pa.int32()).to_numpy(), len(column.dictionary)
    used, places = np.empty(size, np.int64), np.empty(len(codes), np.int64)
    count = call(
        "text_loops.number_by_first_row", len(codes), codes, size, np.full(size, -1), used, places
    )
    if count < 0:
        raise pa.ArrowInvalid("a code lies outside its dictionary")
    return column.dictionary.take(used[:count]), places
