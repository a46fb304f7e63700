"""One model's rows among a batch's, where models with unlike expressions share a read."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from squashcli.errors import RowError
from squashcli.scan.batch import Batch
from squashcli.scan.holdout import Holdout

if TYPE_CHECKING:
    from squashcli.tables.expressions.derived_table import Derivation

T = TypeVar("T")


@dataclass(frozen=True)
class View:
    derivation: Derivation | None = None
    holdout: Holdout | None = None

    def run(
        self, works: Sequence[Callable[[Batch], T]], batch: Batch
    ) -> tuple[list[T], tuple[str, ...]]:
        """Each work's result on these rows, and the warnings of their expressions."""
        selection = None
        if self.derivation:
            rows, selection = self.derivation.apply(batch.rows)
            batch = dataclasses.replace(batch, rows=rows, selection=selection)
        try:
            batch = self.holdout.draw(batch) if self.holdout else batch
            values = [work(batch) for work in works]
        except RowError as error:
            raise selection.located(error) if selection else error from None
        return values, selection.warnings if selection else ()

    def without_record(self) -> View:
        """Forget the holdout's pieces, to read parts of a table that are none of them."""
        return View(
            self.derivation, self.holdout and dataclasses.replace(self.holdout, pieces=None)
        )
