"""An input of `profile` becomes its moments, and the rows that stand in where those lack a sum."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.design.pool_calibration import calibrate_pool
from squashcli.design.pool_replicates import pool_replicates
from squashcli.errors import DataError, listing
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import OneWay
from squashcli.evaluation.profiles import WeightedRows, exact_one_way
from squashcli.files.moments import merge_files
from squashcli.models.uncertainty import sampling_of
from squashcli.numerics.calibration.replicates import signs
from squashcli.options.stated import by_factors
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.requests.roles import declare, for_own_files, open_scan
from squashcli.requests.stored_moments import narrow
from squashcli.requests.table import feasible
from squashcli.requests.training import find_origin, model_roles
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments

_POOL = 1000  # a table is profiled by its sums, and its pool only shows the columns' types


@dataclass(frozen=True)
class Profiled:
    name: str
    moments: Moments
    reporter: Reporter
    squash: WeightedRows | None = None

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


def open_profiled(
    found: Input,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
    like: Roles | None = None,
) -> Profiled:
    """A plain table is read with the roles of `like`, as far as it has their columns."""
    if found.is_moments:
        profiled = Profiled(
            found.name, narrow(merge_files(found.sources, reporter), settings), reporter
        )
    else:
        profiled = _read(found, for_own_files(settings, found), reporter, stack, like)
    if not profiled.moments.sums.weight.any():
        raise DataError(f"{found.name} has no rows with a weight above zero.")
    return profiled


def _read(
    found: Input,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
    like: Roles | None,
) -> Profiled:
    like = None if found.squashes else like
    if like and (like.where or like.derive):
        found = found.rereadable(stack)
        like = feasible(like, found.table(settings, Reporter()).schema.names, reporter)
    table = found.table(settings, reporter, [like] if like else [])
    names = table.schema.names
    origin, settings = find_origin(found, table, settings)
    stated = _inherited(like, names, origin.is_squash) | model_roles(settings, origin, names)
    if settings.by and not origin.records:
        named = {factor.column for factor in by_factors(settings, names)} - {stated.get("response")}
        stated |= {"predictors": tuple(n for n in names if n in named), "ignore": ()}
    over = open_scan(table, settings, reporter, stack)
    size = sum(record.rows for record in origin.records) or (10**6 if origin.is_squash else _POOL)
    declared = declare(found, table, stated, reporter)
    moments = take_moments(over, declared, settings.seed, max(size, _POOL), with_pilot=False)
    if not origin.is_squash:
        return Profiled(found.name, moments, reporter)
    pool, sampling = moments.pool, sampling_of(origin, moments, reporter)
    weights = pool.design_weights(read_frame(pool.rows, moments.roles))
    replicates = sampling.replicates
    if sampling.kind == "upper bound":
        replicates = weights[:, None] * signs(len(weights), np.random.default_rng(0))
    scale = np.nan_to_num(sampling.rows_per_weight, nan=1.0)
    rows = WeightedRows.of(pool.rows, moments.roles, moments.outcome, weights * scale)
    rows = dataclasses.replace(rows, replicates=None if replicates is None else replicates * scale)
    return Profiled(found.name, moments, reporter, rows)


def _inherited(like: Roles | None, columns: Sequence[str], is_squash: bool) -> dict[str, Any]:
    if like is None:
        return {}
    predictors = tuple(name for name in like.predictors if name in columns)
    if not predictors:
        raise DataError(f"the two inputs share no predictor. One has {listing(like.predictors)}.")
    stated: dict[str, Any] = {
        "predictors": predictors,
        "categorical": tuple(name for name in predictors if name in like.labels),
        "missing": like.missing,
        "missing_in": {name: own for name, own in like.missing_in.items() if name in columns},
        "fold_case": like.fold_case,
    }
    if like.weights in columns and not is_squash:
        stated["weights"] = like.weights
    if all(name in columns for name in (like.response, like.exposure, like.trials) if name):
        model = ("response", "family", "positive", "exposure", "trials")
        stated |= {name: getattr(like, name) for name in model}
    return stated
