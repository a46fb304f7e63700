"""Loops over text and its codes. tables/schema/long_columns.py calls them."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from squashcli.numerics.kernel.compiler import Bytes, Count, Floats, Ints, Offsets, inner, loop

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_LOWER_CASE = 32
_MOST_DIGITS = 15  # such a whole number is an exact float, as are the powers of ten up to 1e22
_IS_LITTLE_ENDIAN = sys.byteorder == "little"
_WORD = np.uint64
_EACH = _WORD(0x0101010101010101)  # a one in each byte


@loop(codes="size", seen="levels", used="levels")
def first_seen(size: Count, codes: Offsets, levels: Count, seen: Bytes, used: Ints) -> int:
    """Return the count of codes that occur, and list them in the order of their first rows."""
    count = 0
    for row in range(size):
        if not seen[codes[row]]:
            seen[codes[row]], used[count], count = 1, codes[row], count + 1
            if count == levels:
                break
    return count


@inner
def _digits(text: Bytes, at: Count, stop: Count, value: Count) -> tuple[int, int]:
    """Return where the digits end, and the value with them appended."""
    while at < stop and 0 <= text[at] - _ZERO <= 9:
        at, value = at + 1, 10 * value + (text[at] - _ZERO)
    return at, value


@intrinsic
def _eight_bytes(context: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, build: Any, signature: Any, args: Any) -> Any:
        place = build.bitcast(build.gep(args[0], [args[1]]), ir.IntType(64).as_pointer())
        return build.load(place, align=1)

    return types.uint64(text, types.int64), generate


@inner
def _short_decimal(word: Count, length: Count) -> tuple[int, int]:
    """Read the last bytes of a word as digits with at most one point, all at once.

    Return them as a whole number, or -1, and how many follow the point. This has no branch, whose
    guess cells of mixed lengths would foil.
    """
    unused = _WORD(64 - 8 * length)
    digits = (word ^ _EACH * _WORD(_ZERO)) >> unused << unused
    odd = (digits | digits + _EACH * _WORD(0x76)) >> _WORD(7) & _EACH  # a one in each other byte
    is_sound = (odd & odd - _WORD(1) == 0) & (
        digits & odd * _WORD(255) == odd * _WORD(_POINT ^ _ZERO)
    )
    before, after = odd - _WORD(odd > 0), ~((odd << _WORD(8)) - _WORD(odd > 0))
    digits = (digits & before) << _WORD(8) | digits & after
    decimals = (after & _EACH) * _EACH >> _WORD(56) & _WORD(7)
    digits = (digits * _WORD(10) + (digits >> _WORD(8))) & _WORD(0x00FF00FF00FF00FF)
    digits = (digits * _WORD(100) + (digits >> _WORD(16))) & _WORD(0x0000FFFF0000FFFF)
    digits = (digits * _WORD(10_000) + (digits >> _WORD(32))) & _WORD(0xFFFFFFFF)
    return np.int64(digits) if is_sound & (length > (odd > 0)) else -1, np.int64(decimals)


@loop(offsets="size + 1", text="offsets[size]", tens="23", out="size")
def parse_decimals(size: Count, offsets: Offsets, text: Bytes, tens: Floats, out: Floats) -> int:
    """The count of empty cells, which become NaN, or -1 at a cell that is no short decimal.

    One division or product of exact floats gives the nearest float (Clinger's fast path).
    """
    empty = 0
    for row in range(size):
        start, stop = offsets[row] + 0, offsets[row + 1] + 0
        if start == stop:
            empty, out[row] = empty + 1, math.nan
            continue
        is_negative = text[start] == _MINUS
        start += is_negative
        if 0 < stop - start <= 8 <= stop and _IS_LITTLE_ENDIAN:
            value, decimals = _short_decimal(_eight_bytes(text, stop - 8), stop - start)
            if value >= 0:
                number = value / tens[decimals]
                out[row] = -number if is_negative else number
                continue
        at, value = _digits(text, start, stop, 0)
        count, power = at - start, 0
        if at < stop and text[at] == _POINT:
            end, value = _digits(text, at + 1, stop, value)
            count, power, at = count + end - at - 1, at + 1 - end, end
        if at + 1 < stop <= at + 4 and text[at] | _LOWER_CASE == _E:
            sign = text[at + 1]
            first = at + 1 + (sign in (_MINUS, _PLUS))
            end, exponent = _digits(text, first, stop, 0)
            power += -exponent if sign == _MINUS else exponent
            at = end if end > first else at
        if at < stop or not 0 < count <= _MOST_DIGITS or abs(power) > 22:
            return -1
        number = value / tens[-power] if power <= 0 else value * tens[power]
        out[row] = -number if is_negative else number
    return empty
