"""The response by each column: from exact sums, or from weighted rows with their errors.

A profile's sums are the weight, the weight of rows that have a response (times their trials), the
exposure, and the response: a number's total, or that of each class but the first.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Outcome
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.one_way import Grouping, OneWay
from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.replicates import ratio_errors
from squashcli.sums.bands import EXACT
from squashcli.sums.moments import Moments
from squashcli.tables.schema.labels import Labels

WEIGHT, KNOWN, EXPOSURE, RESPONSE = range(4)


@dataclass(frozen=True)
class WeightedRows:
    rows: pa.Table
    amounts: Floats  # (rows, m): what each adds to a profile's sums, at a weight of 1
    weights: Floats
    observation_weights: Floats  # of each of the table's rows that a row stands for
    replicates: Floats | None = None

    @classmethod
    def of(
        cls,
        rows: pa.Table,
        roles: Roles,
        outcome: Outcome,
        weights: Floats,
        replicates: Floats | None = None,
    ) -> WeightedRows:
        frame = read_frame(rows, roles.bare().with_weights(roles.kind_weights, {}))
        y = outcome.targets(frame, roles)
        known = frame.prior(roles) * ~np.isnan(y).any(1)
        exposure = known * np.nan_to_num(np.exp(frame.offset(roles)))
        amounts = np.c_[np.ones(frame.size), known, exposure, np.nan_to_num(y) * known[:, None]]
        # Frequencies that sum to fewer than the rows tell nothing of the table's size.
        observation_weights = np.full(frame.size, min(weights.mean(), 1))
        if roles.kind_weights:
            observation_weights = frame.row_weights
        return cls(rows, amounts, weights, observation_weights, replicates)

    def each(self, by: ByColumn) -> OneWay:
        """Give each row a cell."""
        return OneWay(by.values(self.rows), self.amounts * self.weights[:, None])

    def one_way(self, by: ByColumn) -> OneWay:
        return self.each(by).collected()

    def errors(self, by: ByColumn, groups: Grouping) -> Floats:
        """Return the error of each group's mean response; NaN where unknown."""
        errors = np.full(len(groups.names) + 1, np.nan)
        if self.replicates is not None and self.amounts.shape[1] == RESPONSE + 1:
            codes = groups.labels(by.values(self.rows)).codes
            top, bottom = self.amounts[:, RESPONSE], self.amounts[:, EXPOSURE]
            found = ratio_errors(codes, top, bottom, self.weights, self.replicates)
            errors[: len(found)] = found
        return errors


def exact_one_way(moments: Moments, by: ByColumn) -> OneWay | None:
    """Return None where the moments lack such sums."""
    sums, roles, name = moments.sums, moments.roles, by.name
    numbers = [n for n in (roles.response, roles.exposure, roles.trials) if n in sums.numbers]
    cells: Floats | Labels
    if name in sums.bands and not by.is_label and {*numbers} <= {*sums.banded}:
        bands = sums.bands[name]
        cells, weight, precision = bands.upper, bands.weight, bands.precision
        totals = {n: bands.sums[:, :, 1 + sums.banded.index(n)] for n in numbers}
    elif name in sums.levels and by.is_label:
        levels, q = sums.levels[name], len(sums.numbers)
        cells = Labels(np.arange(len(levels.names)), levels.names)
        weight, precision, totals = levels.weight, EXACT, {}
        for number in numbers:
            at = sums.numbers.index(number)
            present = weight - levels.sums[:, :, 1 + q + at]
            totals[number] = levels.sums[:, :, 1 + at] + sums.centre[at] * present
    elif name == roles.response and by.is_label:
        cells = Labels(np.arange(len(sums.classes)), sums.classes)
        weight, precision = np.diag(sums.weight), EXACT
        totals = {n: np.diag(_class_totals(moments, n)) for n in numbers}
    else:
        return None
    return OneWay(cells, _from_classes(moments, weight, totals), precision).collected()


def _class_totals(moments: Moments, number: str) -> Floats:
    at, (present, first, _) = moments.sums.numbers.index(number), moments.sums.by_class()
    return first[:, at] + moments.sums.centre[at] * present[:, at]


def _from_classes(moments: Moments, weight: Floats, totals: dict[str, Floats]) -> Floats:
    """`weight` and the numbers' `totals` are (classes, cells)."""
    roles, outcome, is_known = moments.roles, moments.outcome, moments.sums.is_known
    known = (totals[roles.trials] if roles.trials else weight)[is_known].sum(0)
    exposure = totals[roles.exposure][is_known].sum(0) if roles.exposure else known
    names = [outcome.name_of(name) for name in moments.sums.classes]
    response = [weight[[other == name for other in names]].sum(0) for name in outcome.classes[1:]]
    if roles.response and not outcome.classes:
        # A class of zeros adds rounding alone, which would hide a group that has nothing else.
        has_zeros = bool(outcome.family and outcome.family.has_zeros)
        counts = is_known & [not (has_zeros and name == "zero") for name in names]
        response = [totals[roles.response][counts].sum(0)]
    return np.column_stack([weight.sum(0), known, exposure, *response])


def group_records(
    names: list[str], sums: Floats, errors: Floats, roles: Roles, outcome: Outcome
) -> list[dict[str, Any]]:
    """One for each group that has any weight."""
    with np.errstate(all="ignore"):
        means = sums[:, RESPONSE:] / sums[:, [EXPOSURE]]
    columns: dict[str, Any] = {"group": names, "weight": sums[:, WEIGHT]}
    if roles.exposure or roles.trials:
        columns["exposure" if roles.exposure else "trials"] = sums[:, EXPOSURE]
    has_mean = means.shape[1] == 1
    columns["response_mean"] = means[:, 0] if has_mean else np.full(len(names), np.nan)
    columns["squash_error"] = np.where(np.isnan(columns["response_mean"]), np.nan, errors)
    if means.shape[1] > 1:
        shares = np.c_[np.maximum(1 - means.sum(1), 0).round(14), means].T
        columns |= {f"share_{c}": share for c, share in zip(outcome.classes, shares, strict=True)}
    kept = np.flatnonzero(sums[:, WEIGHT] > 0)
    return [{key: values[at] for key, values in columns.items()} for at in kept]
