"""The rows on which `roc` and `evaluate` try models: a table, its holdout, or a pool."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from squashcli.columns.classes import class_places, classify
from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import RowError
from squashcli.models.model import Model
from squashcli.numerics.arrays import Floats
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan
from squashcli.sums.moments import Moments
from squashcli.tables.cells import to_numbers

T = TypeVar("T")


@dataclass(frozen=True)
class Cases:
    """Some rows of the trial."""

    batch: Batch
    pool_weights: Floats | None = None

    def frame(self, roles: Roles) -> Frame:
        return self.batch.frame(roles).take(self.batch.judged)

    def numbers(self, name: str, roles: Roles) -> Floats:
        batch = self.batch
        return to_numbers(batch.rows[name], name, roles.codes(name), batch.dialect)[batch.judged]

    def weights(self, frame: Frame) -> Floats:
        weights = frame.row_weights
        return weights if self.pool_weights is None else weights * self.pool_weights


@dataclass(frozen=True)
class _OnPiece(Generic[T]):
    work: Callable[[Cases], T]

    def __call__(self, batch: Batch) -> T:
        return self.work(Cases(batch))


@dataclass(frozen=True)
class Trial:
    name: str
    columns: list[str]
    roles: Roles  # the response, the weights and the missing codes
    models: list[Model]  # each reads its predictors and its exposure
    data: Scan | Moments

    def parts(self, work: Callable[[Cases], T]) -> Iterator[T]:
        if isinstance(self.data, Moments):
            try:
                yield work(Cases(Batch(self.data.pool.rows), _pool_weights(self.data)))
            except RowError as error:
                raise error.within(self.name) from None
            return
        yield from self.data.map(_OnPiece(work))

    def describe(self) -> dict[str, Any]:
        holdout = None if isinstance(self.data, Moments) else self.data.holdout
        return {
            "response": self.roles.response,
            "weights": self.roles.weights,
            "further_weights": self.roles.further_weights or None,
            "holdout": (holdout and holdout.share) or None,
            "holdout_where": holdout and holdout.where,
        }


def _pool_weights(moments: Moments) -> Floats:
    """One over each row's chance, scaled to each class's exact weight."""
    frame, sums = read_frame(moments.pool.rows, moments.roles), moments.sums
    places = class_places(classify(frame, moments.roles), sums.classes)
    found = np.bincount(places, moments.pool.design_weights(frame), len(sums.classes))
    return (sums.weight / np.where(found > 0, found, 1))[places] / moments.pool.inclusion
