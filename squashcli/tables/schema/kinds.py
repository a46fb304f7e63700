"""The schema of a run: what kind of value each column holds, however a file stores it."""

from __future__ import annotations

import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from squashcli.errors import DataError, quote

Kind = Literal[
    "number",
    "float",  # a number that a model of format 2 never took for whole in an expression
    "code",  # digits that a number would not keep, such as 00123
    "flag",
    "text",
    "date",
    "timestamp",
    "instant",  # a timestamp with a zone
    "duration",
    "time",  # a time of day, or a date in a spelling that leaves the day open
    "nested",
    "empty",  # the head holds no value, so the kind is still open
]
NUMERIC: tuple[Kind, ...] = ("code", "number", "float", "flag", "empty")  # spelled as numbers
MOMENTS: tuple[Kind, ...] = ("instant", "timestamp", "date")
TEMPORAL: tuple[Kind, ...] = (*MOMENTS, "duration", "time")
_WIDEST_FIRST: tuple[Kind, ...] = ("nested", "text", "time", *MOMENTS, "duration", *NUMERIC)


@dataclass(frozen=True)
class Schema:
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    # Made from a file of format 1 or 2, which kept only a few kinds. Its columns are read as they
    # were then: by each table's head, with a float32 or a timestamp spelled as it is stored.
    is_legacy: bool = False

    @property
    def binding(self) -> dict[str, Kind]:
        """The kinds that hold for any other table, whatever its head shows."""
        return {
            name: kind
            for name, kind in self.kinds.items()
            if (kind == "float" if self.is_legacy else kind != "empty")
        }

    def with_kinds(self, kinds: Mapping[str, Kind]) -> Schema:
        return Schema({**self.kinds, **kinds}, self.is_legacy)

    def merge(self, other: Schema) -> Schema:
        """The schema of two tables' rows together: each column has the wider of its kinds."""
        kinds = {}
        for name in {**self.kinds, **other.kinds}:
            # A legacy schema lists all that it spelled as numbers.
            both = (s.kinds.get(name, "text" if s.is_legacy else "empty") for s in (self, other))
            kinds[name] = min(both, key=_WIDEST_FIRST.index)
        return Schema(kinds, self.is_legacy or other.is_legacy)

    def check_alike(self, other: Schema, name: str, file: str) -> None:
        """Refuse a column that holds dates in one table and numbers in the other."""
        kinds = {self.binding.get(name), other.binding.get(name)}
        if kinds & {*MOMENTS} and kinds & {*NUMERIC}:
            raise DataError(
                f"{quote(name)} holds dates in some files and numbers in others, from {file}. Save"
                " it in one way, or --derive a date with strptime."
            )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        if not {*stored["kinds"].values()} <= {*typing.get_args(Kind)}:
            raise ValueError("its schema has an unknown kind")
        return cls(dict(stored["kinds"]), bool(stored["is_legacy"]))
