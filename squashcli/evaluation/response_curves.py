"""The response by each predictor in a squash, beside the table's."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.columns.terms import Factor
from squashcli.design.weighted_pool import design_weighted
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import FEW_VALUES, grouping
from squashcli.evaluation.profiles import (
    EXPOSURE,
    RESPONSE,
    WeightedRows,
    exact_one_way,
    group_records,
)
from squashcli.squashing.squash import Squash
from squashcli.sums.moments import Moments

_BANDS = 20


@dataclass(frozen=True)
class ResponseCurve:
    """Gaps are between the two means of a group, over the table's mean absolute one."""

    column: str
    table: list[dict[str, Any]]
    squash: list[dict[str, Any]]
    typical_gap: float  # their mean, by the groups' exposure
    largest_gap: float
    groups_without_rows: int


def response_curves(moments: Moments, squash: Squash) -> list[ResponseCurve]:
    """The furthest off first. Of more than two classes, the second stands for the response."""
    roles, outcome = moments.roles, moments.outcome
    if outcome.family is None or len(outcome.classes) == 1:
        return []
    rows = WeightedRows.of(squash.rows, roles, outcome, squash.weights, squash.replicates)
    pool = design_weighted(moments)
    whole = WeightedRows.of(pool.pool.rows, roles, outcome, pool.weights)
    shown = list(range(RESPONSE + 1))
    rows, curves = dataclasses.replace(rows, amounts=rows.amounts[:, shown]), []
    for name in (name for name in roles.predictors if name in squash.rows.column_names):
        by = ByColumn.of(Factor(name), roles, pool.pool.rows)
        table = exact_one_way(moments, by) or whole.one_way(by)
        count = _BANDS * (len(table.sums) > FEW_VALUES)
        groups = grouping(table, Factor(name, count=count), by.is_date)
        (names, theirs), (_, ours) = table.by(groups), rows.each(by).by(groups)
        theirs = theirs[:, shown]
        is_there = (theirs[:, EXPOSURE] > 0) & (ours[:, EXPOSURE] > 0)
        a, b = (side[is_there, RESPONSE] / side[is_there, EXPOSURE] for side in (theirs, ours))
        sizes = theirs[is_there, EXPOSURE]
        if not a.any():
            continue
        gaps = np.abs(a - b) / np.average(np.abs(a), weights=sizes)
        curves.append(
            ResponseCurve(
                name,
                group_records(names, theirs, np.zeros(len(names)), roles, outcome),
                group_records(names, ours, rows.errors(by, groups), roles, outcome),
                float(np.average(gaps, weights=sizes)),
                float(gaps.max()),
                int(((theirs[:, EXPOSURE] > 0) & ~is_there).sum()),
            )
        )
    return sorted(curves, key=lambda curve: -curve.typical_gap)
