"""How the rows of a fit stand to the whole table.

With s_i a row's score and H the Hessian of the weighted loss, a change d_i in the weights moves
the coefficients by H^-1 sum_i d_i s_i. The squash's replicates are such changes.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from squashcli.columns.roles import Roles
from squashcli.models.origin import Origin
from squashcli.models.rows import CountedRows
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family
from squashcli.numerics.glm import Observations
from squashcli.reporting import Reporter
from squashcli.sums.moments import Moments
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.numbers import to_numbers
from squashcli.tables.table import Selection, Table, load_selected


@dataclass(frozen=True)
class Sampling:
    """How the rows stand to the whole table."""

    kind: str  # none, replicates, upper bound or unknown
    rows_per_weight: float = 1.0  # NaN where the weights do not tell the table's size
    replicates: Floats | None = None
    of_pool: Floats | None = None  # a few replicates of the pool's error alone
    declared: Roles | None = None  # those that the squash was made with

    @property
    def scale(self) -> float:
        """Weights that do not tell the table's size leave it at that of their sum."""
        return float(np.nan_to_num(self.rows_per_weight, nan=1.0))

    def score_variances(
        self, family: Family, counted: CountedRows, rows: Observations, beta: Floats
    ) -> Floats:
        """The squash's error in each coefficient's score, or a bound on it."""
        residual = family.residual(rows.y, family.mean(rows.eta(beta)))
        if self.replicates is None:
            return rows.outer(residual, rows.weights**2).diagonal()
        return (replicate_scores(counted, rows, residual, self.replicates) ** 2).mean(1)


def replicate_scores(
    counted: CountedRows, rows: Observations, residual: Floats, replicates: Floats
) -> Floats:
    """(coefficients, replicates): sum_i d_i s_i."""
    trials = counted.weights / counted.frame.row_weights
    changes = replicates[counted.at] * trials[:, None]
    return np.concatenate([rows.cross(changes * column[:, None]) for column in residual.T])


def with_kept_rows(origin: Origin, table: Table) -> Origin:
    """Keep the replicates of the rows that the table's --where keeps."""
    if not ((record := origin.only_record) and record.replicates):
        return origin
    stored, kept = [], []
    for piece in table.pieces(Reporter()):
        rows, selection, _ = load_selected(piece, table.schema)
        selection = selection or Selection(rows)
        stored.append(_product(selection.stored, [record.weight_column]))
        kept.append(np.zeros(len(stored[-1]), bool))
        kept[-1][selection.kept] = True
    replicates = record.replicates.of_rows(np.concatenate(stored), np.concatenate(kept))
    return replace(origin, records=(replace(record, replicates=replicates),))


def sampling_of(origin: Origin, moments: Moments, reporter: Reporter) -> Sampling:
    """The replicates are for the rows of the moments' pool."""
    roles, pool = moments.roles, moments.pool
    if not origin.is_squash:
        if roles.weights and not roles.weight_kind:
            reporter.note("the weights count as frequencies, and the rows as the whole table.")
        return Sampling("none")
    scale, weights = 1.0, _product(pool.rows, roles.weight_columns[:1])
    if record := origin.only_record:
        if record.has_unit_mean:
            scale = record.table_weight / record.rows
        stored = record.replicates if (pool.inclusion == 1).all() else None
        if stored and (replicates := stored.for_weights(weights)) is not None:
            further = _product(pool.rows, roles.further_weights)[:, None]
            of_pool = stored.pool_part(weights) * further
            return Sampling("replicates", scale, replicates * further, of_pool, record.roles)
    elif abs(np.average(weights, weights=1 / pool.inclusion) - 1) < 1e-6:
        reporter.warn("weights of mean 1 do not tell the table's size, so no std_error.")
        scale = np.nan
    if any(record.is_made_up for record in origin.records):
        reporter.note("made-up rows have no squash_error. `compare` measures their error.")
        return Sampling("unknown", scale)
    reporter.note(
        "these rows carry no record of how they were drawn, so squash_error is the plain sandwich:"
        " an upper bound. `refit` gives the table's own fit."
    )
    return Sampling("upper bound", scale)


def _product(rows: pa.Table, columns: Sequence[str]) -> Floats:
    factors = (to_numbers(rows[name], name, (), TYPED) for name in columns)
    return functools.reduce(np.multiply, factors, np.ones(rows.num_rows))
