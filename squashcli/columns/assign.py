"""Options and the head of a table become roles."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from squashcli import limits
from squashcli.columns.roles import FOLD_COLUMN, WEIGHT_COLUMN, Roles
from squashcli.columns.terms import parse_terms
from squashcli.errors import DataError, UsageError, listing, nearest, quote
from squashcli.files.metadata import damage_check, read_stamp
from squashcli.numerics.families import BINOMIAL, FAMILIES, MULTINOMIAL, POISSON
from squashcli.options.table import Settings, flag
from squashcli.reporting import Reporter
from squashcli.tables.cells import label_of
from squashcli.tables.kinds import Column
from squashcli.tables.table import Table

_COLUMN_LISTS = ("predictors", "ignore", "categorical", "strata")
_COLUMNS = ("response", "exposure", "weights", "split_by")
_NEVER_NUMERIC = ("text", "date", "nested")
_PLAIN = ("family", "positive", "fold_case", "max_missing", "power", "impute", "holdout")


def split_names(items: Iterable[str], columns: Collection[str]) -> tuple[str, ...]:
    """A value that is exactly a column's name is that column, commas and all."""
    parts = [part for item in items for part in ([item] if item in columns else item.split(","))]
    return tuple(dict.fromkeys(part if part in columns else part.strip() for part in parts))


def stated_roles(settings: Settings, columns: Collection[str]) -> dict[str, Any]:
    """The fields of Roles that the options state, in the form in which Roles holds them."""
    stated = {n: getattr(settings, n) for n in (*_COLUMNS, *_PLAIN) if n in settings.given}
    if settings.family:
        stated["family"] = FAMILIES[settings.family]
    for name in _COLUMN_LISTS:
        if name in settings.given:
            stated[name] = split_names(getattr(settings, name), columns)
    if settings.match:
        stated["match"] = tuple(map(str, parse_terms(settings.match, columns)))
    if settings.missing:
        stated["missing"], stated["missing_in"] = _missing_codes(settings, columns)
    return stated


def _missing_codes(
    settings: Settings, columns: Collection[str]
) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    codes: dict[str | None, tuple[str, ...]] = {}
    for item in settings.missing:
        column = None
        for part in [item] if settings.decimal == "," else _code_parts(item, columns):
            if "=" in part[1:]:
                column = _column_before_equals(part, columns)
                part = part[len(column) + 1 :]
            codes[column] = (*codes.get(column, ()), part.strip())
    general = codes.pop(None, ())
    return general, {str(column): own for column, own in codes.items()}


def _column_before_equals(text: str, columns: Collection[str]) -> str:
    """Either side may hold an equals sign of its own."""
    for place, character in enumerate(text):
        if character == "=" and text[:place] in columns:
            return text[:place]
    name = text.partition("=")[0]
    raise UsageError(f"--missing: there is no column {quote(name)}.{nearest(name, columns)}")


def _code_parts(item: str, columns: Collection[str]) -> list[str]:
    """`a=1,2,b=3` gives a=1, 2 and b=3; a comma in the first column's name stays in it."""
    column, equals, rest = item.partition("=")
    if not (equals and column in columns):
        return item.split(",")
    first, *others = rest.split(",")
    return [f"{column}={first}", *others]


