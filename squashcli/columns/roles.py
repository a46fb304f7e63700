"""What each column is for. Roles travel in every file, so a later step needs no options."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from squashcli.columns.terms import Term, column_term, parse_term
from squashcli.numerics.families import Family, family_from_json
from squashcli.tables.schema.kinds import Schema
from squashcli.tables.schema.meaning import Meaning

FOLD_COLUMN = "squash_fold"
WEIGHT_COLUMN = "squash_weight"
# The roles that name one column, and those that name several.
COLUMN_ROLES = ("response", "exposure", "trials", "weights", "split_by")
COLUMN_LIST_ROLES = ("predictors", "ignore", "categorical", "strata")
# Columns of weights, each with its kind, which is None where nobody has stated it.
WeightKinds = Mapping[str, str | None]


@dataclass(frozen=True)
class FurtherModel:
    """One of --also: another response on the same predictors."""

    response: str
    family: Family | None = None  # None leaves it to the response's values
    exposure: str | None = None
    weights: str | None = None  # of the rows in this model alone, beside the table's
    weight_kind: str | None = field(default=None, compare=False)  # it changes no sum

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in (self.response, self.exposure, self.weights) if name)

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, value in vars(self).items() if value)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"family": self.family and self.family.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> FurtherModel:
        names = {key: value and str(value) for key, value in stored.items() if key != "family"}
        return cls(family=stored["family"] and family_from_json(stored["family"]), **names)


@dataclass(frozen=True)
class Roles:
    response: str | None = None
    family: Family | None = None  # as declared or implied; None leaves it to the response's values
    positive: str | None = None
    exposure: str | None = None
    weights: str | None = None
    further_weights: tuple[str, ...] = ()  # multiply `weights`, as --weights does a squash's
    weight_kind: str | None = None  # frequency, variance or survey; None counts as frequency
    # The columns whose product is the variance or survey weight. The rest of a row's weight, such
    # as a squash's own part, is a frequency.
    kind_weights: tuple[str, ...] = ()
    predictors: tuple[str, ...] = ()
    predictors_named: bool = False  # by the user, so none may be left out
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()  # columns that are read as labels
    schema: Schema = field(default_factory=Schema)
    match: tuple[str, ...] = ()
    knots: dict[str, tuple[float, ...]] = field(default_factory=dict)  # see columns/knots.py
    strata: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()  # codes for every column
    missing_in: dict[str, tuple[str, ...]] = field(default_factory=dict)
    fold_case: bool = False
    max_missing: float | None = None
    power: str | None = None
    impute: str | None = None
    holdout: float | None = None
    split_by: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # column: reason
    trials: str | None = None
    also: tuple[FurtherModel, ...] = ()
    may_be_money: bool = False  # only an exposure implied poisson; the values may say otherwise

    where: tuple[str, ...] = ()  # conditions, all of which a row meets
    derive: dict[str, str] = field(default_factory=dict)  # name: expression, in order
    holdout_where: str | None = None

    @property
    def has_holdout(self) -> bool:
        return self.holdout is not None or self.holdout_where is not None

    @property
    def columns(self) -> tuple[str, ...]:
        """All that have a role."""
        single = filter(None, (getattr(self, role) for role in COLUMN_ROLES))
        return tuple(
            dict.fromkeys(
                [
                    *single,
                    *self.weight_kinds,
                    *self.term_columns,
                    *self.also_columns,
                    *self.strata,
                ]
            )
        )

    def codes(self, column: str) -> tuple[str, ...]:
        return self.missing + self.missing_in.get(column, ())

    def meaning(self, column: str) -> Meaning:
        return Meaning(
            column,
            kind=self.schema.kinds.get(column),
            codes=self.codes(column),
            fold_case=self.fold_case,
            is_categorical=column in self.categorical,
            is_legacy=self.schema.is_legacy,
        )

    @functools.cached_property
    def written_terms(self) -> tuple[Term, ...]:
        """The predictors, then the further terms."""
        terms = [*map(column_term, self.predictors), *map(parse_term, self.match)]
        return tuple(dict.fromkeys(terms))

    @functools.cached_property
    def terms(self) -> tuple[Term, ...]:
        """Return the terms that a frame holds: the written ones, at the knots."""
        return tuple(
            dict.fromkeys(t for term in self.written_terms for t in term.fixed(self.knots))
        )

    @property
    def term_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(f.column for term in self.written_terms for f in term.factors))

    @property
    def weight_columns(self) -> tuple[str, ...]:
        return () if self.weights is None else (self.weights, *self.further_weights)

    @property
    def weight_kinds(self) -> WeightKinds:
        others = self.weight_kind and "frequency"
        kinds = dict.fromkeys(self.weight_columns, others)
        return kinds | dict.fromkeys(self.kind_weights, self.weight_kind)

    def with_weights(self, columns: Iterable[str], kinds: WeightKinds) -> Roles:
        """A row's weight becomes the product of `columns`.

        `kinds` may name further columns: those that a squash's weights hold already. Survey
        weights outrank variance weights, as their errors are right for both.
        """
        names, stated = tuple(dict.fromkeys(columns)), {*kinds.values()}
        kind = next((kind for kind in ("survey", "variance") if kind in stated), None)
        return dataclasses.replace(
            self,
            weights=next(iter(names), None),
            further_weights=names[1:],
            weight_kind=kind or ("frequency" if stated == {"frequency"} else None),
            kind_weights=tuple(name for name in kinds if kinds[name] in ("survey", "variance")),
        )

    @property
    def also_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for model in self.also for name in model.columns))

    @property
    def also_labels(self) -> tuple[str, ...]:
        """The further responses that are read as labels."""
        return tuple(model.response for model in self.also if model.response in self.labels)

    def bare(self) -> Roles:
        """Return roles that read the response alone, with its exposure and trials."""
        return self.cleared("predictors", "match", "strata", "also").with_weights((), {})

    def unsquashed(self, made_with: Roles | None) -> Roles:
        """The roles of a run on a squash, with the weights of the table that it came from."""
        held = made_with.weight_columns if made_with else ()
        names = [*held, *(name for name in self.weight_kinds if name != self.weights)]
        names = [name for name in dict.fromkeys(names) if name != WEIGHT_COLUMN]
        weights = next(iter(names), None)
        return dataclasses.replace(self, weights=weights, further_weights=tuple(names[1:]))

    def cleared(self, *fields: str) -> Roles:
        """Reset these fields to their defaults."""
        blank = Roles()
        return dataclasses.replace(self, **{name: getattr(blank, name) for name in fields})

    def only(self, *fields: str) -> Roles:
        """Reset all other fields to their defaults."""
        return Roles(**{name: getattr(self, name) for name in fields})

    def without(self, reasons: dict[str, str]) -> Roles:
        kept = tuple(name for name in self.predictors if name not in reasons)
        return dataclasses.replace(self, predictors=kept, left_out=self.left_out | reasons)

    def to_json(self) -> dict[str, Any]:
        family, also = self.family and self.family.to_json(), [m.to_json() for m in self.also]
        return dataclasses.asdict(self) | {"family": family, "also": also}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Roles:
        """Raises TypeError or ValueError on what `to_json` did not make."""
        values: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()
        }
        values["missing_in"] = {k: tuple(v) for k, v in stored["missing_in"].items()}
        values["knots"] = {k: tuple(map(float, v)) for k, v in stored.get("knots", {}).items()}
        family = values.pop("family")
        also = tuple(map(FurtherModel.from_json, values.pop("also", ())))
        if "schema" in values:
            schema = Schema.from_json(values.pop("schema"))
        else:
            schema = Schema(dict.fromkeys(values.pop("numeric_labels"), "number"), is_legacy=True)
        roles = cls(**values)
        for name, blank in vars(cls()).items():
            value = getattr(roles, name)
            if name == "schema":
                continue
            if blank is None:
                wanted = float if name in ("max_missing", "holdout") else str
                is_fine = value is None or isinstance(value, wanted)
            else:
                is_fine = isinstance(value, type(blank)) and (
                    isinstance(value, bool) or all(isinstance(item, str) for item in value)
                )
            if not is_fine:
                raise TypeError(f"its {name} is not valid")
        family = family and family_from_json(family)
        return dataclasses.replace(roles, family=family, also=also, schema=schema)


def operand_meaning(column: str, readers: Sequence[Roles]) -> Meaning:
    """What these roles say of a column that an expression reads. The table gives its kind."""
    current = [roles for roles in readers if not roles.schema.is_legacy]
    return Meaning(
        column,
        codes=tuple(dict.fromkeys(code for roles in readers for code in roles.codes(column))),
        fold_case=any(roles.fold_case for roles in current),
        is_categorical=any(column in roles.categorical for roles in current),
    )
