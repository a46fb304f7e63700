"""What the input of a fit is: a table, or squashes."""

from __future__ import annotations

from dataclasses import dataclass

from squashcli.columns.roles import Roles
from squashcli.squashing.record import SquashRecord


@dataclass(frozen=True)
class Origin:
    is_squash: bool = False
    records: tuple[SquashRecord, ...] = ()  # one for each file, where all are Parquet squashes
    roles: Roles | None = None  # of the table that the first of those came from

    @property
    def only_record(self) -> SquashRecord | None:
        return self.records[0] if len(self.records) == 1 else None
