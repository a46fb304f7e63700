"""The covariances of a GLM's estimate: the whole table's, and the squash's distance from that fit.

With s_i a row's score and H the Hessian of the weighted loss, a change d_i in the weights moves the
coefficients by H^-1 sum_i d_i s_i. Robust errors take each observation as such a change, clustered
errors each cluster, and a squash stores replicates of its own.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.errors import DataError, quote
from squashcli.models.layout import Layout
from squashcli.models.optimum import Optimum
from squashcli.models.rows import CountedRows, FitRows, Fitting, Read
from squashcli.models.uncertainty import Sampling, replicate_scores
from squashcli.numerics.arrays import Floats
from squashcli.numerics.covariance import Covariance
from squashcli.numerics.glm import Observations
from squashcli.numerics.gram import Gram
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch

_FEW_CLUSTERS = 30


@dataclass(frozen=True)
class TableErrors:
    kind: str  # as the summary names it
    covariance: Covariance
    freedom: float
    clusters: int | None = None


def residual_freedom(optimum: Optimum, sampling: Sampling) -> float:
    return optimum.reading.tally.observations * sampling.scale - optimum.parameters


def pearson_dispersion(optimum: Optimum, sampling: Sampling) -> float:
    if np.isnan(sampling.rows_per_weight):  # the table is taken to be large
        return optimum.totals.pearson / optimum.reading.tally.observations
    freedom = residual_freedom(optimum, sampling)
    return optimum.totals.pearson * sampling.scale / freedom if freedom > 0 else np.nan


def _freedom(optimum: Optimum, sampling: Sampling) -> float:
    has_dispersion = optimum.family.has_dispersion
    return max(residual_freedom(optimum, sampling), 1) if has_dispersion else math.inf


def model_errors(optimum: Optimum, sampling: Sampling) -> TableErrors:
    """The errors come from the expected information, as in the usual fit to the whole table."""
    information, bread = optimum.totals.information, optimum.bread
    bread = information.inverse(optimum.loading, optimum.is_free) if information else bread
    dispersion = pearson_dispersion(optimum, sampling) if optimum.family.has_dispersion else 1
    covariance = bread.covariance() * (dispersion / sampling.scale)
    return TableErrors("model", covariance, _freedom(optimum, sampling))


def _residuals(layout: Layout, beta: Floats, counted: CountedRows) -> tuple[Observations, Floats]:
    rows, family = layout.observe(counted), layout.encoding.family
    return rows, family.residual(rows.y, family.mean(rows.eta(beta)))


def _meat(layout: Layout, beta: Floats, is_bound: bool, counted: CountedRows) -> Gram:
    """For the bound on a squash's error, each row is one observation, whatever it stands for."""
    rows, residual = _residuals(layout, beta, counted)
    return rows.outer(residual, rows.weights**2 / (1 if is_bound else counted.frame.frequencies))


def _of_shrinkage(optimum: Optimum) -> Covariance:
    """The part of a shrunk effect that no data shows: H^-1 (s^2 loading^2) H^-1."""
    squares = np.zeros(len(optimum.beta))
    for term, at in optimum.layout.shrunk().items():
        squares[at] = (optimum.level_sd[term] * optimum.loading[at]) ** 2
    return optimum.bread.sandwich((optimum.totals.hessian * 0).plus_diagonal(squares))


def robust_errors(rows: FitRows, optimum: Optimum, sampling: Sampling) -> Fitting[TableErrors]:
    """The sandwich, times n / (n - p)."""
    meat = yield from rows.summed(functools.partial(_meat, optimum.layout, optimum.beta, False))
    freedom = residual_freedom(optimum, sampling)
    factor = 1 + optimum.parameters / freedom if freedom > 0 else np.nan
    covariance = optimum.bread.sandwich(meat) * (factor / sampling.scale)
    if optimum.level_sd:
        covariance += _of_shrinkage(optimum)
    return TableErrors("robust", covariance, _freedom(optimum, sampling))


