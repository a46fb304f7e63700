"""Loops over text and its codes. tables/compiled.py calls them."""

from __future__ import annotations

import math

from squashcli.numerics.kernel.compiler import Bytes, Count, Floats, Ints, Offsets, inner, loop

_PLUS, _MINUS, _POINT, _ZERO, _E = b"+-.0e"
_LOWER_CASE = 32
_MOST_DIGITS = 15  # such a whole number is an exact float, as are the powers of ten up to 1e22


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
    """Where the digits end, and the value with them appended."""
    while at < stop and 0 <= text[at] - _ZERO <= 9:
        at, value = at + 1, 10 * value + (text[at] - _ZERO)
    return at, value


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
