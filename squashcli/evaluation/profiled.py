"""An input of `profile`: its moments, and the rows that stand in where those lack a sum."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.design.pool_calibration import calibrate_pool
from squashcli.design.pool_replicates import pool_replicates
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import OneWay
from squashcli.evaluation.profiles import WeightedRows, exact_one_way
from squashcli.reporting import Reporter
from squashcli.sums.moments import Moments


@dataclass(frozen=True)
class Profiled:
    name: str
    moments: Moments
    reporter: Reporter
    squash: WeightedRows | None = None
    table_roles: Roles | None = None  # for a squash: those by which its table would be read

    @property
    def columns(self) -> list[str]:
        return self.moments.pool.rows.column_names

    def by(self, factor: Factor) -> ByColumn:
        return ByColumn.of(factor, self.moments.roles, self.moments.pool.rows)

    def one_way(self, by: ByColumn) -> tuple[OneWay, WeightedRows | None]:
        """Also the rows from which it is estimated, unless it is exact."""
        if self.squash is None and (exact := exact_one_way(self.moments, by)):
            return exact, None
        rows = self.squash or self._pool
        return rows.one_way(by), rows

    @functools.cached_property
    def _pool(self) -> WeightedRows:
        moments, pool = self.moments, calibrate_pool(self.moments, self.reporter)
        for lapse in pool.lapses:
            self.reporter.warn(lapse)
        if len(pool.weights) < moments.rows:
            self.reporter.note(
                f"columns that {self.name} has no sums by are estimated from its pool of"
                f" {len(pool.weights):,} rows."
            )
        places, rng = np.arange(len(pool.weights)), np.random.default_rng(0)
        replicates = pool_replicates(pool, places, pool.weights, rng)
        return WeightedRows.of(
            pool.pool.rows, moments.roles, moments.outcome, pool.weights, replicates
        )
