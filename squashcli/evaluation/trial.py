"""The rows on which `roc` and `evaluate` try models: a table, its holdout, or a pool."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import (
    ALL,
    Outcome,
    check_class_count,
    class_places,
    classify,
    is_undecided,
    settle,
)
from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, RowError, quote
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.differences import Draw, PoolDraw
from squashcli.evaluation.one_way import Values
from squashcli.models.model import Model
from squashcli.numerics.arrays import Floats
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan
from squashcli.sums.moments import Moments
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.labels import Labels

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
        return roles.meaning(name).numbers(batch.rows[name], batch.dialect)[batch.judged]

    def values(self, by: ByColumn) -> Values:
        values = by.values(self.batch.rows, self.batch.dialect)
        return (
            values.take(self.batch.judged)
            if isinstance(values, Labels)
            else values[self.batch.judged]
        )

    def weights(self, frame: Frame) -> Floats:
        weights = frame.row_weights
        return weights if self.pool_weights is None else weights * self.pool_weights

    def frequencies(self, frame: Frame) -> Floats:
        return frame.frequencies * (1 if self.pool_weights is None else self.pool_weights)


@dataclass(frozen=True)
class _OnPiece(Generic[T]):
    work: Callable[[Cases], T]

    def __call__(self, batch: Batch) -> T:
        return self.work(Cases(batch))


@dataclass(frozen=True)
class _Classes:
    roles: Roles

    def __call__(self, cases: Cases) -> set[str | None]:
        found = classify(cases.frame(self.roles), self.roles)
        return {found.names[code] for code in np.unique(found.codes)}


@dataclass(frozen=True)
class Trial:
    name: str
    columns: list[str]
    roles: Roles  # the response, the weights and the missing codes
    models: list[Model]  # each reads its predictors and its exposure
    data: Scan | Moments
    draw: Draw | None = None  # where the rows are a squash or a pool

    def parts(self, work: Callable[[Cases], T]) -> Iterator[T]:
        if isinstance(self.data, Moments):
            assert isinstance(self.draw, PoolDraw)
            try:
                yield work(Cases(Batch(self.data.pool.rows), self.draw.factors))
            except RowError as error:
                raise error.within(self.name) from None
            return
        yield from self.data.map(_OnPiece(work))

    @property
    def head(self) -> tuple[pa.Table, Dialect]:
        if isinstance(self.data, Moments):
            return self.data.pool.rows, TYPED
        return self.data.table.head, self.data.table.dialect

    @property
    def reading(self) -> Roles:
        """The roles by which a column of --by is read."""
        if not self.models:
            return self.roles
        return dataclasses.replace(self.models[0].roles, categorical=self.roles.categorical)

    def outcome(self) -> Outcome:
        """Without a model, and unless the family is one of numbers, this reads the rows."""
        roles = self.roles
        if self.models or (roles.family and not roles.family.has_classes):
            return self.models[0].outcome if self.models else Outcome(roles.family)
        names: set[str | None] = set()
        for found in self.parts(_Classes(roles)):
            names |= found
            if is_undecided(roles) and (ALL in names or len(names - {None}) > 2):
                return settle((ALL,), roles)
            check_class_count(tuple(names), roles)
        outcome = settle(tuple(names), roles)
        if len(outcome.classes) < 2:
            raise DataError(f"{self.name}: {quote(roles.response)} has fewer than two values.")
        return outcome

    def describe(self) -> dict[str, Any]:
        holdout = None if isinstance(self.data, Moments) else self.data.holdout
        return {
            "response": self.roles.response,
            "weights": self.roles.weights,
            "further_weights": self.roles.further_weights or None,
            "holdout": (holdout and holdout.share) or None,
            "holdout_where": holdout and holdout.where,
        }


def pool_draw(moments: Moments) -> PoolDraw:
    """A row weighs one over its chance, scaled to its class's exact weight."""
    frame, sums, pool = read_frame(moments.pool.rows, moments.roles), moments.sums, moments.pool
    places = class_places(classify(frame, moments.roles), sums.classes)
    found = np.bincount(places, pool.design_weights(frame), len(sums.classes))
    factors = (sums.weight / np.where(found > 0, found, 1))[places] / pool.inclusion
    return PoolDraw(
        factors=factors,
        weights=factors * frame.row_weights,
        inclusion=pool.inclusion,
        classes=places,
    )
