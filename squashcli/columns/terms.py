"""The terms of --match and --formula: `age^2`, `age:income`, `log(age)`, `spline(age, 4)`.

They are parsed, never evaluated. A name with odd characters goes in backticks, and a backtick
within it is doubled.
"""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from squashcli import limits
from squashcli.errors import UsageError, quote

Knots = Mapping[str, tuple[float, ...]]  # by the name of a spline or bands factor

BARE_NAME = r"[^\s:^(),+*~`]+"
NAME = rf"`(?:[^`]|``)*`|{BARE_NAME}"
_FACTOR = re.compile(
    rf"\s*(?:(?P<function>[a-z]+)\s*\(\s*(?P<argument>{NAME})\s*(?:,(?P<numbers>[^()]*))?\)"
    rf"|(?P<name>{NAME}))\s*(?:\^\s*(?P<power>[1-9])\s*)?"
)
_COUNTS = {"spline": range(1, 51), "bands": range(2, 101)}
_HELP = (
    "Terms look like age^2, age:income, log(income), sqrt(income), spline(age, 4), bands(age, 10)"
    " or cut(age, 30, 65). Put odd names in backticks, and make other columns with --derive."
)


@dataclass(frozen=True)
class Factor:
    column: str
    power: int = 1
    cuts: tuple[float, ...] = ()  # of cut, and of bands once they are fixed
    function: str = ""  # log, sqrt, spline or bands
    count: int = 0  # a spline's degrees of freedom, or the bands asked for
    knots: tuple[float, ...] = ()  # a spline's, once they are fixed
    basis: int = 0  # and which of its functions this is, from 1

    def __str__(self) -> str:
        name = self.column
        if name == "." or not re.fullmatch(BARE_NAME, name):
            name = "`" + name.replace("`", "``") + "`"
        if self.count:
            whole = f"{self.function}({name}, {self.count})"
            return f"{whole}[{self.basis}]" if self.basis else whole
        if self.cuts:
            return f"cut({name}, {', '.join(repr(cut).removesuffix('.0') for cut in self.cuts)})"
        name = f"{self.function}({name})" if self.function else name
        return name if self.power == 1 else f"{name}^{self.power}"

    @property
    def is_plain(self) -> bool:
        return not (self.function or self.cuts or self.power > 1)

    @property
    def as_written(self) -> Factor:
        return Factor(self.column, function=self.function, count=self.count) if self.count else self

    def fixed(self, knots: Knots) -> list[Factor]:
        """A spline gives a factor for each basis function. Without knots, the column stands in."""
        if not self.count:
            return [self]
        if (places := knots.get(str(self))) is None:
            return [Factor(self.column)]
        if self.function == "bands":
            return [replace(self, cuts=places)] if places else []
        return [replace(self, knots=places, basis=basis) for basis in range(1, len(places))]


@dataclass(frozen=True)
class Term:
    factors: tuple[Factor, ...]

    def __str__(self) -> str:
        return ":".join(map(str, self.factors))

    @functools.cached_property
    def column(self) -> str | None:
        """The column, if the term is one and no more."""
        first = self.factors[0]
        return first.column if len(self.factors) == 1 and first.is_plain else None

    @property
    def name(self) -> str:
        return str(self) if self.column is None else self.column

    @property
    def as_written(self) -> Term:
        return Term(tuple(factor.as_written for factor in self.factors))

    def fixed(self, knots: Knots) -> list[Term]:
        return list(map(Term, itertools.product(*(f.fixed(knots) for f in self.factors))))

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
    if match := _FACTOR.fullmatch(text):
        function, numbers, power = match["function"], match["numbers"], int(match["power"] or 1)
        column = _unquoted(match["name"] or match["argument"])
        if function in (None, "log", "sqrt") and numbers is None:
            return Factor(column, power, function=function or "")
        if function == "cut" and numbers is not None and power == 1:
            return Factor(column, cuts=_cuts(numbers, term))
        if function in _COUNTS and power == 1:
            return Factor(column, function=function, count=_count(function, numbers or "", term))
    raise UsageError(f"cannot read the term {quote(term)}. {_HELP}")


def _cuts(text: str, term: str) -> tuple[float, ...]:
    try:
        cuts = tuple(float(cut) for cut in text.split(","))
    except ValueError:
        cuts = (math.nan,)
    if not all(map(math.isfinite, cuts)) or any(a >= b for a, b in itertools.pairwise(cuts)):
        raise UsageError(f"the cuts in {quote(term)} must be rising numbers.")
    return cuts


def _count(function: str, text: str, term: str) -> int:
    allowed = _COUNTS[function]
    if not (text.strip().isdecimal() and int(text) in allowed):
        raise UsageError(
            f"{quote(term)} needs a whole number from {allowed[0]} to {allowed[-1]} after the"
            f" column, as in {function}(age, 5)."
        )
    return int(text)


def _unquoted(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def parse_terms(items: Iterable[str], columns: Collection[str]) -> list[Term]:
    texts = [t for item in items for t in ([item] if item in columns else split_outside(item, ","))]
    return list(dict.fromkeys(parse_term(text, columns) for text in texts))
