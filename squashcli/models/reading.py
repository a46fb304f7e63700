"""One read of a GLM's table: its quadratic, its tally, and the rows that check the quadratic.

During the first read the coefficients move towards the fit whenever the rows read have doubled.
They move only then, with no piece in flight, so the threads change no result.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli import limits
from squashcli.columns.frame import Frame
from squashcli.errors import quote
from squashcli.models.check_rows import CheckRows
from squashcli.models.layout import Layout
from squashcli.models.model import Encoding
from squashcli.models.rows import CountedRows, Fitting, Read, Unforeseen, check_classes
from squashcli.models.tally import Responses, Tally
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.newton import Penalty, Totals, direction
from squashcli.numerics.sampling.keys import piece_generator
from squashcli.numerics.surrogate import Surrogate, calibrated, draw_checks
from squashcli.scan.batch import Batch

CHECKS = 25_000  # rows, for each doubling of the first read; a later read takes four times as many
_CROWDED = 3000  # dense coefficients, beyond which it pays to start again with another long label
_LONGEST_MOVE = 2.0  # of a coefficient, at one pause
_CHECKS_PER_COLUMN = 50  # in a later read, as far as memory allows
_SMALL_MOVE = 0.3
_PIECE_BLOCK = 1 << 18  # rows; a piece has one thread, and each block its own tables to reduce
_CHANCE_MOVES = 3, 20  # times the coefficients, plus: a greater chi-square shows a sorted table


@dataclass(frozen=True)
class RowCounts:
    rows: int = 0  # that are neither filtered out nor held out
    unknown: int = 0  # of those, the ones without a response
    held_out: int = 0
    filtered_out: int = 0
    digests: tuple[str, ...] = ()  # of the pieces from which a holdout was drawn

    @classmethod
    def of(cls, batch: Batch, unknown: int = 0) -> RowCounts:
        kept, held = len(batch.rows), 0 if batch.is_held is None else int(batch.is_held.sum())
        stored = len(batch.selection.stored) if batch.selection else kept
        digests = tuple(filter(None, [batch.holdout_digest]))
        return cls(kept - held, unknown, held, stored - kept, digests)

    @property
    def stored(self) -> int:
        return self.rows + self.held_out + self.filtered_out

    def __add__(self, other: RowCounts) -> RowCounts:
        return RowCounts(**{name: value + vars(other)[name] for name, value in vars(self).items()})


@dataclass(frozen=True, kw_only=True)
class Reading:
    layout: Layout
    tally: Tally
    anchor: Floats
    totals: Totals  # at the anchor, of each row's quadratic
    checks: tuple[CheckRows, ...] = ()
    counts: RowCounts = RowCounts()

    @classmethod
    def of(
        cls, layout: Layout, responses: Responses, rows: glm.Observations, anchor: Floats
    ) -> Reading:
        family = layout.encoding.family
        totals, sums = glm.totals_and_margins(family, rows, anchor, responses.values)
        return cls(layout=layout, tally=responses.tally(rows.x, sums), anchor=anchor, totals=totals)

    def on(self, layout: Layout) -> Reading:
        """Express the same sums in other columns."""
        if layout.blocks == self.layout.blocks:
            return dataclasses.replace(self, layout=layout)
        change = layout.map_from(self.layout)
        for_classes = change.repeated(layout.encoding.responses, self.layout.columns.width)
        return dataclasses.replace(
            self,
            layout=layout,
            tally=self.tally.mapped(change),
            anchor=for_classes.of_coefficients(self.anchor),
            totals=self.totals.mapped(for_classes),
        )

    def at(self, anchor: Floats) -> Reading:
        totals = self.totals.moved(anchor - self.anchor)
        return dataclasses.replace(self, anchor=anchor, totals=totals)

    def __add__(self, other: Reading) -> Reading:
        layout = self.layout.joined(other.layout)
        ours = self.on(layout)
        theirs = other.on(layout).at(ours.anchor)
        names = ("tally", "totals", "checks", "counts")
        return dataclasses.replace(ours, **{n: vars(ours)[n] + vars(theirs)[n] for n in names})

    def surrogate(self, is_pinned: Mask) -> Surrogate:
        checks, family = CheckRows.stack(self.checks), self.layout.encoding.family
        rows, chances, about = self.layout.observe(checks.rows), checks.chances, checks.eta
        return Surrogate(
            family=family,
            quadratic=self.totals,
            anchor=self.anchor,
            checks=calibrated(family, rows, chances, about, self.totals),
            chances=chances,
            about=about,
            is_pinned=is_pinned,
        )


@dataclass(frozen=True, kw_only=True)
class _PieceReading:
    layout: Layout
    beta: Floats
    is_first: bool  # so the layout may grow
    checks: float  # the rows wanted from `among` rows
    among: float
    emphasis: Floats | float = 1.0  # on each column's check rows
    is_spoiled: bool = False

    def __call__(self, batch: Batch) -> Reading | Layout:
        """Return only the layout, where it has outgrown its choice of a long label."""
        layout, beta = self.layout, self.beta
        frame = batch.frame(layout.encoding.roles).take(batch.training)
        if self.is_first and (layout := layout.grown(frame)) is not self.layout:
            change = layout.map_from(self.layout)
            change = change.repeated(layout.encoding.responses, self.layout.columns.width)
            beta = change.of_coefficients(beta)
        if self.is_spoiled or (self.is_first and _is_outgrown(layout)):
            return layout
        responses = _shared_responses(batch, layout.encoding, frame)
        counted = dataclasses.replace(responses.rows, frame=frame.take(responses.rows.at))
        rows = dataclasses.replace(layout.observe(counted), block_rows=_PIECE_BLOCK)
        reading, checks = Reading.of(layout, responses, rows, beta), []
        if len(rows) and not layout.encoding.family.is_linear:
            count = self.checks * len(rows) / max(self.among, len(rows))
            # From the piece's own sums, or files with the same order of rows would draw alike.
            mark = f"{batch.index} {reading.tally.margins[0].round(6).tolist()}".encode()
            rng = piece_generator(0, mark, "checks")
            squares = reading.tally.squares / self.emphasis
            at, chances = draw_checks(rows, responses.emphasis, squares, count, rng)
            checks.append(CheckRows.of(counted, at, chances, rows.take(at).eta(beta)))
        counts = RowCounts.of(batch, counted.unknown)
        return dataclasses.replace(reading, checks=tuple(checks), counts=counts)


def _shared_responses(batch: Batch, encoding: Encoding, frame: Frame) -> Responses:
    roles = encoding.roles
    columns = (
        (roles.response, roles.exposure, roles.trials),
        roles.weight_columns,
        roles.kind_weights,
    )
    meanings = tuple(tuple(name and roles.meaning(name) for name in names) for names in columns)
    if (key := (encoding.outcome, meanings)) not in batch.shared:
        counted = CountedRows.of(encoding, frame)
        if counted.unknown:
            check_classes(encoding, frame)
        batch.shared[key] = Responses(encoding, counted)
    return batch.shared[key]


def _is_outgrown(layout: Layout) -> bool:
    if layout.dense_width <= _CROWDED and not layout.long:
        return False
    best = layout.with_best_long()
    best.check_width(is_final=False)
    return layout.dense_width > max(_CROWDED, best.dense_width)


@dataclass(frozen=True)
class Guide:
    """The fit to a sample, from which the first read starts."""

    reading: Reading  # of the sample, at its fit
    penalty: Callable[[Reading], Penalty]  # one that keeps every coefficient finite
    dispersion: float  # of a score, for each unit of curvature


class _Reader:
    def __init__(
        self, work: _PieceReading, guide: Guide | None, found_labels: frozenset[str]
    ) -> None:
        self.work, self.guide, self.found_labels = work, guide, found_labels
        self.reading: Reading | None = None
        self.outgrown: Layout | None = None

    def add(self, part: Reading | Layout) -> None:
        layout = part if isinstance(part, Layout) else part.layout
        if self.outgrown is None and isinstance(part, Reading):
            self.reading = part if self.reading is None else self.reading + part
            layout = self.reading.layout
        for block in layout.blocks:
            if block.term in self.found_labels and block.width > limits.FOUND_LEVELS + 1:
                raise Unforeseen(f"{quote(block.term)} has over {limits.FOUND_LEVELS:,} levels")
        if self.outgrown or isinstance(part, Layout) or _is_outgrown(layout):
            self.outgrown = (self.outgrown or layout).joined(layout)
            self.outgrown.with_best_long().check_width(is_final=False)
            self.work = dataclasses.replace(self.work, is_spoiled=True)

    def pause(self) -> None:
        if self.reading is None or self.outgrown:
            return
        if not self.reading.layout.encoding.family.is_linear:  # its quadratic holds everywhere
            self.reading = self._moved(self.reading)
        layout, beta, rows = self.reading.layout, self.reading.anchor, self.reading.counts.rows
        self.work = dataclasses.replace(self.work, layout=layout, beta=beta, among=rows)

    def _moved(self, reading: Reading) -> Reading:
        """Move to the fit of the sample and the rows so far, unless those are unlike the table."""
        assert self.guide
        sample = self.guide.reading.on(reading.layout)
        both = reading + sample
        step = direction(both.totals, both.anchor, self.guide.penalty(both))[0]
        beta = both.anchor + step.clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        move, (factor, more) = beta - sample.anchor, _CHANCE_MOVES
        by_chance = self.guide.dispersion * (factor * len(move) + more)
        return reading.at(beta) if move @ (sample.totals.hessian @ move) < by_chance else reading


def first_reading(
    guide_for: Callable[[Layout], Guide], layout: Layout, found_labels: frozenset[str]
) -> Fitting[Reading]:
    """`found_labels` are the terms that are left out if they prove to have too many levels."""
    while True:
        guide = guide_for(layout.with_best_long())
        start = guide.reading
        work = _PieceReading(
            layout=start.layout, beta=start.anchor, is_first=True, checks=CHECKS, among=0
        )
        reader = _Reader(work, guide, found_labels)
        yield Read(functools.partial(getattr, reader, "work"), reader.add, reader.pause)
        if reader.outgrown is None:
            assert reader.reading
            return reader.reading
        layout = reader.outgrown


def next_reading(
    layout: Layout, beta: Floats, rows: int, moves: Floats, is_pinned: Mask
) -> Fitting[Reading]:
    """The coefficients that made the largest `moves` are the likeliest to move again."""
    moves = np.where(is_pinned, 0, moves).reshape(-1, layout.columns.width)
    for block, span in layout.spans():
        if block.reference:  # if the reference moves, all the other levels seem to
            moves[:, span] -= np.median(moves[:, span], 1, keepdims=True)
    emphasis = 1 + (np.abs(moves * ~is_pinned.reshape(moves.shape)).max(0) / _SMALL_MOVE) ** 2
    checks = max(4 * CHECKS, min(_CHECKS_PER_COLUMN * layout.columns.width, 12 * CHECKS))
    work = _PieceReading(
        layout=layout, beta=beta, is_first=False, checks=checks, among=rows, emphasis=emphasis
    )
    reader = _Reader(work, None, frozenset())
    yield Read(lambda: work, reader.add)
    assert reader.reading
    return reader.reading
