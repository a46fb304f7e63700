"""A piece's rows, as the work on them gets them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.numerics.arrays import Mask, Rows
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.table import Selection


@dataclass(frozen=True)
class Batch:
    rows: pa.Table  # CSV cells are still text
    dialect: Dialect = TYPED
    index: int = 0  # the piece's place in its file
    partition: tuple[tuple[str, str | None], ...] = ()
    is_held: Mask | None = None  # the rows set aside, where there is a holdout
    holdout_digest: str | None = None  # what that draw rested on
    selection: Selection | None = None  # where the table has expressions
    shared: dict[Any, Any] = field(default_factory=dict, init=False)  # among the models of a read

    def frame(self, roles: Roles) -> Frame:
        """Read all the rows, so that an error names the right one."""
        return read_frame(self.rows, roles, self.dialect, decoded=self.shared)

    @property
    def training(self) -> Rows:
        return slice(None) if self.is_held is None else np.flatnonzero(~self.is_held)

    @property
    def judged(self) -> Rows:
        """The rows set aside, or all of them without a holdout."""
        return slice(None) if self.is_held is None else np.flatnonzero(self.is_held)
