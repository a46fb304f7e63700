"""All that is kept of a table, and the accumulator that builds it from pieces, shards or days."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import pyarrow as pa

from squashcli import limits
from squashcli.columns.assign import too_many_levels
from squashcli.columns.classes import ALL, Outcome, check_class_count, is_undecided, settle
from squashcli.columns.frame import STRATA, Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, quote
from squashcli.numerics.families import QUASIPOISSON
from squashcli.numerics.parallel import each
from squashcli.scan.holdout import Holdout
from squashcli.sums.doubts import is_count
from squashcli.sums.exact import Sums
from squashcli.sums.pool import SLACK, Pool, Rates, join, pool_rates
from squashcli.sums.provenance import FileRead
from squashcli.sums.summarise import check_size
from squashcli.tables.dialect import TYPED, Dialect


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
    """Takes sums and pools in a fixed order, and holds a few pools' worth of rows at most."""

    def __init__(self, roles: Roles, size: int, sums: Sums, dialect: Dialect = TYPED) -> None:
        self.roles, self.size, self.sums, self.dialect = roles, size, sums, dialect
        self.terms = len(roles.terms)
        self.pools: list[Pool] = []
        # Thinning seldom is quicker, and wide rows cannot afford it.
        self.room = size * (3 if self.terms < 100 else 2)
        self.thin_at: float = self.room

    def rates(self, final: bool = False) -> Rates:
        return pool_rates(self.sums, self.roles, self.size, self.terms, final)

    def add(self, sums: Sums, pool: Pool) -> None:
        self.sums = self.sums.merge(sums)
        known = [name for name in self.sums.classes if name is not None]
        if is_undecided(self.roles) and (len(known) > 2 or (ALL in known and len(known) > 1)):
            self.sums = self.sums.regroup([name and ALL for name in self.sums.classes])
        self._check_limits()
        self.pools.append(pool)
        if sum(map(len, self.pools)) > self.thin_at or len(self.pools) > 256:
            self._thin(self.rates(), SLACK)
            self.thin_at = max(self.room, 1.5 * sum(map(len, self.pools)))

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

    def _thin(self, rates: Rates, slack: float) -> None:
        # Most numbers decide no row's chance, and need not be parsed again.
        deciding = {rates.numbers[place] for place in rates.deciding(self.sums.ranges())}
        idle = set(rates.numbers) - deciding

        def read(rows: pa.Table) -> Frame:
            return read_frame(rows, self.roles, self.dialect, without=idle)

        runs = _runs(self.pools, self.size // 8)
        self.pools = list(
            each(lambda run: _whole(run).thinned(rates, read, self.roles, slack), runs)
        )

    def finish(self) -> tuple[Pool, float]:
        """The pool, and its uniform rate."""
        rates = self.rates(final=True)
        self._thin(rates, 1.0)
        return join(self.pools), rates.uniform


def _runs(pools: list[Pool], rows: int) -> list[list[Pool]]:
    """Small pools together, so that the cost of a piece does not outlive it."""
    runs: list[list[Pool]] = []
    for pool in pools:
        if not runs or max(len(pool), sum(map(len, runs[-1]))) >= rows:
            runs.append([])
        runs[-1].append(pool)
    return runs


def _whole(run: list[Pool]) -> Pool:
    pool = run[0] if len(run) == 1 else join(run)
    return dataclasses.replace(pool, rows=pool.rows.combine_chunks())
