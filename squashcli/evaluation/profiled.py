"""An input of `profile`: its moments, and the rows that stand in where those lack a sum."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.design.pool_calibration import calibrate_pool
from squashcli.design.pool_replicates import pool_replicates
from squashcli.design.weighted_pool import design_weighted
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
    made_with: Roles | None = None  # the roles of the table from which a squash came

    @property
    def table_roles(self) -> Roles:
        """The roles by which the table behind this input would be read."""
        roles, made_with = self.moments.roles, self.made_with
        if self.squash:
            roles = roles.unsquashed(made_with)
        if made_with is None:
            return roles
        fields = "predictors_named", "ignore", "match", "strata", "also"
        return dataclasses.replace(roles, **{name: getattr(made_with, name) for name in fields})

    @property
    def columns(self) -> list[str]:
        return self.moments.pool.rows.column_names

    def by(self, factor: Factor) -> ByColumn:
        return ByColumn.of(factor, self.moments.roles, self.moments.pool.rows)

    def one_way(self, by: ByColumn) -> tuple[OneWay, WeightedRows | None]:
        """The rows from which the table is estimated come with it, unless it is exact."""
        if exact := self._exact(by):
            return exact, None
        rows = self.squash or self._pool
        return rows.one_way(by), rows

    def distribution(self, by: ByColumn) -> tuple[OneWay, float]:
        """The column's weights, and the count of rows that they are worth."""
        if exact := self._exact(by):
            return exact, self.moments.rows
        weights = self.sample.weights
        return self.sample.one_way(by), weights.sum() ** 2 / (weights @ weights)

    def _exact(self, by: ByColumn) -> OneWay | None:
        return None if self.squash else exact_one_way(self.moments, by)

    @functools.cached_property
    def sample(self) -> WeightedRows:
        """Rows that stand for the table, without the cost of calibrating them."""
        if self.squash:
            return self.squash
        moments, pool = self.moments, design_weighted(self.moments)
        return WeightedRows.of(pool.pool.rows, moments.roles, moments.outcome, pool.weights)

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
