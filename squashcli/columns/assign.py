"""Declared roles and the head of a table become the roles of a pass."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping

from squashcli import limits
from squashcli.columns.roles import (
    COLUMN_LIST_ROLES,
    COLUMN_ROLES,
    FOLD_COLUMN,
    WEIGHT_COLUMN,
    FurtherModel,
    Roles,
)
from squashcli.columns.warnings import hint_at_roles
from squashcli.errors import DataError, UsageError, flag, listing, quote
from squashcli.numerics.families import BINOMIAL, GAUSSIAN, MULTINOMIAL, POISSON, PROPORTION
from squashcli.reporting import Reporter
from squashcli.tables.schema.inference import HeadColumn
from squashcli.tables.schema.kinds import TEMPORAL, Schema
from squashcli.tables.table import Table


@dataclasses.dataclass(frozen=True)
class Declaration:
    """What is said of the columns before any row is seen."""

    roles: Roles
    squashed: Roles | None = None  # where the table is a squash: those that it was made with


def assign_roles(
    table: Table, declared: Declaration, reporter: Reporter, late_text: Collection[str] = ()
) -> tuple[Roles, dict[str, HeadColumn]]:
    """`late_text` are columns, empty in the head, that are known to hold text further on."""
    names, roles = table.schema.names, declared.roles
    _check_names(roles, table)
    columns = table.describe({name: roles.codes(name) for name in names})
    columns |= dict.fromkeys(late_text, HeadColumn("text"))
    if declared.squashed and declared.squashed.schema.is_legacy:
        columns |= _numbers_kept_as_text(declared.squashed, columns)
    roles = dataclasses.replace(roles, schema=Schema({n: c.kind for n, c in columns.items()}))
    if roles.predictors:
        roles = _named_predictors(roles)
    else:
        roles = _found_predictors(roles, columns, table)
    table.require_everywhere(roles.columns)
    roles = _with_categories(roles, columns)
    roles = _with_labels(_with_family(roles), columns, declared.squashed)
    _check_exposures(roles, declared.squashed, reporter)
    _check_kinds(roles, columns)
    known_labels = declared.squashed.labels if declared.squashed else ()
    unsettled = [roles.response] if roles.response and not roles.family else []
    for name in [*roles.predictors, *roles.left_out, *unsettled]:
        if name not in (*roles.categorical, *roles.ignore, *known_labels):
            _remark(name, columns[name], roles, table, reporter)
    hint_at_roles(roles, reporter)
    return roles, columns


def _numbers_kept_as_text(roles: Roles, columns: Mapping[str, HeadColumn]) -> dict[str, HeadColumn]:
    """A squash holds numbers as text where their digits would be lost. They are numbers still."""
    used = {roles.response, *roles.term_columns}
    numeric = (used - {*roles.labels}) | {*roles.schema.kinds}
    return {
        name: HeadColumn("code" if name in roles.labels else "number")
        for name, column in columns.items()
        if name in numeric and column.kind == "text"
    }


def _check_names(roles: Roles, table: Table) -> None:
    for option in COLUMN_ROLES:
        if (name := getattr(roles, option)) is not None:
            table.require(name, flag(option))
    for option in COLUMN_LIST_ROLES:
        for name in getattr(roles, option):
            table.require(name, flag(option))
    for name in roles.term_columns:
        table.require(name, "--match")
    for name in roles.also_columns:
        table.require(name, "--also")
    special = [
        n for n in (roles.response, roles.exposure, roles.trials, roles.weights) if n is not None
    ]
    if len(set(special)) < len(special):
        raise UsageError(
            "--response, --exposure, --trials and --weights must be different columns."
        )
    if roles.response is None:
        for option in ("family", "positive", "exposure", "trials", "also", "power", "impute"):
            if getattr(roles, option):
                raise UsageError(f"{flag(option)} needs --response.")


def _named_predictors(roles: Roles) -> Roles:
    for name in (roles.response, *(model.response for model in roles.also)):
        if name in roles.predictors:
            raise UsageError(f"{quote(name)} is both the response and a predictor.")
    kept = tuple(name for name in roles.predictors if name not in roles.ignore)
    return dataclasses.replace(roles, predictors=kept, predictors_named=True)


def _found_predictors(roles: Roles, columns: Mapping[str, HeadColumn], table: Table) -> Roles:
    taken = {roles.response, roles.exposure, roles.trials, roles.weights, WEIGHT_COLUMN}
    taken |= {*roles.ignore, *roles.also_columns}
    responses = [*filter(None, [roles.response]), *(model.response for model in roles.also)]
    reasons = {}
    for name, column in columns.items():
        if name in taken or name in roles.categorical:
            continue
        if name in (FOLD_COLUMN, roles.split_by):
            reasons[name] = "it names groups of rows"
        elif any(name in columns[response].derived_from for response in responses):
            reasons[name] = "the response is derived from it"
        elif name in table.lacking and table.lacking[name].is_new:
            reasons[name] = "only some files have it"
        elif column.is_index:
            reasons[name] = "the data frame's index"
        elif column.kind in (*TEMPORAL, "nested"):
            reasons[name] = "a date" if column.kind in TEMPORAL else "neither number nor text"
        elif column.is_id:
            reasons[name] = "an id"
        elif column.distinct > limits.FOUND_LEVELS:
            reasons[name] = too_many_levels(limits.FOUND_LEVELS)
        elif column.kind == "empty" and not table.can_reread:
            reasons[name] = "no value in the first rows of a pipe or stream"
    candidates = tuple(name for name in columns if name not in taken)
    return dataclasses.replace(roles, predictors=candidates).without(reasons)


def too_many_levels(limit: int) -> str:
    return f"over {limit:,} levels"


def _with_family(roles: Roles) -> Roles:
    family = roles.family
    if roles.trials is not None:
        if family not in (None, BINOMIAL, PROPORTION) or roles.positive or roles.exposure:
            raise UsageError(
                "--trials is for the binomial family, without --positive or --exposure."
            )
        return dataclasses.replace(roles, family=PROPORTION)
    if family is None and (roles.exposure is not None or roles.positive is not None):
        family = POISSON if roles.positive is None else BINOMIAL
    if roles.positive is not None and family != BINOMIAL:
        raise UsageError(f"--positive is for the binomial family, not {family}.")
    if roles.exposure is not None and family == MULTINOMIAL:
        raise UsageError("--exposure cannot be used with the multinomial family.")
    return dataclasses.replace(
        roles, family=family, may_be_money=family == POISSON and not roles.family
    )


def _check_exposures(roles: Roles, squashed: Roles | None, reporter: Reporter) -> None:
    """A squash that was made so before this was refused can still be fitted."""
    models: list[Roles | FurtherModel] = [roles, *roles.also]
    for model in (model for model in models if model.exposure and model.family == GAUSSIAN):
        problem = (
            "--exposure is a factor of the mean, and the gaussian family would add its log. Pass"
            ' --family tweedie or quasipoisson, or model the rate: --derive "rate ='
            f' {model.response} / {model.exposure}" --response rate --weights {model.exposure}.'
        )
        if not (squashed and (squashed.family, squashed.exposure) == (GAUSSIAN, model.exposure)):
            raise UsageError(problem)
        reporter.warn(problem)


def _with_categories(roles: Roles, columns: Mapping[str, HeadColumn]) -> Roles:
    """Numbers that a data frame holds as categories are labels, in the squash too."""
    coded = [n for n in roles.predictors if columns[n].is_category and columns[n].kind == "number"]
    return dataclasses.replace(
        roles, categorical=tuple(dict.fromkeys([*roles.categorical, *coded]))
    )


def _with_labels(roles: Roles, columns: Mapping[str, HeadColumn], squashed: Roles | None) -> Roles:
    labels = {n for n, column in columns.items() if column.kind not in ("number", "float", "empty")}
    # A date in a term is its days, unless a squash of format 1 matched it as labels.
    matched = {*squashed.term_columns} & {*squashed.labels} if squashed else set()
    labels -= {name for name in roles.term_columns if columns[name].has_days} - matched
    labels |= {*roles.categorical}
    if roles.family and roles.family.has_classes:
        labels.add(str(roles.response))
    elif roles.family:
        labels.discard(str(roles.response))
    labels -= {m.response for m in roles.also if m.family and not m.family.has_classes}
    positive = roles.positive and roles.meaning(str(roles.response)).label(roles.positive)
    return dataclasses.replace(
        roles, positive=positive, labels=tuple(n for n in columns if n in labels)
    )


def _check_kinds(roles: Roles, columns: Mapping[str, HeadColumn]) -> None:
    factors = [factor for term in roles.written_terms for factor in term.factors]
    for name in [roles.response, *roles.strata, roles.split_by, *(f.column for f in factors)]:
        if name is not None and columns[name].kind == "nested":
            raise UsageError(f"{quote(name)} holds neither numbers nor text, so it takes no role.")
    for factor in factors:
        if factor.column in roles.labels and not factor.is_plain:
            raise UsageError(f"{quote(factor)}: {quote(factor.column)} holds labels, not numbers.")
    numbers = sum(term.parts(roles.labels)[0] is not None for term in roles.terms)
    if numbers > limits.NUMBERS:
        raise DataError(
            f"{numbers:,} numeric predictors and terms; the limit is {limits.NUMBERS:,}. Choose"
            " with --predictors; the other columns stay in the output."
        )


def _remark(name: str, column: HeadColumn, roles: Roles, table: Table, reporter: Reporter) -> None:
    """No column of numbers becomes labels without a word."""
    is_predictor = name in roles.predictors
    if column.kind == "text" and column.has_numbers and column.distinct > 2:  # two fit alike
        fix = "If it holds numbers, save it with a numeric type"
        if table.dialect.is_untyped:
            fix = "For words that mean missing, pass --missing WORD; for a sign, --unit SIGN"
        reporter.warn(
            f"{quote(name)} is text, though much of it reads as numbers. {fix}; if it holds"
            " labels, pass --categorical."
        )
    elif column.may_be_grouped:
        reporter.warn(
            f"{quote(name)} has whole numbers beside ones like 1.250, which are read as fractions."
            " If the point groups digits, pass --thousands . --decimal ,"
        )
    elif column.kind == "code" and is_predictor:
        reporter.note(f"{quote(name)} has leading zeros or very long numbers: read as labels.")
    elif column.only_rises and is_predictor and not roles.predictors_named:
        reporter.note(f"{quote(name)} only rises, and is a predictor. If it is an id, --ignore it.")


def report_left_out(roles: Roles, reporter: Reporter) -> None:
    for reason in dict.fromkeys(roles.left_out.values()):
        names = [name for name, cause in roles.left_out.items() if cause == reason]
        reporter.note(f"not a predictor ({reason}): {listing(names, most=len(names))}.")