@dataclass(frozen=True)
class _ClusterWork:
    layout: Layout
    beta: Floats
    column: str

    def __call__(self, batch: Batch) -> Any:
        encoding = self.layout.encoding
        counted = CountedRows.of(encoding, batch.frame(encoding.roles).take(batch.training))
        at = np.arange(len(batch.rows))[batch.training][counted.at]
        return self.scores(counted, batch.rows[self.column].take(at))

    def scores(self, counted: CountedRows, cells: pa.ChunkedArray) -> Any:
        from squashcli.models.clusters import ClusterScores, cluster_keys

        keys = cluster_keys(cells, self.column)
        return ClusterScores.of(keys, *_residuals(self.layout, self.beta, counted))


def clustered_errors(
    rows: FitRows, optimum: Optimum, column: str, reporter: Reporter
) -> Fitting[TableErrors]:
    """The sandwich of the clusters' scores, times G / (G - 1) and (n - 1) / (n - p).

    As in fixest, p leaves out the levels of a label that lies within the clusters.
    """
    from squashcli.models.clusters import ClusterTotals  # it loads scipy

    work, layout = _ClusterWork(optimum.layout, optimum.beta, column), optimum.layout
    count, reach = 0, np.zeros(len(optimum.beta))

    def counted_parts() -> Iterator[Any]:
        nonlocal count, reach
        for scores in totals.parts():
            count += scores.shape[0]
            reach += np.bincount(scores.indices[scores.data != 0], minlength=len(reach))
            yield scores

    with contextlib.ExitStack() as stack:
        totals = ClusterTotals(stack)
        if rows.stream:
            yield Read(lambda: work, totals.add)
        else:
            assert rows.cells is not None
            at = np.arange(rows.frame.size)[rows.counted.at]
            totals.add(work.scores(rows.counted, rows.cells[column].take(at)))
        covariance = optimum.bread.sparse_spread(counted_parts())
    if count < 2:
        raise DataError(f"--cluster: {quote(column)} has one value, and errors need many clusters.")
    if count < _FEW_CLUSTERS:
        reporter.warn(f"{quote(column)} has only {count} clusters, so the errors are rough.")
    nested = [
        span
        for block, span in layout.spans()
        if block.reference and reach[span].max() <= 1 and optimum.columns.is_kept[span].any()
    ]
    if nested:
        reporter.note(
            "a label's levels each lie within one cluster, so their own errors mean nothing, and"
            " are left out. The other errors hold."
        )
    is_nested = np.zeros(layout.columns.width, bool)
    for span in nested:
        is_nested[span] = optimum.columns.is_kept[span]
    is_nested, observations = layout.for_classes(is_nested), optimum.reading.tally.observations
    freedom = observations - max(optimum.parameters - is_nested.sum(), 1)
    covariance *= count / (count - 1) * (observations - 1) / freedom if freedom > 0 else np.nan
    if optimum.level_sd:
        covariance += _of_shrinkage(optimum)
    return TableErrors(f"clustered by {column}", covariance.without(is_nested), count - 1, count)


def squash_errors(
    rows: FitRows, optimum: Optimum, sampling: Sampling
) -> Fitting[tuple[Covariance | None, Covariance | None]]:
    """The squash's covariance, and the pool's part of it; None where it is not known."""
    layout, beta, bread = optimum.layout, optimum.beta, optimum.bread
    if sampling.kind == "upper bound":
        return bread.sandwich(
            (yield from rows.summed(functools.partial(_meat, layout, beta, True)))
        ), None
    if sampling.replicates is None or sampling.of_pool is None:
        return (bread.spread(np.zeros((len(beta), 1))) if sampling.kind == "none" else None), None
    observed, residual = _residuals(layout, beta, rows.counted)
    squash, pool = (
        bread.spread(replicate_scores(rows.counted, observed, residual, changes))
        * (1 / changes.shape[1])
        if changes.size
        else None
        for changes in (sampling.replicates, sampling.of_pool)
    )
    return squash, pool
