"""The terms of --match and --formula: `age^2`, `age:income`, `cut(age, 30, 65)`.

They are parsed, never evaluated. A name with odd characters goes in backticks, and a backtick
within it is doubled.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from squashcli import limits
from squashcli.errors import UsageError, quote

_BARE = r"[^\s:^(),+*~`]+"
_NAME = rf"\s*(`(?:[^`]|``)*`|{_BARE})\s*"
_CUT = re.compile(rf"\s*cut\s*\({_NAME},([^()]*)\)\s*")
_POWER = re.compile(rf"{_NAME}(?:\^\s*([1-9])\s*)?")
_HELP = "Terms look like age^2, age:income or cut(age, 30, 65); put odd names in backticks."


@dataclass(frozen=True)
class Factor:
    column: str
    power: int = 1
    cuts: tuple[float, ...] = ()

    def __str__(self) -> str:
        name = self.column
        if name == "." or not re.fullmatch(_BARE, name):
            name = "`" + name.replace("`", "``") + "`"
        if self.cuts:
            return f"cut({name}, {', '.join(repr(cut).removesuffix('.0') for cut in self.cuts)})"
        return name if self.power == 1 else f"{name}^{self.power}"


@dataclass(frozen=True)
class Term:
    factors: tuple[Factor, ...]

    def __str__(self) -> str:
        return ":".join(map(str, self.factors))

    @functools.cached_property
    def column(self) -> str | None:
        """The column, if the term is one and no more."""
        first = self.factors[0]
        return first.column if self.factors == (Factor(first.column),) else None

    def parts(self, labels: Collection[str]) -> tuple[Term | None, Term | None]:
        """The product of its numbers, and the crossing of its labels and bands."""
        if self.column is not None:  # the usual case, met for every column of every piece
            return (None, self) if self.column in labels else (self, None)
        crossed = tuple(f for f in self.factors if f.cuts or f.column in labels)
        numbers = tuple(f for f in self.factors if f not in crossed)
        return Term(numbers) if numbers else None, Term(crossed) if crossed else None

    @property
    def key(self) -> str:
        """Its name among a frame's columns."""
        return f"={self}" if self.column is None else self.column


def column_term(name: str) -> Term:
    return Term((Factor(name),))


def split_outside(text: str, mark: str) -> list[str]:
    """Split at a mark that is in neither backticks nor parentheses."""
    parts, start, depth, quoted = [], 0, 0, False
    for place, character in enumerate(text):
        quoted ^= character == "`"
        if not quoted:
            depth += (character == "(") - (character == ")")
            if character == mark and depth == 0:
                parts.append(text[start:place])
                start = place + 1
    return [*parts, text[start:]]


def parse_term(text: str, columns: Collection[str] = ()) -> Term:
    if text.strip() in columns:
        return column_term(text.strip())
    if len(text) > limits.TERM_LENGTH:
        raise UsageError(f"a term is over the limit of {limits.TERM_LENGTH:,} characters.")
    return Term(tuple(_factor(part, text) for part in split_outside(text, ":")))


def _factor(text: str, term: str) -> Factor:
    if match := _CUT.fullmatch(text):
        try:
            cuts = tuple(float(cut) for cut in match[2].split(","))
        except ValueError:
            cuts = (math.nan,)
        if not all(map(math.isfinite, cuts)) or any(a >= b for a, b in itertools.pairwise(cuts)):
            raise UsageError(f"the cuts in {quote(term)} must be rising numbers.")
        return Factor(_unquoted(match[1]), cuts=cuts)
    if match := _POWER.fullmatch(text):
        return Factor(_unquoted(match[1]), int(match[2] or 1))
    raise UsageError(f"cannot read the term {quote(term)}. {_HELP}")


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def parse_terms(items: Iterable[str], columns: Collection[str]) -> list[Term]:
    texts = [t for item in items for t in ([item] if item in columns else split_outside(item, ","))]
    return list(dict.fromkeys(parse_term(text, columns) for text in texts))
