"""The one read of a table that makes its moments."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping

import pyarrow as pa

from squashcli.columns.assign import Declaration, assign_roles
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.columns.warnings import note_idle_codes
from squashcli.errors import DataError, StartsWithText, listing, quote
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan, scan
from squashcli.sums.exact import Sums
from squashcli.sums.moments import Accumulator, Moments
from squashcli.sums.piece import Summariser, empty_total, next_work
from squashcli.sums.pilot import GivenPilot
from squashcli.sums.provenance import ReadLog
from squashcli.sums.spread import spread_pilot
from squashcli.tables.output.writers import Write
from squashcli.tables.schema.inference import HeadColumn
from squashcli.tables.schema.typed_rows import typed_rows
from squashcli.tables.storage.arrow_types import is_text

HeldWriter = Callable[[], contextlib.AbstractContextManager[Write]]


def take_moments(
    over: Scan,
    declared: Declaration,
    seed: int,
    pool_size: int,
    held_writer: HeldWriter | None = None,
    given_pilot: Callable[[Roles], GivenPilot] | None = None,
    with_pilot: bool = True,
    with_bands: bool = True,
) -> Moments:
    """`held_writer` opens the output that takes the rows set aside. A pilot is of use only
    where the pool will be calibrated, and bands there or in a profile."""
    table, reporter = over.table, over.reporter
    late_text: list[str] = []
    while True:
        roles, columns = assign_roles(table, declared, reporter, late_text)
        given = given_pilot(roles) if given_pilot else None
        total = empty_total(table, roles, pool_size, with_pilot)
        try:
            return _read(over, total, columns, seed, held_writer, given, with_bands)
        except DataError as error:
            name = _first_seen_as_text(error.__cause__, columns, total.sums)
            if name is None or name in late_text or not table.can_reread:
                raise
            reporter.note(
                f"{quote(name)} is empty at first and then text, so the read starts anew."
            )
            late_text.append(name)


def _first_seen_as_text(
    cause: BaseException | None, columns: Mapping[str, HeadColumn], sums: Sums
) -> str | None:
    if not isinstance(cause, StartsWithText) or cause.column not in sums.numbers:
        return None
    is_unseen = columns[cause.column].kind == "empty" and not sums.has_values(cause.column)
    return cause.column if is_unseen else None


def _read(
    over: Scan,
    total: Accumulator,
    columns: Mapping[str, HeadColumn],
    seed: int,
    held_writer: HeldWriter | None,
    given: GivenPilot | None,
    with_bands: bool,
) -> Moments:
    table, reporter = over.table, over.reporter
    missing = {name: total.roles.codes(name) for name in columns}

    def typed(rows: pa.Table) -> pa.Table:
        return typed_rows(rows, columns, missing, table.dialect, total.roles.fold_case)

    # The roles of the start, or a piece's digest would depend on when a label was given up.
    roles = total.roles

    first = Summariser(
        roles, seed, total.size, total.terms, bool(held_writer), given=given, with_bands=with_bands
    )
    if total.awaits_pilot and (pilot := spread_pilot(over, roles, seed, total.size)):
        total.use_pilot(pilot, math.inf)

    def make_work() -> Summariser:
        return next_work(first, total)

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
        roles=total.roles,
        sums=total.sums,
        pool=pool,
        pool_size=total.size,
        uniform_rate=uniform_rate,
        seed=seed,
        sources=log.files(reporter),
        held_out=held,
        holdout=holdout,
        filtered_out=filtered_out,
    )


def _report_kept_text(
    rows: pa.Table, columns: Mapping[str, HeadColumn], roles: Roles, reporter: Reporter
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
