"""Coefficients of the standardised columns become a table on the columns' own scale."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.design.matrix import Design
from squashcli.models.aliasing import Columns
from squashcli.models.model import Encoding, Linear, Rule
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import Family


@dataclass(frozen=True)
class FitResult:
    rule: Rule
    table: pa.Table  # the rows of the model file
    facts: dict[str, Any] = field(default_factory=dict)
    family: Family | None = None  # where the fit estimated its shape


def own_scale(design: Design) -> Floats:
    """The matrix that takes standardised coefficients to those of the columns as they are."""
    change = np.eye(len(design.names))
    for block, span in design.spans():
        if block.number is not None:
            stop = span.start + 1 if block.label is None else span.stop
            change[span.start : stop] /= block.scale
            change[0, span.start] = -block.centre / block.scale
    return change


def linear_rule(beta: Floats, columns: Columns) -> Linear:
    """`beta` is one vector over the kept columns, class by class."""
    by_class = beta.reshape(-1, len(columns.kept))
    full = np.zeros((len(columns.is_kept), len(by_class)))
    full[columns.kept] = by_class.T
    return Linear(full)


def coefficient_table(
    encoding: Encoding,
    columns: Columns,
    beta: Floats,
    covariances: dict[str, tuple[Floats, Mask]],
) -> pa.Table:
    """Each covariance comes with the coefficients for which it says nothing; those get null."""
    k, shown = encoding.responses, np.flatnonzero(columns.is_shown)
    change = np.kron(np.eye(k), own_scale(encoding.design)[np.ix_(shown, columns.kept)])
    is_aliased = np.tile(~columns.is_kept[shown], k)
    names = encoding.design.names
    table: dict[str, Any] = {"term": [names[at] for at in shown] * k}
    if encoding.family.is_multiclass:
        table = {"class": [name for name in encoding.outcome.classes[1:] for _ in shown]} | table
    table["estimate"] = pa.array(change @ beta, mask=is_aliased)
    for name, (covariance, is_void) in covariances.items():
        variance = np.einsum("ij,ij->i", change @ covariance, change)
        is_null = is_aliased | ~np.isfinite(variance) | ((change != 0) @ is_void)
        table[name] = pa.array(np.sqrt(np.maximum(variance, 0)), mask=is_null)
    return pa.table(table)


def with_ratios(table: pa.Table) -> pa.Table:
    """exp(estimate): a relativity under the log link, an odds ratio under the logit."""
    with np.errstate(over="ignore"):
        ratios = np.exp(table["estimate"].to_numpy())
    return table.append_column("ratio", pa.array(ratios, mask=~np.isfinite(ratios)))
