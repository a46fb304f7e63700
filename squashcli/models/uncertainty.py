"""The two errors of a fit: the whole table's own, and the squash's distance from that fit.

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
from squashcli.models.training import Origin
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import Family
from squashcli.numerics.glm import Totals, inverse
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
    def all_replicates(self) -> Floats | None:
        """For the sums that `squash_covariance` and `pool_covariance` read."""
        return self.replicates if self.of_pool is None else np.c_[self.replicates, self.of_pool]


def with_kept_rows(origin: Origin, table: Table) -> Origin:
    """With the replicates of the rows that the table's --where keeps."""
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
        if roles.weights:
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
        " an upper bound."
    )
    return Sampling("upper bound", scale)


def _product(rows: pa.Table, columns: Sequence[str]) -> Floats:
    factors = (to_numbers(rows[name], name, (), TYPED) for name in columns)
    return functools.reduce(np.multiply, factors, np.ones(rows.num_rows))


def table_covariance(family: Family, totals: Totals, sampling: Sampling) -> tuple[Floats, float]:
    """As the usual fit on the whole table gives it, and Pearson's dispersion."""
    information = totals.get("information", totals["hessian"]) * sampling.rows_per_weight
    rows_per_weight = np.nan_to_num(sampling.rows_per_weight, nan=np.inf)
    freedom = totals["rows"] - len(information) / rows_per_weight
    dispersion = totals["pearson"] / freedom if freedom > 0 else np.nan
    if np.isnan(sampling.rows_per_weight):
        return information, dispersion
    return (dispersion if family.has_dispersion else 1) * inverse(information), dispersion


def squash_covariance(totals: Totals, sampling: Sampling, bread: Floats) -> Floats:
    """`bread` is H^-1."""
    if sampling.replicates is not None:
        return _spread(bread @ totals["replicates"][:, : sampling.replicates.shape[1]])
    if sampling.kind == "upper bound":
        return bread @ totals["meat2"] @ bread
    return np.full(bread.shape, 0.0 if sampling.kind == "none" else np.nan)


def pool_covariance(totals: Totals, sampling: Sampling, bread: Floats) -> Floats:
    """The pool's part of `squash_covariance`, for rows that have replicates."""
    assert sampling.replicates is not None
    return _spread(bread @ totals["replicates"][:, sampling.replicates.shape[1] :])


def _spread(moves: Floats) -> Floats:
    return moves @ moves.T / max(moves.shape[1], 1)


def wald_test(beta: Floats, covariance: Floats, tested: Mask) -> dict[str, float]:
    from scipy.special import chdtrc

    own, count = covariance[np.ix_(tested, tested)], int(tested.sum())
    if not (count and np.isfinite(own).all()):
        return {"df": count, "chi_square": np.nan, "p_value": np.nan}
    statistic = float(beta[tested] @ inverse(own) @ beta[tested])
    return {"df": count, "chi_square": statistic, "p_value": float(chdtrc(count, statistic))}