def inherited_roles(table: Table, settings: Settings, reporter: Reporter) -> dict[str, Any]:
    """What squashes among the input say of themselves."""
    stamps = [(source, read_stamp(source)) for source in table.sources]
    for source, stamp in stamps:
        if stamp and stamp["kind"] == "moments":
            raise DataError(f"{source.name} is a moments file, and a table is needed here.")
    squashes = [(source, stamp) for source, stamp in stamps if stamp and stamp["kind"] == "squash"]
    if not squashes:
        if WEIGHT_COLUMN in table.schema.names and not settings.weights:
            reporter.note(f"the column {quote(WEIGHT_COLUMN)} gives the rows' weights.")
            return {"weights": WEIGHT_COLUMN}
        return {}
    is_stacked = settings.command in ("moments", "squash") or len(stamps) > 1
    for source, stamp in squashes:
        with damage_check(source.name):
            if is_stacked and stamp["weight_scale"] == "mean" and not settings.weights:
                raise DataError(
                    f"{source.name} has weights of mean 1, which no longer say how many rows it"
                    f" stands for. To use them anyway, pass --weights {stamp['weight_column']}."
                )
    source, stamp = squashes[0]
    with damage_check(source.name):
        roles, weights = Roles.from_json(stamp["roles"]), stamp["weight_column"]
    keep = ["categorical", "missing", "missing_in", "fold_case"]
    if settings.response in (None, roles.response):
        keep += ["response", "exposure", "match", "strata", "max_missing", "power", "impute"]
        keep += ["family", "positive"] * (settings.family in (None, str(roles.family)))
        inherited = {"predictors": roles.predictors}
    else:
        inherited = {"ignore": tuple(filter(None, [roles.weights]))}
    return {name: getattr(roles, name) for name in keep} | inherited | {"weights": weights}


def assign_roles(
    table: Table, settings: Settings, reporter: Reporter, late_text: Collection[str] = ()
) -> tuple[Roles, dict[str, Column]]:
    """`late_text` are columns, empty in the head, that are known to hold text further on."""
    names = table.schema.names
    stated = stated_roles(settings, names)
    roles = Roles(**inherited_roles(table, settings, reporter) | stated)
    _check_names(roles, table)
    columns = table.describe({name: roles.codes(name) for name in names})
    columns |= dict.fromkeys(late_text, Column("text")) | _numbers_kept_as_text(table, columns)
    if roles.predictors:
        roles = _named_predictors(roles)
    else:
        roles = _found_predictors(roles, columns, table.can_reread)
    roles = _with_labels(_with_family(roles), columns)
    _check_kinds(roles, columns)
    unsettled = [roles.response] if roles.response and not roles.family else []
    for name in [*roles.predictors, *roles.left_out, *unsettled]:
        if name not in roles.categorical and name not in roles.ignore:
            _remark(name, columns[name], name in roles.predictors, table, reporter)
    return roles, columns


def _numbers_kept_as_text(table: Table, columns: Mapping[str, Column]) -> dict[str, Column]:
    """A squash holds numbers as text where their digits would be lost. They are numbers still."""
    source = table.sources[0]
    stamp = read_stamp(source)
    if not stamp or stamp["kind"] != "squash":
        return {}
    with damage_check(source.name):
        roles = Roles.from_json(stamp["roles"])
    used = {roles.response, *(factor.column for term in roles.terms for factor in term.factors)}
    numeric = (used - {*roles.labels}) | {*roles.numeric_labels}
    return {
        name: Column("code" if name in roles.labels else "number")
        for name, column in columns.items()
        if name in numeric and column.kind == "text"
    }


def _check_names(roles: Roles, table: Table) -> None:
    for option in _COLUMNS:
        if (name := getattr(roles, option)) is not None:
            table.require(name, flag(option))
    for option in _COLUMN_LISTS:
        for name in getattr(roles, option):
            table.require(name, flag(option))
    for term in roles.terms:
        for factor in term.factors:
            table.require(factor.column, "--match")
    special = [n for n in (roles.response, roles.exposure, roles.weights) if n is not None]
    if len(set(special)) < len(special):
        raise UsageError("--response, --exposure and --weights must be different columns.")
    if roles.response is None:
        for option in ("family", "positive", "exposure", "power", "impute"):
            if getattr(roles, option) is not None:
                raise UsageError(f"{flag(option)} needs --response.")


def _named_predictors(roles: Roles) -> Roles:
    if roles.response in roles.predictors:
        raise UsageError(f"{quote(roles.response)} is both the response and a predictor.")
    kept = tuple(name for name in roles.predictors if name not in roles.ignore)
    return dataclasses.replace(roles, predictors=kept, predictors_named=True)


