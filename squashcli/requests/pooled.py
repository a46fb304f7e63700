"""A moments file's calibrated pool, as the largest squash that the file can give."""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from squashcli.columns.roles import WEIGHT_COLUMN
from squashcli.design.pool_calibration import calibrate_pool
from squashcli.design.pool_replicates import pool_replicates
from squashcli.design.preparation import prepare
from squashcli.errors import DataError
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.squashing.record import Replicates, SquashRecord
from squashcli.sums.moments import Moments
from squashcli.tables.sources.python_object import Given
from squashcli.tables.sources.streams import object_source


def pool_as_squash(moments: Moments, name: str, seed: int, reporter: Reporter) -> Input:
    if not moments.sums.weight.any():
        raise DataError(f"{name} has no rows with a weight above zero.")
    pool = calibrate_pool(moments, reporter)
    for lapse in pool.lapses:
        reporter.warn(lapse)
    rows, weights = pool.pool.rows, pool.weights
    reporter.note(f"the figures are from a pool of {len(weights):,} of {moments.rows:,} rows.")
    rows = rows.select([column for column in rows.column_names if column != WEIGHT_COLUMN])
    rows = rows.append_column(WEIGHT_COLUMN, pa.array(weights))
    replicates = pool_replicates(
        pool, np.arange(len(weights)), weights, np.random.default_rng(seed)
    )
    record = SquashRecord(
        roles=dataclasses.replace(moments.roles, family=moments.outcome.family),
        preparation=prepare(moments.sums, moments.roles, moments.outcome),
        weight_column=WEIGHT_COLUMN,
        has_unit_mean=False,
        table_weight=float(weights.sum()),
        rows=len(weights),
        is_made_up=False,
        holdout=moments.holdout,
        replicates=Replicates.of(replicates, replicates, weights, 1.0),
    )
    source = object_source(Given(name, rows))
    return Input([source], frozenset({"squash"}), {source.name: record})
