"""--formula: the terms of --match, joined as in R. It is parsed, never evaluated.

formulaic does the algebra. It sees a placeholder for each factor, since ours differ from its own:
age^2 is a power, and a name may hold a hyphen.
"""

from __future__ import annotations

import copy
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any

from squashcli import limits
from squashcli.columns.terms import (
    BARE_NAME,
    NAME,
    Factor,
    Term,
    column_term,
    parse_term,
    split_outside,
)
from squashcli.errors import UsageError, quote

_DEEPEST = 8
_FACTOR = rf"(?!-)(?:{NAME})(?:\s*\((?:`[^`]*`|[^()`])*\))?(?:\s*\^\s*\d+)?"
_OPERAND_END = r"(?=\s*(?:[+*:)]|$)|\s+-)"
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
    if text.strip() in columns:
        return [column_term(text.strip())]
    if text.strip() == ".":  # the usual case, which need not wait for formulaic to load
        return list(map(column_term, predictors))
    skeleton, factors = _with_placeholders(text, predictors, columns)
    terms = []
    for term in _parse(skeleton, text):
        if named := tuple(factors[f.expr] for f in term.factors if f.expr in factors):
            terms.append(Term(named))
    return sorted(_without_spanned(terms), key=lambda term: len(term.factors))


def _with_placeholders(
    text: str, predictors: Sequence[str], columns: Collection[str]
) -> tuple[str, dict[str, Factor]]:
    names: dict[Factor, str] = {}

    def placeholder(factor: Factor) -> str:
        return names.setdefault(factor, f"x{len(names)}")

    def replaced(match: re.Match[str]) -> str:
        if match[0] == ".":
            return f"({' + '.join(placeholder(Factor(name)) for name in predictors) or '1 - 1'})"
        if match[0] in ("0", "1") and match[0] not in columns:
            return match[0]
        return f" {placeholder(*parse_term(match[0], columns).factors)} "

    # A name with spaces or parentheses needs no backticks, if it holds no operator.
    odd = [n for n in columns if n.strip() and not re.fullmatch(BARE_NAME, n)]
    odd = [n for n in odd if all(len(split_outside(n, mark)) == 1 for mark in "+*:")]
    operands = [re.escape(name) + _OPERAND_END for name in sorted(odd, key=len, reverse=True)]
    skeleton = re.sub("|".join([*operands, _FACTOR]), replaced, text)
    return skeleton, {name: factor for factor, name in names.items()}


def _parse(skeleton: str, text: str) -> list[Any]:
    from formulaic.errors import FormulaicError

    unreadable = UsageError(f"cannot read --formula {quote(text.strip())}. {_HELP}")
    if not re.fullmatch(r"[-+*:()x\d\s]*[\d)]\s*", skeleton) or re.search(r"\d\s*\(", skeleton):
        raise unreadable
    if max(itertools.accumulate((c == "(") - (c == ")") for c in skeleton)) > _DEEPEST:
        raise UsageError(f"--formula is nested deeper than the limit of {_DEEPEST}.")
    try:
        terms = list(_parser().get_terms(skeleton).root)
    except (FormulaicError, ValueError, TypeError):
        raise unreadable from None
    if "1" not in map(str, terms):
        raise UsageError("--formula: every model has an intercept.")
    return terms


@functools.cache
def _parser() -> Any:
    """formulaic's, with four operators, which stop before a product outgrows the memory."""
    from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver

    class Operators(DefaultOperatorResolver):
        @property
        def operators(self) -> list[Any]:
            kept = [copy.copy(op) for op in super().operators if op.symbol in ("+", "-", "*", ":")]
            for operator in kept:
                operator._to_terms = _limited(operator._to_terms, operator.symbol in "*:")
            return kept

    return DefaultFormulaParser(Operators())


def _limited(operation: Callable[..., Any], is_product: bool) -> Callable[..., Any]:
    def limited(*operands: Any) -> Any:
        if is_product:
            _check_count(math.prod(map(len, operands)) // 4)  # a:b and b:a are one term
        terms = operation(*operands)
        _check_count(len(terms) - 1)
        return terms

    return limited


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
