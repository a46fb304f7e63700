"""Levels and bands as people read them. Files and JSON keep the names that programs match."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Collection, Iterable

MISSING, RARE = "(missing)", "(rare)"
_EDGE = r"(-?inf|-?\d[\d.e+-]*(?: [\d:]{8})?)"
_BAND = re.compile(rf"\({_EDGE}, {_EDGE}\]")
_COLUMN = r"(`(?:[^`]|``)*`|[^\s,()]+)"
_BANDED = re.compile(rf"\b(?:cut|bands)\({_COLUMN}, [^()]*\)")
_BASIS = re.compile(rf"\bspline\({_COLUMN}, \d+\)\[\d+\]")


def level_names(levels: Iterable[str | None], added: Iterable[str] = ()) -> list[str]:
    """Distinct names for these levels, of which None is the missing one, and for `added` groups.

    A level that is spelled like one of the others' names stands in quotes.
    """
    levels, added = list(levels), list(added)
    reserved, taken = {*added, *([MISSING] if None in levels else [])}, set(levels)

    def spell(level: str) -> str:
        name = level
        while name in reserved or (name != level and name in taken):
            name = f'"{name}"'
        return name

    return [*(MISSING if level is None else spell(level) for level in levels), *added]


def is_spline_basis(coefficient: str) -> bool:
    """Such a coefficient means nothing alone."""
    return bool(_BASIS.search(coefficient))


def readable(name: str, is_brief: bool = False, dates: Collection[str] = ()) -> str:
    """`cut(age, 30, 65)[(30, 65]]` becomes `age[over 30 to 65]`, or in brief `up to 65`.

    The edges of a column among `dates` are days since 1970.
    """
    columns = iter(column.strip("`") for column in _BANDED.findall(name))

    def band(match: re.Match[str]) -> str:
        spell = _date if next(columns, None) in dates else _rounded
        low, high = spell(match[1]), spell(match[2])
        if high == "inf":
            return "any" if low == "-inf" else f"over {low}"
        return f"up to {high}" if low == "-inf" or is_brief else f"over {low} to {high}"

    if _BAND.fullmatch(name):
        return _BAND.sub(band, name)
    if _BANDED.search(name) and name.endswith("]"):
        return _BAND.sub(band, _BANDED.sub(r"\1", name))
    return name


def _rounded(edge: str) -> str:
    """Drop the last digits of 0.07139999999999999."""
    return f"{float(edge):.12g}" if re.fullmatch(r"-?\d+\.\d+", edge) else edge


def _date(edge: str) -> str:
    with contextlib.suppress(OverflowError):  # as infinity does
        return str(datetime.date(1970, 1, 1) + datetime.timedelta(float(edge)))
    return edge
