"""Bands as people read them. Files and JSON keep the names that programs match."""

from __future__ import annotations

import re

_EDGE = r"(-?inf|-?\d[\d.e+-]*(?: [\d:]{8})?)"
_BAND = re.compile(rf"\({_EDGE}, {_EDGE}\]")
_BANDED = re.compile(r"\b(?:cut|bands)\((`(?:[^`]|``)*`|[^\s,()]+), [^()]*\)")


def readable(name: str, is_brief: bool = False) -> str:
    """`cut(age, 30, 65)[(30, 65]]` becomes `age[over 30 to 65]`; in brief a band is `to 65`."""

    def band(match: re.Match[str]) -> str:
        low, high = _rounded(match[1]), _rounded(match[2])
        if high == "inf":
            return "any" if low == "-inf" else f"over {low}"
        return f"up to {high}" if low == "-inf" or is_brief else f"over {low} to {high}"

    if _BAND.fullmatch(name):
        return _BAND.sub(band, name)
    if _BANDED.search(name) and name.endswith("]"):
        return _BAND.sub(band, _BANDED.sub(r"\1", name))
    return name


def _rounded(edge: str) -> str:
    """Without the last digits of 0.07139999999999999."""
    return f"{float(edge):.12g}" if re.fullmatch(r"-?\d+\.\d+", edge) else edge
