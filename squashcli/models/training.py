"""From the moments of a fit's input to the rows, the design and the weights of the model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli import limits
from squashcli.columns.assign import report_left_out
from squashcli.columns.formula import expand
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Term
from squashcli.design.matrix import Design, build_design
from squashcli.design.preparation import Preparation, prepare
from squashcli.errors import DataError, listing, quote
from squashcli.models.model import Encoding
from squashcli.models.reference import with_references
from squashcli.models.rows import FitRows
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan
from squashcli.squashing.record import SquashRecord
from squashcli.sums.doubts import report_doubts
from squashcli.sums.moments import Moments


@dataclass(frozen=True)
class Origin:
    """What the input of a fit is: a table, or squashes."""

    is_squash: bool = False
    records: tuple[SquashRecord, ...] = ()  # one for each file, where all are Parquet squashes
    roles: Roles | None = None  # of the table that the first of those came from

    @property
    def only_record(self) -> SquashRecord | None:
        return self.records[0] if len(self.records) == 1 else None


@dataclass(frozen=True)
class Training:
    rows: FitRows
    origin: Origin
    moments: Moments
    summary: dict[str, Any]

    def with_references(self, references: Mapping[str, str]) -> Training:
        encoding = self.rows.encoding
        design = with_references(encoding.design, encoding.roles, references)
        shares = _level_shares(design, self.moments)
        encoding = dataclasses.replace(encoding, design=design, shares=shares)
        rows = dataclasses.replace(self.rows, encoding=encoding)
        summary = self.summary | {"reference_levels": _reference_levels(design)}
        return dataclasses.replace(self, rows=rows, summary=summary)


def build_training(over: Scan, moments: Moments, formula: str, origin: Origin) -> Training:
    """`moments` are those of the scan's table, which is read again if the pool is not all of it."""
    table, reporter, pool = over.table, over.reporter, moments.pool
    _check_response(moments, table.name)
    report_doubts(moments.roles, moments.sums, moments.outcome, reporter)
    terms = expand(formula, moments.roles.predictors, table.schema.names)
    encoding = _encoding(moments, terms, _preparation(moments, origin, reporter), reporter)
    frame, stream = read_frame(pool.rows, encoding.roles), None
    if len(pool) < moments.rows or (pool.inclusion < 1).any():
        frame, stream = dataclasses.replace(frame, weights=pool.design_weights(frame)), over
    summary = _describe(moments, encoding, reporter)
    return Training(FitRows(encoding, frame, stream), origin, moments, summary)


def _check_response(moments: Moments, name: str) -> None:
    response, sums = quote(moments.roles.response), moments.sums
    if not sums.weight[sums.is_known].any():
        raise DataError(f"{name} has no rows with a value of {response} and a weight above zero.")
    outcome = moments.outcome
    assert outcome.family
    if outcome.family.has_zeros and sums.high[sums.numbers.index(str(moments.roles.response))] == 0:
        raise DataError(f"{name}: {response} is always 0, so there is nothing to predict.")
    if outcome.family.has_classes:
        found = {outcome.name_of(c) for c, w in zip(sums.classes, sums.weight, strict=True) if w}
        if len(found - {None}) < 2:
            raise DataError(f"{name}: {response} has one value, so there is nothing to predict.")


def _preparation(moments: Moments, origin: Origin, reporter: Reporter) -> Preparation:
    """That of the table from which a squash came: its few rows might choose another."""
    roles = moments.roles
    options = ("response", "max_missing", "power", "impute")
    if origin.records and all(getattr(roles, o) == getattr(origin.roles, o) for o in options):
        first, *others = (record.preparation for record in origin.records)
        if all(other == first for other in others):
            return first
    if origin.is_squash and (roles.power or roles.impute or roles.max_missing is not None):
        reporter.note("the preparation is chosen from these rows, not from the whole table.")
    return prepare(moments.sums, roles, moments.outcome)


def _encoding(
    moments: Moments, terms: list[Term], preparation: Preparation, reporter: Reporter
) -> Encoding:
    sums, roles = moments.sums, moments.roles
    fixed = [part for term in terms for part in term.fixed(roles.knots)]
    design = build_design(sums, roles, preparation, fixed)
    used = {block.owner for block in design.blocks}
    named = {term.name: term for term in terms}
    idle = {
        name: "too much is missing" if name in preparation.dropped else "it does not vary"
        for name in named
        if name not in used
    }
    roles = roles.without(idle)
    report_left_out(roles, reporter)
    kept = [term for name, term in named.items() if name in used]
    roles = dataclasses.replace(
        _settled(roles, moments),
        predictors=tuple(term.column for term in kept if term.column is not None),
        match=tuple(str(term) for term in kept if term.column is None),
        strata=(),
    )
    return Encoding(roles, moments.outcome, design, _level_shares(design, moments))


def _settled(roles: Roles, moments: Moments) -> Roles:
    """Roles under which any other table's response reads as this one's did."""
    roles = dataclasses.replace(roles, family=moments.outcome.family)
    if not moments.outcome.classes or roles.response in roles.labels:
        return roles
    return dataclasses.replace(
        roles,
        labels=(*roles.labels, str(roles.response)),
        schema=roles.schema.with_kinds({str(roles.response): "number"}),
    )


def _level_shares(design: Design, moments: Moments) -> dict[str, list[float]]:
    shares = {}
    for block in design.blocks:
        if block.label is not None:
            levels = moments.sums.levels[block.label]
            weight, places = levels.weight.sum(0), block.places(levels.names)
            own = np.bincount(places[places >= 0], weight[places >= 0], len(block.names))
            shares[block.term] = (own / weight.sum()).tolist()
    return shares


def check_width(encoding: Encoding) -> None:
    count = len(encoding.design.names) * encoding.responses
    if count > limits.MODEL_TERMS:
        widest = sorted(encoding.design.blocks, key=lambda block: -len(block.names))[:3]
        raise DataError(
            f"the model has {count:,} coefficients; the limit is {limits.MODEL_TERMS:,}. The widest"
            f" terms are {listing(block.term for block in widest)}. Choose with --formula."
        )


def _reference_levels(design: Design) -> dict[str, str | None]:
    return {block.term: block.reference[0] for block in design.blocks if block.reference}


def _describe(moments: Moments, encoding: Encoding, reporter: Reporter) -> dict[str, Any]:
    roles, outcome, blocks = moments.roles, moments.outcome, encoding.design.blocks
    if unknown := round(moments.sums.rows[~moments.sums.is_known].sum()):
        needed = "response or exposure" if roles.exposure else "response"
        reporter.note(f"{unknown:,} rows have no {needed}, and are left out of the fit.")
    return {
        "response": roles.response,
        "family": encoding.family.name,
        "positive": outcome.positive,
        "classes": outcome.classes if encoding.family.is_multiclass else None,
        "exposure": roles.exposure,
        "trials": roles.trials,
        "weights": roles.weights,
        "further_weights": roles.further_weights or None,
        "rows": moments.rows - unknown,
        "rows_held_out": moments.held_out if roles.has_holdout else None,
        "rows_filtered_out": moments.filtered_out or None,
        "left_out": encoding.roles.left_out,
        "reference_levels": _reference_levels(encoding.design),
        "powers": {b.term: b.power for b in blocks if b.power != 1},
        "fills": {b.term: b.fill for b in blocks if b.has_flag or (roles.impute and not b.label)},
    }
