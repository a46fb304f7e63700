"""The work on one piece of the pass."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import check_class_count, classify
from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.numerics.sampling.keys import piece_generator
from squashcli.scan.batch import Batch
from squashcli.scan.identity import fingerprint, role_digest
from squashcli.sums.exact import Sums
from squashcli.sums.moments import Accumulator, level_limit
from squashcli.sums.pilot import GivenPilot, Pilot
from squashcli.sums.pool import SLACK, Pool, Rates, pool_rates, taken
from squashcli.sums.summarise import Surveyed, occurring, summarise, surveyed
from squashcli.tables.table import Table


@dataclass(frozen=True)
class PieceSums:
    sums: Sums
    pool: Pool
    digest: str
    rough_digest: bytes
    holdout_digest: str | None
    held_count: int
    held_rows: pa.Table | None


@dataclass(frozen=True)
class Summariser:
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
    with_bands: bool = True

    def __call__(self, batch: Batch) -> PieceSums:
        batch = dataclasses.replace(batch, rows=batch.rows.combine_chunks())

        def read(rows: pa.Table) -> Surveyed:
            return surveyed(read_frame(rows, self.roles, batch.dialect, is_lazy=True), self.pilot)

        frame, surveys, linear = read(batch.rows)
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
            frame, surveys, linear = read(rows)
        frame = self._without_overflow(frame)
        classes = occurring(classify(frame, self.roles))
        check_class_count(classes.names, self.roles)
        pilot = self.pilot.residuals(frame, self.roles, linear) if self.pilot else {}
        pilot = dict(sorted((pilot | (self.given(batch, frame) if self.given else {})).items()))
        sums = summarise(
            frame,
            classes,
            self.roles,
            pilot,
            surveys=surveys,
            precisions=self.precisions,
            is_brief=self.is_brief,
            with_bands=self.with_bands,
        )
        keep = np.ones(frame.size, bool)
        if self.rates is not None and not self.keeps_all:
            keep = keys < SLACK * self.rates.for_levels(sums.levels).inclusion(frame, classes)
        if keep.sum() > self.size / 2 and not self.keeps_all:
            piece_rates = pool_rates(sums, self.roles, self.size, self.terms)
            keep &= keys < SLACK * piece_rates.inclusion(frame, classes)
        # Copying most of a piece costs more than leaving its other rows to the next thinning.
        at = slice(None) if keep.sum() >= 0.7 * len(keep) else np.flatnonzero(keep)
        pool = Pool(
            rows if isinstance(at, slice) else taken(rows, at),
            keys[at],
            np.ones(len(keys[at])),
            {key: values[at] for key, values in pilot.items()},
        )
        return PieceSums(
            sums=sums,
            pool=pool,
            digest=digest,
            rough_digest=_rough_digest(mark, sums),
            holdout_digest=batch.holdout_digest,
            held_count=batch.rows.num_rows - frame.size,
            held_rows=held_rows,
        )

    def _without_overflow(self, frame: Frame) -> Frame:
        """Drop the labels that have too many levels. The accumulator sees the lack."""
        labels = {
            key: column
            for key, column in frame.labels.items()
            if len(column.names) <= 1 + level_limit(key, self.roles)
        }
        return dataclasses.replace(frame, labels=labels)


def _rough_digest(mark: bytes, sums: Sums) -> bytes:
    """Digest as format 1 did, so that old moments know the same data in new ones."""
    means = sums.mean()[: len(sums.numbers) - len(sums.pilots)]
    firsts = [sums.rows, means, *(levels.weight.ravel() for levels in sums.levels.values())]
    return mark + " ".join(f"{value:.11g}" for value in np.concatenate(firsts)).encode()


def empty_total(
    table: Table, roles: Roles, size: int, with_pilot: bool = True, is_brief: bool = False
) -> Accumulator:
    nothing = table.blank
    frame = read_frame(nothing, roles)
    sums = summarise(frame, classify(frame, roles), roles)
    return Accumulator(
        roles=roles,
        size=size,
        sums=sums,
        pool=Pool(nothing, np.zeros(0), np.zeros(0)),
        dialect=table.dialect,
        with_pilot=with_pilot,
        is_brief=is_brief,
    )


def next_work(first: Summariser, total: Accumulator) -> Summariser:
    rates = total.rates() if total.sums.classes else None
    return dataclasses.replace(
        first,
        rates=rates,
        pilot=total.pilot,
        precisions=total.precisions,
        keeps_all=total.awaits_pilot,
    )
