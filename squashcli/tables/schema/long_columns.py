"""Compiled ways to read a long column, several times as fast as pyarrow's, and the same."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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


def by_first_row(codes: Ints, levels: int) -> Ints:
    """Return the 32-bit codes that occur, in the order of their first rows."""
    if (top := int(codes.view(np.uint32).max(initial=0))) >= levels:
        raise pa.ArrowInvalid("a code lies outside its dictionary")
    if len(codes) < FEWEST_CELLS:
        return pc.unique(codes).to_numpy()
    seen, used = np.zeros(top + 1, np.uint8), np.empty(top + 1, np.int64)
    return used[: call("text_loops.first_seen", len(codes), codes, top + 1, seen, used)]
