"""All that is kept of a table, and the accumulator that builds it from pieces, shards or days."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass

import pyarrow as pa

from squashcli import limits
from squashcli.columns.assign import too_many_levels
from squashcli.columns.classes import (
    ALL,
    Outcome,
    check_class_count,
    classify,
    is_undecided,
    settle,
)
from squashcli.columns.frame import STRATA, Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, quote
from squashcli.numerics.families import QUASIPOISSON
from squashcli.numerics.parallel import each
from squashcli.scan.holdout import Holdout
from squashcli.sums.exact import Sums
from squashcli.sums.pilot import GIVEN, Pilot
from squashcli.sums.pilot_fit import FIT_ROWS, fit_pilot, needs_pilot
from squashcli.sums.pool import SLACK, Pool, Rates, join, pool_rates
from squashcli.sums.provenance import FileRead
from squashcli.sums.summarise import check_size, summarise, surveyed
from squashcli.sums.warnings import is_count
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.storage.dictionary_text import decoded_rows

_MOST_PARTS, _ROOM_BYTES = 256, 200 << 20  # of the pool, between thinnings
_GROWTH = 1.8  # of the rows, from one fit of the pilot to the next


@dataclass(frozen=True)
class Moments:
    roles: Roles
    sums: Sums
    pool: Pool
    pool_size: int
    uniform_rate: float  # every row with key < weight * this is in the pool
    seed: int
    sources: tuple[FileRead, ...]
    held_out: int = 0
    holdout: Holdout | None = None
    filtered_out: int = 0  # by --where

    @property
    def rows(self) -> int:
        return round(self.sums.rows.sum())

    @property
    def outcome(self) -> Outcome:
        outcome = settle(self.sums.classes, self.roles)
        if self.roles.may_be_money and not is_count(self.sums, self.roles):
            return dataclasses.replace(outcome, family=QUASIPOISSON)
        return outcome


def level_limit(key: str, roles: Roles) -> int:
    is_found = key in roles.predictors and not (roles.predictors_named or key in roles.categorical)
    return limits.FOUND_LEVELS if is_found else limits.LEVELS


def label_keys(roles: Roles) -> list[str]:
    crossed = (term.parts(roles.labels)[1] for term in roles.terms)
    keys = [*(term.key for term in crossed if term), *([STRATA] if roles.strata else [])]
    return list(dict.fromkeys([*keys, *roles.also_labels]))


class Accumulator:
    """Takes sums and pools in a fixed order, and holds a few pools' worth of rows at most.

    Rows that came without a pilot are all held, so that they can be summed again with one.
    """

    def __init__(
        self,
        roles: Roles,
        size: int,
        sums: Sums,
        pool: Pool,
        dialect: Dialect = TYPED,
        with_pilot: bool = True,
        is_brief: bool = False,
    ) -> None:
        self.is_brief = is_brief  # its sums are for a pilot's fit alone
        self.roles, self.size, self.sums, self.dialect = roles, size, sums, dialect
        self.terms = len(roles.terms)
        self.pools = [pool]
        self.pilot: Pilot | None = None
        self.fitted_at = 0.0  # the rows that the pilot has seen; inf where it is final
        self.precisions: dict[str, int] = {}
        self.needs_pilot = with_pilot and needs_pilot(roles)
        self.awaits_pilot = self.needs_pilot and lacks_pilot(sums, pool)
        self.least_held = 0  # rows, as the last thinning left them

    @property
    def rows(self) -> int:
        return round(self.sums.rows.sum())

    def rates(self, final: bool = False) -> Rates:
        return pool_rates(self.sums, self.roles, self.size, self.terms, final)

    def add(self, sums: Sums, pool: Pool) -> None:
        keys = sorted({*self.sums.pilots, *sums.pilots})
        self._set_pilots(keys)
        self.sums = self.sums.merge(sums.with_pilots(keys))
        known = [name for name in self.sums.classes if name is not None]
        if is_undecided(self.roles) and (len(known) > 2 or (ALL in known and len(known) > 1)):
            self.sums = self.sums.regroup([name and ALL for name in self.sums.classes])
        self._check_limits()
        self.pools.append(pool.with_pilots(keys))
        if self._is_full() and not self.awaits_pilot:
            self.pools = self._thinned(self._given_up(), self.rates(), SLACK)
            self.least_held = sum(map(len, self.pools))

    def _is_full(self) -> bool:
        """Thinning seldom is quicker, and wide rows cannot afford it."""
        rows = sum(map(len, self.pools))
        if len(self.pools) > _MOST_PARTS:
            return True
        if rows <= 1.4 * max(self.size, self.least_held):
            return False
        held = sum(pool.bytes_held for pool in self.pools)
        return rows > 3 * self.size or held > _ROOM_BYTES

    def _set_pilots(self, keys: list[str]) -> None:
        if tuple(keys) != self.sums.pilots:
            self.sums = self.sums.with_pilots(keys)
            self.pools = [pool.with_pilots(keys) for pool in self.pools]

    def take_stock(self) -> float:
        """Bring up to date what decides how the next pieces are summed. Returns the factor by
        which the table may grow before that is worth doing again."""
        self.precisions = {name: bands.precision for name, bands in self.sums.bands.items()}
        self.refit_pilot()
        return 2 if self.needs_pilot and self.fitted_at < math.inf else 8

    def refit_pilot(self) -> None:
        """Fit the rows so far, once they are more than the pool holds and have grown enough."""
        if self.needs_pilot and self.rows > max(self.size, _GROWTH * self.fitted_at):
            self.use_pilot(self.fitted_pilot(), self.rows)

    def fitted_pilot(self) -> Pilot:
        rates = pool_rates(self.sums, self.roles, min(self.size, FIT_ROWS), self.terms)
        pool = join(self._thinned(_runs(self.pools, self.size), rates, 1.0))
        frame = read_frame(pool.rows, self.roles, self.dialect)
        return fit_pilot(self.sums, pool, frame, self.roles, self.pilot)

    def use_pilot(self, pilot: Pilot, rows_seen: float) -> None:
        self.pilot, self.fitted_at = pilot, rows_seen
        if self.awaits_pilot and pilot.models and self.rows:
            self.sums, pool = self.piloted(self.sums, join(self.pools))
            self.pools = [pool]
        self.awaits_pilot = False

    def piloted(self, before: Sums, pool: Pool) -> tuple[Sums, Pool]:
        """A pool that holds all its table's rows, summed again with the pilot."""
        assert self.pilot
        frame = read_frame(pool.rows, self.roles, self.dialect, is_lazy=True)
        frame, surveys, linear = surveyed(frame, self.pilot)
        residuals = self.pilot.residuals(frame, self.roles, linear)
        values = dict(sorted((pool.pilot | residuals).items()))
        sums = summarise(
            frame,
            classify(frame, self.roles),
            self.roles,
            values,
            surveys=surveys,
            precisions={name: bands.precision for name, bands in before.bands.items()},
            is_brief=self.is_brief,
        )
        return sums, dataclasses.replace(pool, pilot=values)

    def _check_limits(self) -> None:
        check_class_count(self.sums.classes, self.roles)
        for key in label_keys(self.roles):
            limit, levels = level_limit(key, self.roles), self.sums.levels.get(key)
            if levels is not None and len(levels.names) <= limit:
                continue
            if limit == limits.LEVELS:
                name = "--strata" if key == STRATA else quote(key.removeprefix("="))
                raise DataError(f"{name} has more than the limit of {limit:,} levels.")
            self.roles = self.roles.without({key: too_many_levels(limit)})
        self.sums = self.sums.select(self.sums.numbers, label_keys(self.roles))
        level_count = sum(len(levels.names) for levels in self.sums.levels.values())
        check_size(len(self.sums.classes), len(self.sums.numbers), level_count)

    def _given_up(self) -> list[list[Pool]]:
        runs, self.pools = _runs(self.pools, self.size), []
        return runs

    def _thinned(self, runs: list[list[Pool]], rates: Rates, slack: float) -> list[Pool]:
        """Each run is emptied in its turn, so that the old rows and the new are never all held."""
        # Most columns decide no row's chance, and need not be parsed again.
        rates = rates.for_levels(self.sums.levels)
        deciding = {rates.numbers[place] for place in rates.deciding(self.sums.ranges())}
        idle = {*rates.numbers, *self.sums.levels} - deciding - {*rates.levels}

        def read(rows: pa.Table) -> Frame:
            return read_frame(rows, self.roles, self.dialect, without=idle)

        def thinned(run: list[Pool]) -> Pool:
            pool = join(run).thinned(rates, read, self.roles, slack)
            run.clear()
            return dataclasses.replace(pool, rows=pool.rows.combine_chunks())

        return list(each(thinned, runs))

    def finish(self) -> tuple[Pool, float]:
        """The pool, and its uniform rate."""
        if self.awaits_pilot:
            self.refit_pilot()
        rates = self.rates(final=True)
        pool = join(self._thinned(self._given_up(), rates, 1.0))
        rows = decoded_rows(pool.rows)
        # Floats in one chunk serve as arrays without a second copy.
        columns = [c.combine_chunks() if c.type == pa.float64() else c for c in rows.columns]
        return dataclasses.replace(pool, rows=pa.table(columns, rows.schema)), rates.uniform


def lacks_pilot(sums: Sums, pool: Pool) -> bool:
    """Whether all the rows are in the pool, and no pilot but a given one was summed."""
    is_whole = len(pool) == round(sums.rows.sum()) and bool((pool.inclusion == 1).all())
    return is_whole and all(key.startswith(GIVEN) for key in sums.pilots)


def _runs(pools: list[Pool], size: int) -> list[list[Pool]]:
    """Small pools together, so that the cost of a piece does not outlive it."""
    runs: list[list[Pool]] = []
    for pool in pools:
        if not runs or max(len(pool), sum(map(len, runs[-1]))) >= size // 8:
            runs.append([])
        runs[-1].append(pool)
    return runs
