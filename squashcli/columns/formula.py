"""--formula: the terms of --match, joined as in R. It is parsed, never evaluated.

Unlike R's, age^2 is a power, and a name may hold a hyphen. `shrink(COL)` is the term COL, whose
effects the fit draws towards 0.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from squashcli import limits
from squashcli.columns.terms import (
    BARE_NAME,
    NAME,
    Factor,
    Term,
    parse_term,
    split_outside,
)
from squashcli.errors import UsageError, quote

_DEEPEST = 8
_FACTOR = rf"(?!-)(?:{NAME})(?:\s*\((?:`[^`]*`|[^()`])*\))?(?:\s*\^\s*\d+)?"
_OPERAND_END = r"(?=\s*(?:[+*:)]|$)|\s+-)"
_SHRINK = re.compile(rf"shrink\s*\(\s*({NAME}|[^()]+?)\s*\)")
_Terms = dict[frozenset[Factor], tuple[Factor, ...]]  # each term's factors, in their first order
_INTERCEPT: _Terms = {frozenset(): ()}
_HELP = "Join terms with +, -, * and :, and put odd names in backticks."


def split_response(formula: str, columns: Collection[str]) -> tuple[str | None, str]:
    """The column to the left of a ~, if there is one, and the terms."""
    *left, right = [formula] if formula in columns else split_outside(formula, "~")
    if len(left) > 1:
        raise UsageError("--formula has more than one ~.")
    if not (left and left[0].strip()):
        return None, right
    if (response := parse_term(left[0], columns).column) is None:
        raise UsageError(
            f"--formula: the response {quote(left[0].strip())} must be one column. Make it with"
            " --derive."
        )
    return response, right


def uses_predictors(text: str, columns: Collection[str]) -> bool:
    """Whether the formula has a dot, which stands for them."""
    return expand(text, ["\1"], columns) != expand(text, [], columns)


def expand(text: str, predictors: Sequence[str], columns: Collection[str]) -> list[Term]:
    """The terms, main effects first. A dot stands for `predictors`."""
    terms = [Term(term) for term in _Parser(text, predictors, columns).terms().values() if term]
    return sorted(_without_spanned(terms), key=lambda term: len(term.factors))


def named_columns(text: str, columns: Collection[str]) -> list[str]:
    """All that the formula names, also to take them away."""
    operands = _Parser(text, (), columns).tokens
    return [token.factor.column for token in operands if isinstance(token, _Operand)]


def shrunk_columns(text: str, columns: Collection[str]) -> list[str]:
    operands = (token for token in _Parser(text, (), columns).tokens if isinstance(token, _Operand))
    return [operand.factor.column for operand in operands if operand.is_shrunk]


@dataclass(frozen=True)
class _Operand:
    factor: Factor
    is_shrunk: bool = False


def _operand(text: str, columns: Collection[str]) -> _Operand:
    shrunk = None if text in columns else _SHRINK.fullmatch(text)
    term = parse_term(shrunk[1] if shrunk else text, columns)
    if shrunk and term.column is None:
        raise UsageError(f"--formula: {quote(text)} needs one column of labels.")
    return _Operand(term.factors[0], bool(shrunk))


class _Parser:
    """By recursive descent: a colon binds tighter than a star, and that than a plus or a minus."""

    def __init__(self, text: str, predictors: Sequence[str], columns: Collection[str]) -> None:
        self.predictors, self.place = predictors, 0
        self.unreadable = UsageError(f"cannot read --formula {quote(text.strip())}. {_HELP}")
        # A name with spaces or parentheses needs no backticks, if it holds no operator.
        odd = [n for n in columns if n.strip() and not re.fullmatch(BARE_NAME, n)]
        odd = [n for n in odd if all(len(split_outside(n, mark)) == 1 for mark in "+*:")]
        operands = [re.escape(name) + _OPERAND_END for name in sorted(odd, key=len, reverse=True)]
        found = re.findall(f"({'|'.join([*operands, _FACTOR])})|(\\S)", text)
        self.tokens: list[_Operand | str] = [
            mark or operand
            if mark or operand == "." or (operand in ("0", "1") and operand not in columns)
            else _operand(operand, columns)
            for operand, mark in ([(text.strip(), "")] if text.strip() in columns else found)
        ]

    def terms(self) -> _Terms:
        terms = self._sum(_INTERCEPT, 0)
        if self.place < len(self.tokens):
            raise self.unreadable
        if frozenset() not in terms or "0" in self.tokens:
            raise UsageError("--formula: every model has an intercept.")
        return terms

    def _takes(self, mark: str) -> bool:
        is_next = self.tokens[self.place : self.place + 1] == [mark]
        self.place += is_next
        return is_next

    def _sum(self, terms: _Terms, depth: int) -> _Terms:
        is_minus = not self._takes("+") and self._takes("-")
        while True:
            others = self._product("*", depth)
            terms = (
                {k: terms[k] for k in terms if k not in others}
                if is_minus
                else _union(terms, others)
            )
            if not ((is_minus := self._takes("-")) or self._takes("+")):
                return terms

    def _product(self, mark: str, depth: int) -> _Terms:
        def operand() -> _Terms:
            return self._product(":", depth) if mark == "*" else self._atom(depth)

        first, terms = self.place, operand()
        while self._takes(mark):
            others = operand()
            _check_count(len(terms) * len(others) // 4)  # a:b and b:a are one term
            crossed: _Terms = {}
            for left, right in itertools.product(terms.values(), others.values()):
                crossed.setdefault(frozenset(left + right), tuple(dict.fromkeys(left + right)))
            terms = _union(_union(terms, others) if mark == "*" else {}, crossed)
            if any(getattr(token, "is_shrunk", False) for token in self.tokens[first : self.place]):
                raise UsageError("--formula: shrink(COL) cannot be crossed with another term.")
        return terms

    def _atom(self, depth: int) -> _Terms:
        if self._takes("("):
            if depth >= _DEEPEST:
                raise UsageError(f"--formula is nested deeper than the limit of {_DEEPEST}.")
            terms = self._sum({}, depth + 1)
            if self._takes(")"):
                return terms
        elif self._takes("1") or self._takes("0"):
            return _INTERCEPT
        elif self._takes("."):
            return {frozenset([factor]): (factor,) for factor in map(Factor, self.predictors)}
        elif self.place < len(self.tokens) and isinstance(
            token := self.tokens[self.place], _Operand
        ):
            self.place += 1
            return {frozenset([token.factor]): (token.factor,)}
        raise self.unreadable


def _union(terms: _Terms, others: _Terms) -> _Terms:
    terms = terms | {key: factors for key, factors in others.items() if key not in terms}
    _check_count(len(terms) - 1)
    return terms


def _check_count(count: int) -> None:
    if count > limits.MODEL_TERMS:
        raise UsageError(f"--formula has more than the limit of {limits.MODEL_TERMS:,} terms.")


def _without_spanned(terms: list[Term]) -> list[Term]:
    """A spline holds the straight line too, so `. + spline(age, 4)` does without `age`."""
    spanned = {
        frozenset(term.factors) - {factor} | {Factor(factor.column)}
        for term in terms
        for factor in term.factors
        if factor.function == "spline"
    }
    return [term for term in terms if frozenset(term.factors) not in spanned]
