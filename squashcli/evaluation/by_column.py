"""A column as --by reads it."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.errors import UsageError, quote
from squashcli.evaluation.one_way import Grouping, OneWay, Values, grouping
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.inference import describe
from squashcli.tables.schema.labels import to_labels
from squashcli.tables.schema.numbers import to_numbers


@dataclass(frozen=True)
class ByColumn:
    factor: Factor  # the column alone, or its bands
    roles: Roles
    kind: str  # as tables/kinds.py has them

    @classmethod
    def of(cls, factor: Factor, roles: Roles, head: pa.Table, dialect: Dialect = TYPED) -> ByColumn:
        name = factor.column
        own = cls(factor, roles, describe(name, head[name], roles.codes(name), dialect).kind)
        if own.kind == "nested":
            raise UsageError(f"--by: {quote(name)} holds neither numbers nor text.")
        if own.is_label and not factor.is_plain:
            raise UsageError(f"--by {quote(factor)}: {quote(name)} holds labels, not numbers.")
        return own

    @property
    def name(self) -> str:
        return self.factor.column

    @property
    def is_label(self) -> bool:
        roles = self.roles
        if self.name in roles.columns or self.name in roles.categorical:
            return self.name in roles.labels or self.name in roles.categorical
        return self.kind not in ("number", "empty", "date")

    def values(self, rows: pa.Table, dialect: Dialect = TYPED) -> Values:
        cells, codes = rows[self.name], self.roles.codes(self.name)
        if not self.is_label:
            return to_numbers(cells, self.name, codes, dialect)
        is_numeric = self.name in self.roles.numeric_labels or self.kind == "number"
        return to_labels(cells, codes, dialect, is_numeric, self.roles.fold_case)

    def grouping(self, table: OneWay) -> Grouping:
        return grouping(table, self.factor, self.kind == "date")
