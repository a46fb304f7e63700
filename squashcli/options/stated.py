"""The roles that options state."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable
from typing import Any

from squashcli.columns.roles import COLUMN_LIST_ROLES, COLUMN_ROLES, FurtherModel
from squashcli.columns.terms import Factor, column_term, parse_term, parse_terms, split_outside
from squashcli.errors import UsageError, nearest, quote
from squashcli.numerics.families import FAMILIES, Family, Tweedie
from squashcli.options.table import Settings

_PLAIN = (
    "family",
    "positive",
    "fold_case",
    "max_missing",
    "power",
    "impute",
    "holdout",
    "holdout_where",
    "where",
)


def split_names(items: Iterable[str], columns: Collection[str]) -> tuple[str, ...]:
    """A value that is exactly a column's name is that column, commas and all."""
    parts = [part for item in items for part in ([item] if item in columns else item.split(","))]
    return tuple(dict.fromkeys(part if part in columns else part.strip() for part in parts))


def stated_roles(settings: Settings, columns: Collection[str]) -> dict[str, Any]:
    """The fields of Roles that the options state, in the form in which Roles holds them."""
    stated = {n: getattr(settings, n) for n in (*COLUMN_ROLES, *_PLAIN) if n in settings.given}
    if family := _stated_family(settings):
        stated["family"] = family
    for name in COLUMN_LIST_ROLES:
        if name in settings.given:
            stated[name] = split_names(getattr(settings, name), columns)
    if settings.match:
        stated["match"] = tuple(map(str, parse_terms(settings.match, columns)))
    if settings.also:
        stated["also"] = further_models(settings)
    if settings.derive:
        stated["derive"] = derived_columns(settings.derive)
    if settings.missing:
        stated["missing"], stated["missing_in"] = _missing_codes(settings, columns)
    return stated


def by_factors(settings: Settings, columns: Collection[str]) -> list[Factor]:
    """The columns of --by, each alone or with its bands."""
    factors: dict[str, Factor] = {}
    for item in settings.by:
        for text in [item] if item in columns else split_outside(item, ","):
            is_name = "(" not in text or text.strip() in columns
            term = column_term(text.strip()) if is_name else parse_term(text)
            factor, name = term.factors[0], term.factors[0].column
            if len(term.factors) > 1 or not (
                factor.is_plain or factor.cuts or factor.function == "bands"
            ):
                raise UsageError(
                    f"--by takes COL, bands(COL, 20) or cut(COL, 30, 65), not {quote(text)}."
                )
            if name not in columns:
                raise UsageError(f"--by: there is no column {quote(name)}.{nearest(name, columns)}")
            if factors.setdefault(name, factor) != factor:
                raise UsageError(f"--by names {quote(name)} twice.")
    return list(factors.values())


def derived_columns(items: Iterable[str]) -> dict[str, str]:
    """Each name with its expression."""
    derive: dict[str, str] = {}
    for item in items:
        name, _, text = (part.strip() for part in item.partition("="))
        name = name[1:-1] if re.fullmatch(r'".+"', name) else name
        if not (name and text) or re.search(r"[<>!]$|['(]", name):
            raise UsageError(f"--derive takes NAME=EXPR, not {quote(item)}.")
        if name.lower() in map(str.lower, derive):
            raise UsageError(f"--derive: {quote(name)} is given twice.")
        derive[name] = text
    return derive


def further_models(settings: Settings) -> tuple[FurtherModel, ...]:
    return tuple(_further_model(text, settings) for text in settings.also)


def _further_model(text: str, settings: Settings) -> FurtherModel:
    keys = [field.name for field in dataclasses.fields(FurtherModel)]
    # A column's name may hold a comma, but hardly one that a key follows.
    parts = [part.partition("=") for part in re.split(r",\s*(?=\w+\s*=)", text)]
    given: dict[str, Any] = {key.strip(): value.strip() for key, _, value in parts}
    if len(given) < len(parts) or not given.get("response") or given.keys() - {*keys}:
        raise UsageError(
            f"--also takes response=COL, and may add {', '.join(keys[1:])}, each once; not"
            f" {quote(text)}."
        )
    if (name := given.get("family")) is not None:
        if name not in FAMILIES:
            raise UsageError(
                f"--also: the family must be one of {', '.join(FAMILIES)}, not {quote(name)}."
            )
        is_powered = name == Tweedie.name and settings.variance_power
        given["family"] = Tweedie(is_powered) if is_powered else FAMILIES[name]
    return FurtherModel(**given)


def _stated_family(settings: Settings) -> Family | None:
    if settings.variance_power is not None:
        if settings.family == Tweedie.name:
            return Tweedie(settings.variance_power)
        # A step with a family of its own leaves the config's behind, with its power.
        is_meant = "variance_power" in settings.explicit or "family" not in settings.explicit
        if is_meant and not any(Tweedie.name in text for text in settings.also):
            raise UsageError("--variance-power needs --family tweedie.")
    return FAMILIES[settings.family] if settings.family else None


def with_known_family(settings: Settings, known: Family | None) -> Settings:
    """On a file made for the tweedie family, --family and --variance-power each do alone."""
    if not isinstance(known, Tweedie):
        return settings
    if settings.family == known.name and settings.variance_power is None:
        return dataclasses.replace(settings, variance_power=known.variance_power)
    if settings.family is None and settings.variance_power is not None:
        explicit = settings.explicit | (
            {"family"} if "variance_power" in settings.explicit else set()
        )
        return dataclasses.replace(settings, family=known.name, explicit=explicit)
    return settings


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
