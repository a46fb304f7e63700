"""--formula: the terms of --match, joined as in R. It is parsed, never evaluated."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Sequence

from squashcli import limits
from squashcli.columns.terms import Factor, Term, column_term, parse_term, split_outside
from squashcli.errors import UsageError, quote

_DEEPEST = 8
_MINUS = "\0"
# A minus needs a space before it, as names such as 30-59days hold one too.
_MINUS_OUTSIDE_NAMES = re.compile(r"(`[^`]*`|cut\s*\([^()]*\))|(?:^|\s)-")


def split_response(formula: str, columns: Collection[str]) -> tuple[str | None, str]:
    """The column to the left of a ~, if there is one, and the terms."""
    *left, right = [formula] if formula in columns else split_outside(formula, "~")
    if len(left) > 1:
        raise UsageError("--formula has more than one ~.")
    if not (left and left[0].strip()):
        return None, right
    if (response := parse_term(left[0], columns).column) is None:
        raise UsageError(f"--formula: the response {quote(left[0].strip())} must be one column.")
    return response, right


def has_point(text: str, columns: Collection[str]) -> bool:
    """Whether the formula draws on the predictors."""
    return expand(text, ["\1"], columns) != expand(text, [], columns)


def expand(text: str, predictors: Sequence[str], columns: Collection[str]) -> list[Term]:
    """The terms, main effects first. A point stands for `predictors`."""

    def total(text: str, depth: int) -> list[Term]:
        if text.strip() in columns:
            return [column_term(text.strip())]
        terms: list[Term] = []
        for summand in split_outside(text, "+"):
            marked = _MINUS_OUTSIDE_NAMES.sub(lambda match: match[1] or _MINUS, summand)
            first, *removed = split_outside(
                summand if summand.strip() in columns else marked, _MINUS
            )
            if first.strip() == "0" or "1" in map(str.strip, removed):
                raise UsageError("--formula: every model has an intercept.")
            if first.strip() != "1" or "1" in columns:
                terms = _distinct(terms + product(first, depth))
            gone = {frozenset(term.factors) for part in removed for term in product(part, depth)}
            terms = [term for term in terms if frozenset(term.factors) not in gone]
        return terms

    def product(text: str, depth: int) -> list[Term]:
        terms: list[Term] = []
        for part in split_outside(text, "*"):
            first, *others = (atom(piece.strip(), depth) for piece in split_outside(part, ":"))
            for other in others:
                first = _crossed(first, other)
            terms = _distinct(terms + first + _crossed(terms, first))
        return terms

    def atom(text: str, depth: int) -> list[Term]:
        if text == ".":
            return [column_term(name) for name in predictors]
        if text.startswith("(") and text.endswith(")") and text not in columns:
            if depth >= _DEEPEST:
                raise UsageError(f"--formula is nested deeper than the limit of {_DEEPEST}.")
            return total(text[1:-1].replace(_MINUS, " -"), depth + 1)
        return [parse_term(text, columns)]

    return sorted(total(text, 0), key=lambda term: len(term.factors))


def _crossed(first: list[Term], second: list[Term]) -> list[Term]:
    _check_count(len(first) * len(second) // 4)
    pairs = itertools.product(first, second)
    return _distinct([Term(tuple(dict.fromkeys(a.factors + b.factors))) for a, b in pairs])


def _distinct(terms: list[Term]) -> list[Term]:
    """a:b and b:a are one term."""
    firsts: dict[frozenset[Factor], Term] = {}
    for term in terms:
        firsts.setdefault(frozenset(term.factors), term)
    _check_count(len(firsts))
    return list(firsts.values())


def _check_count(count: int) -> None:
    if count > limits.MODEL_TERMS:
        raise UsageError(f"--formula has more than the limit of {limits.MODEL_TERMS:,} terms.")
