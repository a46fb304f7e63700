"""A column as --by reads it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import pyarrow as pa

from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.errors import UsageError, quote
from squashcli.evaluation.one_way import Grouping, OneWay, Values, grouping
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.inference import describe
from squashcli.tables.schema.kinds import TEMPORAL, Kind


@dataclass(frozen=True)
class ByColumn:
    factor: Factor  # the column alone, or its bands
    roles: Roles
    kind: Kind

    @classmethod
    def of(cls, factor: Factor, roles: Roles, head: pa.Table, dialect: Dialect = TYPED) -> ByColumn:
        name = factor.column
        kind = roles.schema.binding.get(name)
        column = cls(
            factor, roles, kind or describe(name, head[name], roles.codes(name), dialect).kind
        )
        if column.kind == "nested":
            raise UsageError(f"--by: {quote(name)} holds neither numbers nor text.")
        if column.is_label and not factor.is_plain:
            raise UsageError(f"--by {quote(factor)}: {quote(name)} holds labels, not numbers.")
        return column

    @property
    def name(self) -> str:
        return self.factor.column

    @property
    def is_date(self) -> bool:
        return self.kind in TEMPORAL

    @property
    def is_label(self) -> bool:
        roles = self.roles
        if self.name in roles.columns or self.name in roles.categorical:
            return self.name in roles.labels or self.name in roles.categorical
        return self.kind not in ("number", "float", "empty", *TEMPORAL)

    def values(self, rows: pa.Table, dialect: Dialect = TYPED) -> Values:
        meaning = self.roles.meaning(self.name)
        if meaning.kind is None and self.kind == "number":
            meaning = replace(meaning, kind=self.kind)
        return (meaning.labels if self.is_label else meaning.numbers)(rows[self.name], dialect)

    def grouping(self, table: OneWay) -> Grouping:
        return grouping(table, self.factor, self.is_date)
