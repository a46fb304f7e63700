"""The one read of a table that makes its moments."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.assign import Declaration, assign_roles
from squashcli.columns.classes import check_class_count, classify
from squashcli.columns.doubts import note_idle_codes
from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.errors import DataError, StartsWithText, listing, quote
from squashcli.numerics.sampling.keys import piece_generator
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch
from squashcli.scan.identity import fingerprint, role_digest
from squashcli.scan.pieces import Scan, scan
from squashcli.sums.exact import Sums
from squashcli.sums.moments import Accumulator, Moments, level_limit
from squashcli.sums.pilot import GivenPilot, Pilot
from squashcli.sums.pilot_fit import FIT_ROWS
from squashcli.sums.pool import SLACK, Pool, Rates, pool_rates, taken
from squashcli.sums.provenance import ReadLog
from squashcli.sums.summarise import occurring, summarise, surveyed
from squashcli.tables.cells import is_text
from squashcli.tables.kinds import Column
from squashcli.tables.output import Write
from squashcli.tables.parquet_file import PIECE_CELLS
from squashcli.tables.table import SPREAD_PARTS, Table, load
from squashcli.tables.typed import typed_rows

HeldWriter = Callable[[], contextlib.AbstractContextManager[Write]]
# Of a table, read twice for the pilot. The pool's error goes as one over its root, at any size.
_SPREAD_SHARE = 1 / 16
_FEWEST_SPREAD_ROWS = 5_000  # with fewer, the table's first rows make a better pilot


@dataclass(frozen=True)
class Part:
    sums: Sums
    pool: Pool
    digest: str
    rough_digest: bytes
    holdout_digest: str | None
    held_count: int
    held_rows: pa.Table | None


@dataclass(frozen=True)
class Summariser:
    """The work on one piece."""

    roles: Roles
    seed: int
    size: int
    terms: int
    keeps_held_rows: bool
    rates: Rates | None = None  # of the pieces so far, which turn most rows away at once
    repeat: int = 0  # of earlier pieces with the same digest, whose keys this one must not share
    pilot: Pilot | None = None
    given: GivenPilot | None = None
    precisions: dict[str, int] | None = None  # of the bands so far
    keeps_all: bool = False  # as they await a pilot
    is_brief: bool = False  # for a pilot's fit alone

    def __call__(self, batch: Batch) -> Part:
        frame, surveys = surveyed(read_frame(batch.rows, self.roles, batch.dialect, is_lazy=True))
        mark = fingerprint(batch)
        digest = role_digest(mark, frame, surveys)
        keys = piece_generator(self.seed, f"{digest} {self.repeat}".encode(), "pool").random(
            frame.size
        )
        rows, held_rows = batch.rows, None
        if (held := batch.is_held) is not None:
            held_rows = rows.filter(held) if self.keeps_held_rows else None
            # Read again, so that not even a range has seen the rows set aside.
            rows, keys = rows.filter(~held), keys[~held]
            frame, surveys = surveyed(read_frame(rows, self.roles, batch.dialect, is_lazy=True))
        frame = self._without_overflow(frame)
        classes = occurring(classify(frame, self.roles))
        check_class_count(classes.names, self.roles)
        pilot = self.pilot.residuals(frame, self.roles) if self.pilot else {}
        pilot = dict(sorted((pilot | (self.given(batch, frame) if self.given else {})).items()))
        sums = summarise(
            frame,
            classes,
            self.roles,
            pilot,
            surveys=surveys,
            precisions=self.precisions,
            is_brief=self.is_brief,
        )
        keep = np.ones(frame.size, bool)
        if self.rates is not None and not self.keeps_all:
            keep = keys < SLACK * self.rates.inclusion(frame, classes)
        if keep.sum() > self.size / 2 and not self.keeps_all:
            own = pool_rates(sums, self.roles, self.size, self.terms)
            keep &= keys < SLACK * own.inclusion(frame, classes)
        # Copying most of a piece costs more than leaving its other rows to the next thinning.
        at = slice(None) if keep.sum() >= 0.7 * len(keep) else np.flatnonzero(keep)
        pool = Pool(
            rows if isinstance(at, slice) else taken(rows, at),
            keys[at],
            np.ones(len(keys[at])),
            {key: values[at] for key, values in pilot.items()},
        )
        return Part(
            sums,
            pool,
            digest,
            _rough_digest(mark, sums),
            batch.holdout_digest,
            batch.rows.num_rows - frame.size,
            held_rows,
        )

    def _without_overflow(self, frame: Frame) -> Frame:
        """Without labels that have too many levels. The accumulator sees the lack."""
        labels = {
            key: column
            for key, column in frame.labels.items()
            if len(column.names) <= 1 + level_limit(key, self.roles)
        }
        return dataclasses.replace(frame, labels=labels)


def _rough_digest(mark: bytes, sums: Sums) -> bytes:
    """As format 1 had it, so that old moments know the same data in new ones."""
    means = sums.mean()[: len(sums.numbers) - len(sums.pilots)]
    firsts = [sums.rows, means, *(levels.weight.ravel() for levels in sums.levels.values())]
    return mark + " ".join(f"{value:.11g}" for value in np.concatenate(firsts)).encode()


def take_moments(
    over: Scan,
    declared: Declaration,
    seed: int,
    pool_size: int,
    held_writer: HeldWriter | None = None,
    given_pilot: Callable[[Roles], GivenPilot] | None = None,
) -> Moments:
    """`held_writer` opens the output that takes the rows set aside."""
    table, reporter = over.table, over.reporter
    late_text: list[str] = []
    while True:
        roles, columns = assign_roles(table, declared, reporter, late_text)
        given = given_pilot(roles) if given_pilot else None
        total = _empty_total(table, roles, pool_size)
        try:
            return _read(over, total, columns, seed, held_writer, given)
        except DataError as error:
            name = _first_seen_as_text(error.__cause__, columns, total.sums)
            if name is None or name in late_text or not table.can_reread:
                raise
            reporter.note(
                f"{quote(name)} is empty at first and then text, so the read starts anew."
            )
            late_text.append(name)


def _empty_total(table: Table, roles: Roles, size: int) -> Accumulator:
    nothing = table.blank
    frame = read_frame(nothing, roles)
    sums = summarise(frame, classify(frame, roles), roles)
    return Accumulator(roles, size, sums, Pool(nothing, np.zeros(0), np.zeros(0)), table.dialect)


def _next_work(first: Summariser, total: Accumulator) -> Summariser:
    rates = total.rates() if total.sums.classes else None
    return dataclasses.replace(
        first,
        rates=rates,
        pilot=total.pilot,
        precisions=total.precisions,
        keeps_all=total.awaits_pilot,
    )


def _spread_pilot(over: Scan, roles: Roles, seed: int, pool_size: int) -> Pilot | None:
    """From a pass over parts from all over the table, which may be sorted.

    None for a pipe, for a table that fits in the pool, and where the parts hold bad data, which
    the pass itself will report by its row.
    """
    table = over.table
    most_rows = SPREAD_PARTS * PIECE_CELLS // (4 * len(table.schema))
    total = _empty_total(table, roles, FIT_ROWS)
    first = Summariser(roles, seed, total.size, total.terms, False, is_brief=True)

    def take_stock() -> float:
        total.take_stock()
        return 2 if total.pilot is None else 8  # the last fit mends what the early ones lack

    try:
        parts = table.spread(most_rows, _SPREAD_SHARE) if table.can_reread else []
        if not parts:
            return None
        rows = load(parts[0], table.schema)[0].num_rows
        if rows * (table.size or 0) <= pool_size * parts[0].size:
            return None
        # In this order the first few are spread too.
        parts = [parts[at] for at in sorted(range(len(parts)), key=lambda at: f"{at:016b}"[::-1])]
        quietly = dataclasses.replace(over, reporter=Reporter())
        for done in scan(quietly, lambda: _next_work(first, total), parts, take_stock):
            if done.value.sums.classes:
                total.add(done.value.sums, done.value.pool)
        return total.fitted_pilot() if total.rows >= _FEWEST_SPREAD_ROWS else None
    except DataError:
        return None


def _first_seen_as_text(
    cause: BaseException | None, columns: Mapping[str, Column], sums: Sums
) -> str | None:
    if not isinstance(cause, StartsWithText) or cause.column not in sums.numbers:
        return None
    is_unseen = columns[cause.column].kind == "empty" and not sums.has_values(cause.column)
    return cause.column if is_unseen else None


def _read(
    over: Scan,
    total: Accumulator,
    columns: Mapping[str, Column],
    seed: int,
    held_writer: HeldWriter | None,
    given: GivenPilot | None,
) -> Moments:
    table, reporter = over.table, over.reporter
    missing = {name: total.roles.codes(name) for name in columns}

    def typed(rows: pa.Table) -> pa.Table:
        return typed_rows(rows, columns, missing, table.dialect, total.roles.fold_case)

    # The roles of the start, or a piece's digest would depend on when a label was given up.
    roles = total.roles

    first = Summariser(roles, seed, total.size, total.terms, bool(held_writer), given=given)
    if total.awaits_pilot and (pilot := _spread_pilot(over, roles, seed, total.size)):
        total.use_pilot(pilot, math.inf)

    def make_work() -> Summariser:
        return _next_work(first, total)

    log, holdout_digests = ReadLog(), []
    held = filtered_out = 0
    nothing = table.blank
    with held_writer() if held_writer else contextlib.nullcontext(lambda rows: None) as write:
        for done in scan(over, make_work, pause=total.take_stock):
            part = done.value
            if repeat := log.seen[part.digest]:
                part = done.again(dataclasses.replace(make_work(), repeat=repeat))
            if part.holdout_digest:
                holdout_digests.append(part.holdout_digest)
            if part.sums.classes:
                total.add(part.sums, part.pool)
            if rows := round(part.sums.rows.sum()) + part.held_count:
                log.add(done.source, part.digest, part.rough_digest, rows)
            if part.held_rows is not None and part.held_rows.num_rows:
                write(typed(part.held_rows))
            held += part.held_count
            filtered_out += done.filtered_out
        if not held:
            write(typed(nothing))
    pool, uniform_rate = total.finish()
    if WEIGHT_COLUMN not in table.schema.names:  # a squash has nulls in their place
        note_idle_codes(pool.rows, roles, table.dialect, reporter)
    pool = dataclasses.replace(pool, rows=typed(pool.rows))
    pa.default_memory_pool().release_unused()  # or the next step's memory comes on top
    if table.dialect.is_untyped:
        _report_kept_text(pool.rows, columns, total.roles, reporter)
    holdout = over.holdout.drawn(table.stored_names, holdout_digests) if over.holdout else None
    return Moments(
        total.roles,
        total.sums,
        pool,
        total.size,
        uniform_rate,
        seed,
        log.files(reporter),
        held,
        holdout,
        filtered_out,
    )


def _report_kept_text(
    rows: pa.Table, columns: Mapping[str, Column], roles: Roles, reporter: Reporter
) -> None:
    names = [
        name
        for name, column in columns.items()
        if column.kind == "number" and is_text(rows[name].type) and name not in roles.categorical
    ]
    if names:
        reporter.warn(
            f"written as text, since a number would not keep every cell as it is: {listing(names)}."
        )
