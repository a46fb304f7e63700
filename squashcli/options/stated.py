"""The roles that options state."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from squashcli.columns.roles import COLUMN_LIST_ROLES, COLUMN_ROLES, FurtherModel, Roles
from squashcli.columns.terms import Factor, column_term, parse_term, parse_terms, split_outside
from squashcli.errors import UsageError, nearest, quote
from squashcli.numerics.families import FAMILIES, Tweedie
from squashcli.options.table import WEIGHT_KINDS, Settings

_PLAIN = (
    "weight_kind", "positive", "fold_case", "max_missing", "power", "impute", "holdout",
    "holdout_where", "where",
)  # fmt: skip
ROLE_OPTIONS = frozenset((*COLUMN_ROLES, *COLUMN_LIST_ROLES, *_PLAIN)) | {
    "family",
    "variance_power",
    "match",
    "also",
    "derive",
    "missing",
}
_NO_ROLES = Roles()


@dataclass(frozen=True)
class StatedRoles:
    """The roles that a run's options state, and who stated each."""

    roles: Roles  # what is not stated has its default
    by_flag: frozenset[str] = frozenset()  # or by the command's section of the config
    by_config: frozenset[str] = frozenset()  # only by the top of the config
    variance_power: float | None = None
    further: FurtherModel | None = None  # the --also model that this run is about

    def __contains__(self, field: str) -> bool:
        return field in self.by_flag or field in self.by_config

    @property
    def fields(self) -> list[str]:
        """The fields of Roles that are stated."""
        return [field.name for field in dataclasses.fields(Roles) if field.name in self]

    def over(self, stored: Roles = _NO_ROLES) -> Roles:
        """Each role from its flag, else the config, else the input file, else its default.

        `stored` are the roles that the input file brings. Flags beat the config in `Settings`.
        """
        roles = replace(stored, **{name: getattr(self.roles, name) for name in self.fields})
        if isinstance(roles.family, Tweedie):
            if self.variance_power is not None:
                return replace(roles, family=Tweedie(self.variance_power))
            return replace(roles, family=stored.family) if _is_tweedie(stored) else roles
        # A step with a family of its own leaves the config's behind, with its power.
        is_meant = "variance_power" in self.by_flag or "family" not in self.by_flag
        if self.variance_power and is_meant and not any(map(_is_tweedie, self.roles.also)):
            raise UsageError("--variance-power needs --family tweedie.")
        return roles

    def stating(self, **values: Any) -> StatedRoles:
        """State these fields of Roles, as if flags had given them."""
        return replace(
            self,
            roles=replace(self.roles, **values),
            by_flag=self.by_flag | {*values},
            by_config=self.by_config - {*values},
        )

    def without(self, *fields: str) -> StatedRoles:
        return replace(
            self,
            roles=self.roles.cleared(*({*fields} - {"variance_power"})),
            by_flag=self.by_flag - {*fields},
            by_config=self.by_config - {*fields},
            variance_power=None if "variance_power" in fields else self.variance_power,
        )

    def without_config(self, *fields: str) -> StatedRoles:
        """Drop those of the options that only the top of the config states."""
        return self.without(*(self.by_config & {*fields}))


def _is_tweedie(model: Roles | FurtherModel) -> bool:
    return isinstance(model.family, Tweedie)


def split_names(items: Iterable[str], columns: Collection[str]) -> tuple[str, ...]:
    """A value that is exactly a column's name is that column, commas and all."""
    parts = [part for item in items for part in ([item] if item in columns else item.split(","))]
    return tuple(dict.fromkeys(part if part in columns else part.strip() for part in parts))


def stated_roles(
    settings: Settings, columns: Collection[str], skipped: Collection[str] = ()
) -> StatedRoles:
    """`skipped` are options that are not meant for this input."""
    given = (settings.given & ROLE_OPTIONS) - {*skipped}
    values = {name: getattr(settings, name) for name in given - {"variance_power"}}
    for name in given & {*COLUMN_LIST_ROLES}:
        values[name] = split_names(values[name], columns)
    if "family" in given:
        values["family"] = FAMILIES[values["family"]]
    if "match" in given:
        values["match"] = tuple(map(str, parse_terms(settings.match, columns)))
    if "also" in given:
        values["also"] = tuple(_further_model(text, settings) for text in settings.also)
    if "derive" in given:
        values["derive"] = derived_columns(settings.derive)
    by_flag = given & settings.explicit
    if "missing" in given:
        values["missing"], values["missing_in"] = _missing_codes(settings, columns)
        given |= {"missing_in"}
        by_flag |= {"missing_in"} if "missing" in by_flag else set()
    power = settings.variance_power if "variance_power" in given else None
    return StatedRoles(Roles(**values), by_flag, given - by_flag, power)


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


def _further_model(text: str, settings: Settings) -> FurtherModel:
    keys = [field.name for field in dataclasses.fields(FurtherModel)]
    # A column's name may hold a comma, but hardly one that a key follows.
    parts = [part.partition("=") for part in re.split(r",\s*(?=[\w-]+\s*=)", text)]
    given: dict[str, Any] = {
        key.strip().replace("-", "_"): value.strip() for key, _, value in parts
    }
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
    if "weights" in given:
        given.setdefault("weight_kind", settings.weight_kind)
    elif "weight_kind" in given:
        raise UsageError(f"--also: weight_kind needs weights=COL, in {quote(text)}.")
    if (kind := given.get("weight_kind")) not in (None, *WEIGHT_KINDS):
        raise UsageError(
            f"--also: weight_kind must be one of {', '.join(WEIGHT_KINDS)}, not {quote(kind)}."
        )
    return FurtherModel(**given)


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
    return general, {str(column): listed for column, listed in codes.items()}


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
