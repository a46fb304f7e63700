"""Which level of a term has no coefficient."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from squashcli.columns.frame import band_labels, cell_levels
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.design.matrix import Block, Design
from squashcli.errors import UsageError, listing, nearest, quote
from squashcli.tables.schema.labels import number_label

_MISSING = "(missing)"


def parse_references(items: Iterable[str], roles: Roles) -> dict[str, str]:
    """Each column's level. Either side of COL=LEVEL may hold an equals sign."""
    columns = [factor.column for factors in _crossings(roles).values() for factor in factors]
    references: dict[str, str] = {}
    for item in items:
        column = max((c for c in columns if item.startswith(f"{c}=")), key=len, default=None)
        if column is None:
            name = item.partition("=")[0]
            raise UsageError(
                f"--reference takes COL=LEVEL, and the model has no labels or bands of"
                f" {quote(name)}.{nearest(name, columns)}"
            )
        if references.setdefault(column, item[len(column) + 1 :]) != item[len(column) + 1 :]:
            raise UsageError(f"--reference names two levels of {quote(column)}.")
    return references


def with_references(design: Design, roles: Roles, references: Mapping[str, str]) -> Design:
    """The chosen level comes first, also within a crossing, whose first cells drop out."""
    crossings, blocks = _crossings(roles), []
    for block in design.blocks:
        factors = () if block.is_shrunk else crossings.get(str(block.label), ())
        for place, factor in reversed(list(enumerate(factors))):
            if factor.column in references:
                level = _level(factor, references[factor.column], roles)
                block = _put_first(block, factor, level, place, len(factors))
        blocks.append(block)
    return Design(tuple(blocks))


def reference_text(factor: Factor, level: str | None) -> str:
    """How --reference names it: a band by a number in it."""
    if level is None or not factor.cuts:
        return _MISSING if level is None else level
    numbers = [*factor.cuts, factor.cuts[-1] + abs(factor.cuts[-1]) + 1]
    return number_label(numbers[band_labels(np.zeros(0), factor.cuts).names.index(level)])


def reference_factors(roles: Roles) -> dict[str, Factor]:
    """The terms that are one label or one set of bands, by name."""
    return {term.name: term.factors[0] for term in roles.terms if len(term.factors) == 1}


def _crossings(roles: Roles) -> dict[str, tuple[Factor, ...]]:
    crossed = (term.parts(roles.labels)[1] for term in roles.terms)
    return {term.key: term.factors for term in crossed if term}


def _level(factor: Factor, text: str, roles: Roles) -> str | None:
    if text == _MISSING:
        return None
    if not factor.cuts:
        return roles.meaning(factor.column).label(text)
    try:
        labels = band_labels(np.array([float(text)]), factor.cuts)
    except ValueError:
        raise UsageError(
            f"--reference: name a band of {quote(factor.column)} by a number in it, not by"
            f" {quote(text)}."
        ) from None
    return labels.names[labels.codes[0]]


def _put_first(block: Block, factor: Factor, level: str | None, place: int, count: int) -> Block:
    """`place` is the factor's among the `count` of a crossing."""

    def is_other(name: str | None) -> bool:
        return cell_levels(name, count)[place] != level

    names = sorted([*block.reference, *block.levels], key=is_other)
    if is_other(names[0]):
        known = f" Its levels are {listing(filter(None, names))}." * (count == 1)
        raise UsageError(
            f"--reference: no row has {quote(level or _MISSING)} in {quote(factor)}.{known}"
        )
    cut = len(block.reference)
    return dataclasses.replace(block, reference=tuple(names[:cut]), levels=tuple(names[cut:]))
