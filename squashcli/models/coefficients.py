"""Coefficients of the standardised columns become a table on the columns' own scale."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.design.matrix import Design
from squashcli.models.aliasing import Columns
from squashcli.models.model import Encoding, Model
from squashcli.numerics.arrays import Floats
from squashcli.numerics.covariance import Covariance
from squashcli.numerics.distributions import critical_value, two_sided_p


@dataclass(frozen=True)
class FitResult:
    model: Model
    table: pa.Table  # the rows of the model file
    facts: dict[str, Any] = field(default_factory=dict)


def standardisation(design: Design) -> tuple[Floats, Floats]:
    """Each column's centre and scale."""
    centres, scales = np.zeros(design.width), np.ones(design.width)
    for block, span in design.spans():
        if block.number is not None:
            stop = span.start + 1 if block.label is None else span.stop
            centres[span.start], scales[span.start : stop] = block.centre, block.scale
    return centres, scales


def coefficient_table(
    encoding: Encoding, columns: Columns, beta: Floats, errors: Mapping[str, Covariance | None]
) -> pa.Table:
    """`beta` has every column of the design, class by class. An unknown error is null."""
    design, k, shown = encoding.design, encoding.responses, np.flatnonzero(columns.is_shown)
    centres, scales = standardisation(design)
    at = np.r_[0, np.flatnonzero(centres * columns.is_kept)]
    intercept = np.r_[1, -(centres / scales)[at[1:]]]
    is_aliased, names = np.tile(columns.is_aliased[shown], k), design.names
    table: dict[str, Any] = {"term": [names[place] for place in shown] * k}
    if encoding.family.is_multiclass:
        table = {"class": [name for name in encoding.outcome.classes[1:] for _ in shown]} | table
    estimates = beta.reshape(k, -1) / scales
    estimates[:, 0] = beta.reshape(k, -1)[:, at] @ intercept
    table["estimate"] = pa.array(estimates[:, shown].ravel(), mask=is_aliased)
    for name, covariance in errors.items():
        variances = np.full(estimates.shape, np.nan)
        if covariance:
            variances = covariance.variances.reshape(k, -1) / scales**2
            for place, line in enumerate(variances):
                line[0] = covariance.of_contrasts(at + place * design.width, intercept[None])[0]
        values = np.sqrt(np.maximum(variances[:, shown].ravel(), 0))
        table[name] = pa.array(values, mask=is_aliased | ~np.isfinite(values))
    return pa.table(table)


def with_ratios(table: pa.Table) -> pa.Table:
    """exp(estimate): a relativity under the log link, an odds ratio under the logit."""
    with np.errstate(over="ignore"):
        return _with_columns(table, ratio=np.exp(table["estimate"].to_numpy()))


def with_intervals(table: pa.Table, freedom: float) -> pa.Table:
    """The p-value and the 95% interval, which take in the squash's error where that is known."""
    estimates, of_table, of_squash = (
        table[name].to_numpy() for name in ("estimate", "std_error", "squash_error")
    )
    errors = np.hypot(of_table, np.nan_to_num(of_squash))
    margins = critical_value(freedom) * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        p_values = two_sided_p(estimates / errors, freedom)
    return _with_columns(table, p_value=p_values, low=estimates - margins, high=estimates + margins)


def _with_columns(table: pa.Table, **columns: Floats) -> pa.Table:
    for name, values in columns.items():
        table = table.append_column(name, pa.array(values, mask=~np.isfinite(values)))
    return table
