"""Compiled ways to read a long column, several times as fast as pyarrow's, and the same."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.numerics.arrays import Ints
from squashcli.numerics.kernel.labels import FEWEST_CELLS
from squashcli.numerics.kernel.machine_code import call
from squashcli.tables.storage.arrow_types import nearest_floats

_TENS = np.array([float(10**power) for power in range(23)])
# For each binary exponent of a float32, the power of ten that leaves it 5 or 6 digits before the
# point: as a divisor, or as a factor.
_POWERS = np.floor((np.arange(256) - 126) * np.log10(2)).astype(int) - 5
_DIVISORS, _FACTORS = _TENS[np.clip(_POWERS, 0, 22)], _TENS[np.clip(-_POWERS, 0, 22)]


def short_decimals(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return None unless each cell is null, or has at most 15 digits and a small exponent."""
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


def widened(singles: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each float32 as the shortest decimal that gives it: a stored 0.1 is 0.1."""
    if len(singles) < FEWEST_CELLS:
        return nearest_floats(singles)
    narrow = np.ascontiguousarray(singles.to_numpy())
    wide = np.empty(len(narrow))
    call("float_loops.shortest_decimals", len(narrow), narrow, _DIVISORS, _FACTORS, wide)
    if len(extreme := np.flatnonzero(np.isinf(wide))):
        wide[extreme] = nearest_floats(pa.array(narrow[extreme])).to_numpy()
    return pa.chunked_array([wide])


def coded_integers(cells: pa.Array) -> pa.DictionaryArray | None:
    """Flags, and whole numbers in a narrow range, are their own codes and need no hashing."""
    if len(cells) < FEWEST_CELLS or cells.null_count:
        return None
    if cells.type == pa.bool_():
        flags = np.frombuffer(cells.buffers()[1], np.uint8)
        codes = np.unpackbits(flags, bitorder="little")[cells.offset :][: len(cells)]
        return pa.DictionaryArray.from_arrays(codes.astype(np.int32), [False, True], safe=False)
    if not pa.types.is_integer(cells.type):
        return None
    values = cells.to_numpy()
    low, high = int(values.min()), int(values.max())
    if high - low > len(values) or max(-low, high) >= 1 << 30:
        return None
    codes = np.subtract(values, low, dtype=np.int32, casting="unsafe")
    return pa.DictionaryArray.from_arrays(codes, np.arange(low, high + 1), safe=False)


def by_first_row(codes: Ints, levels: int) -> Ints:
    """Return the 32-bit codes that occur, in the order of their first rows."""
    if (top := int(codes.view(np.uint32).max(initial=0))) >= levels:
        raise pa.ArrowInvalid("a code lies outside its dictionary")
    if len(codes) < FEWEST_CELLS:
        return pc.unique(codes).to_numpy()
    seen, used = np.zeros(top + 1, np.uint8), np.empty(top + 1, np.int64)
    return used[: call("text_loops.first_seen", len(codes), codes, top + 1, seen, used)]