def _found_predictors(roles: Roles, columns: Mapping[str, Column], can_reread: bool) -> Roles:
    taken = {roles.response, roles.exposure, roles.weights, WEIGHT_COLUMN, *roles.ignore}
    reasons = {}
    for name, column in columns.items():
        if name in taken or name in roles.categorical:
            continue
        if name in (FOLD_COLUMN, roles.split_by):
            reasons[name] = "it names groups of rows"
        elif column.kind in ("date", "nested"):
            reasons[name] = "a date" if column.kind == "date" else "neither number nor text"
        elif column.is_id:
            reasons[name] = "an id"
        elif column.distinct > limits.FOUND_LEVELS:
            reasons[name] = too_many_levels(limits.FOUND_LEVELS)
        elif column.kind == "empty" and not can_reread:
            reasons[name] = "no value in the first rows of a pipe"
    candidates = tuple(name for name in columns if name not in taken)
    return dataclasses.replace(roles, predictors=candidates).without(reasons)


def too_many_levels(limit: int) -> str:
    return f"over {limit:,} levels"


def _with_family(roles: Roles) -> Roles:
    family = roles.family
    if family is None and (roles.exposure is not None or roles.positive is not None):
        family = POISSON if roles.positive is None else BINOMIAL
    if roles.positive is not None and family != BINOMIAL:
        raise UsageError(f"--positive is for the binomial family, not {family}.")
    if roles.exposure is not None and family == MULTINOMIAL:
        raise UsageError("--exposure cannot be used with the multinomial family.")
    return dataclasses.replace(roles, family=family)


def _with_labels(roles: Roles, columns: Mapping[str, Column]) -> Roles:
    labels = {n for n, column in columns.items() if column.kind not in ("number", "empty")}
    labels |= {*roles.categorical}
    if roles.family and roles.family.has_classes:
        labels.add(str(roles.response))
    elif roles.family:
        labels.discard(str(roles.response))
    numeric = {n for n, column in columns.items() if column.kind not in _NEVER_NUMERIC}
    positive = roles.positive
    if positive is not None:
        positive = label_of(positive, roles.response in numeric, roles.fold_case)
    used = {roles.response, *roles.strata, *(f.column for t in roles.terms for f in t.factors)}
    return dataclasses.replace(
        roles,
        positive=positive,
        labels=tuple(n for n in columns if n in labels),
        numeric_labels=tuple(n for n in columns if n in numeric and (n in labels or n in used)),
    )


def _check_kinds(roles: Roles, columns: Mapping[str, Column]) -> None:
    factors = [factor for term in roles.terms for factor in term.factors]
    for name in [roles.response, *roles.strata, roles.split_by, *(f.column for f in factors)]:
        if name is not None and columns[name].kind == "nested":
            raise UsageError(f"{quote(name)} holds neither numbers nor text, so it takes no role.")
    for factor in factors:
        if factor.column in roles.labels and (factor.cuts or factor.power > 1):
            raise UsageError(f"{quote(factor)}: {quote(factor.column)} holds labels, not numbers.")
    numbers = sum(term.parts(roles.labels)[0] is not None for term in roles.terms)
    if numbers > limits.NUMBERS:
        raise DataError(
            f"{numbers:,} numeric predictors and terms; the limit is {limits.NUMBERS:,}. Choose"
            " with --predictors; the other columns stay in the output."
        )


def _remark(
    name: str, column: Column, is_predictor: bool, table: Table, reporter: Reporter
) -> None:
    """No column of numbers becomes labels without a word."""
    if column.kind == "text" and column.has_numbers:
        fix = "If it holds numbers, save it with a numeric type"
        if table.dialect:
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


def report_left_out(roles: Roles, reporter: Reporter) -> None:
    for reason in dict.fromkeys(roles.left_out.values()):
        names = [name for name, own in roles.left_out.items() if own == reason]
        reporter.note(f"not a predictor ({reason}): {listing(names, most=len(names))}.")
