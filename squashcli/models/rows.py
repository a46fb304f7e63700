"""The rows that a model is fitted to, held in memory or read again for each sum over them.

A fit is a generator that yields a `Read` whenever it needs the table. So any number of fits can
share each read, and one in memory never yields.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import Frame
from squashcli.design.coded import coded_columns
from squashcli.design.matrix import Design
from squashcli.errors import quote
from squashcli.models.model import Encoding
from squashcli.numerics.arrays import Floats, Rows
from squashcli.numerics.glm import Observations
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan, scan
from squashcli.scan.views import View
from squashcli.tables.schema.dialect import TYPED, Dialect

T = TypeVar("T")
Work = Callable[[Batch], Any]  # for Dask it must pickle
_GROWTH = 2  # of the rows read, from one pause to the next


class Unforeseen(Exception):
    """The table holds something that its sample did not, and that changes the model."""


@dataclass(frozen=True)
class CountedRows:
    """The rows of a frame that have a response and a weight above zero."""

    at: Rows
    frame: Frame
    y: Floats
    weights: Floats  # times the trials
    offset: Floats
    unknown: int = 0  # the frame's other rows that have no response

    @classmethod
    def of(cls, encoding: Encoding, frame: Frame) -> CountedRows:
        roles, y = encoding.roles, encoding.outcome.targets(frame, encoding.roles)
        weights = frame.row_weights * frame.prior(roles) if roles.trials else frame.row_weights
        is_unknown = np.isnan(y[:, 0])
        is_counted = ~is_unknown & (weights > 0)
        at = slice(None) if is_counted.all() else np.flatnonzero(is_counted)
        frame = frame.take(at)
        return cls(at, frame, y[at], weights[at], frame.offset(roles), int(is_unknown.sum()))

    def observations(self, design: Design, long: str | None = None) -> Observations:
        """`long` is the term whose levels are eliminated."""
        terms = [block.term for block in design.blocks if block.label]
        x, place = coded_columns(design, self.frame, [long]), terms.index(long) if long else None
        return Observations(x, self.y, self.offset, self.weights, place)


def check_classes(encoding: Encoding, frame: Frame) -> None:
    """Raises Unforeseen for a class that the encoding lacks."""
    if frame.response is None:
        return
    outcome = encoding.outcome
    for code in np.flatnonzero(np.bincount(frame.response.codes)):
        name = outcome.name_of(frame.response.names[code])
        if name is not None and name not in outcome.classes:
            raise Unforeseen(
                f"{quote(encoding.roles.response)} has the further value {quote(name)}"
            )


@dataclass(frozen=True)
class Read:
    """What a fit asks of a read of the table."""

    make_work: Callable[[], Work]  # called for each piece
    add: Callable[[Any], None]  # takes the pieces' results, in order
    pause: Callable[[], None] | None = None  # called whenever the rows read have doubled


Fitting = Generator[Read, None, T]


@dataclass(frozen=True)
class _OnCountedRows:
    encoding: Encoding
    work: Callable[[CountedRows], Any]

    def __call__(self, batch: Batch) -> Any:
        frame = batch.frame(self.encoding.roles).take(batch.training)
        return self.work(CountedRows.of(self.encoding, frame))


@dataclass(frozen=True)
class FitRows:
    encoding: Encoding
    frame: Frame  # every row; with a stream, a weighted sample of them
    stream: Scan | None = None
    cells: pa.Table | None = None  # from which the frame was read
    dialect: Dialect = TYPED

    @functools.cached_property
    def counted(self) -> CountedRows:
        return CountedRows.of(self.encoding, self.frame)

    def summed(self, work: Callable[[CountedRows], T]) -> Fitting[T]:
        """The sum of the work over all rows."""
        if self.stream is None:
            return work(self.counted)
        total: list[Any] = []

        def add(part: T) -> None:
            total[:] = [total[0] + part if total else part]

        yield Read(lambda: _OnCountedRows(self.encoding, work), add)
        return total[0]

    def total(self, work: Callable[[CountedRows], T]) -> T:
        return run_fits(self.stream, [self.summed(work)])[0][0]


@dataclass(frozen=True)
class _AllWork:
    by_view: Sequence[tuple[View, list[Work]]]

    def __call__(self, batch: Batch) -> list[tuple[list[Any], tuple[str, ...]]]:
        return [view.run(works, batch) for view, works in self.by_view]


class _ProgressOnly(Reporter):
    """A later read would only repeat the notes of the first."""

    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self.progress = reporter.progress  # type: ignore[method-assign]


def run_fits(
    over: Scan | None,
    fits: Sequence[Fitting[T]],
    views: Sequence[View] = (),
) -> tuple[list[T], int]:
    """Each fit's result, and the reads that they shared. Each fit may have its view of the rows."""
    results: dict[int, T] = {}
    views, count = views or [View()] * len(fits), 0
    while True:
        reads: dict[int, Read] = {}
        for place, fit in enumerate(fits):
            try:
                if place not in results:
                    reads[place] = next(fit)
            except StopIteration as stop:
                results[place] = stop.value
        if not reads:
            return [results[place] for place in range(len(fits))], count
        assert over
        _read(over, [*reads.values()], [views[place] for place in reads])
        over, count = dataclasses.replace(over, reporter=_ProgressOnly(over.reporter)), count + 1


def _read(over: Scan, reads: list[Read], views: list[View]) -> None:
    pauses = [read.pause for read in reads if read.pause]

    def pause() -> float:
        for call in pauses:
            call()
        return _GROWTH

    by_view: dict[int, list[Read]] = {}  # equal views are made once
    for read, view in zip(reads, views, strict=True):
        by_view.setdefault(views.index(view), []).append(read)

    def make_work() -> _AllWork:
        return _AllWork([(views[at], [r.make_work() for r in own]) for at, own in by_view.items()])

    for done in scan(over, make_work, pause=pause if pauses else None):
        for own, (parts, warnings) in zip(by_view.values(), done.value, strict=True):
            for read, part in zip(own, parts, strict=True):
                read.add(part)
            for warning in warnings:
                over.reporter.warn(warning)
