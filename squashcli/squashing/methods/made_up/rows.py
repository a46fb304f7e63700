"""What `synthetic` and `likelihood` share: rows whose numbers are made up, and their weights."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.columns.responses import responses
from squashcli.design.coded import coded_matrix
from squashcli.errors import UsageError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.squashing.engine.arrays import PoolColumn, RowArrays
from squashcli.squashing.engine.coverage import raked
from squashcli.squashing.engine.plan import Plan
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request
from squashcli.squashing.engine.weighing import weigh

_CROWD = 20  # rows of the pool


@dataclass(frozen=True)
class Numbers:
    """The columns that can take new values."""

    names: list[str]
    values: Floats  # (rows of the pool, columns); NaN is missing

    def range(self) -> tuple[Floats, Floats]:
        return np.nanmin(self.values, axis=0), np.nanmax(self.values, axis=0)

    def closest(self, values: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Give each cell the nearest real value, the share of the table that has it, and the step
        from it to the next. A value of a few rows has no share, however small the table."""
        found = np.full((3, *values.shape), np.nan)
        for column, known in enumerate(self.values.T):
            present, is_there = ~np.isnan(known), ~np.isnan(values[:, column])
            distinct, codes, counts = np.unique(known[present], False, True, True)
            shares = np.bincount(codes, weights[present]) * (counts >= _CROWD)
            steps = np.r_[np.inf, np.diff(distinct), np.inf]
            places = np.searchsorted(distinct[:-1] + steps[1:-1] / 2, values[is_there, column])
            each = np.array([distinct, shares, np.minimum(steps[:-1], steps[1:])])
            found[:, is_there, column] = each[:, places]
        return found[0], found[1], found[2]

    def written(self, rows: pa.Table, values: Floats) -> pa.Table:
        """The rows, with these values in place of their own."""
        for name, column in zip(self.names, values.T, strict=True):
            cells = pa.array(column, pa.float64(), mask=np.isnan(column))
            rows = rows.set_column(rows.column_names.index(name), name, cells)
        return rows


def read_numbers(table: PoolTable, rows: pa.Table, names: list[str]) -> Floats:
    columns = [table.roles.meaning(n).numbers(rows[n]) for n in names]
    return np.array(columns).reshape(len(names), rows.num_rows).T


def workable(table: PoolTable) -> tuple[PoolTable, Numbers]:
    """The pool with only the columns that have moments, and those of them that can be made up.

    Labels, flags and a response that is a class or a count keep values that the table has.
    """
    roles = table.roles
    if roles.also:
        raise UsageError("made-up rows have one response. Drop --also, or use --method auto.")
    used = {roles.response, roles.exposure, roles.trials, *roles.strata}
    used |= {factor.column for term in roles.terms for factor in term.factors}
    rows = table.rows.select([name for name in table.rows.column_names if name in used])
    if not rows.num_columns:
        raise UsageError("no column is a predictor, so none can be made up. Pass --predictors.")
    fixed = {str(roles.trials), *roles.labels, *roles.strata}
    if not (table.outcome.family and table.outcome.family.is_continuous):
        fixed.add(str(roles.response))
    names = [name for name in rows.column_names if name not in fixed]
    values = read_numbers(table, rows, names)
    varied = [c for c, column in enumerate(values.T) if _has_room(column)]
    numbers = Numbers([names[column] for column in varied], values[:, varied])
    pool_rows = table.arrays.rows
    columns = tuple(column for column in pool_rows.columns if column.name in used)
    # The rows' own weights are in the pool's already.
    return dataclasses.replace(
        table,
        roles=dataclasses.replace(roles, weights=None),
        frame=dataclasses.replace(table.frame, weights=None),
        rows=numbers.written(rows, numbers.values),
        arrays=dataclasses.replace(
            table.arrays, rows=dataclasses.replace(pool_rows, columns=columns)
        ),
    ), numbers


def _has_room(values: Floats) -> bool:
    """Neither a constant nor a flag, which is two whole numbers."""
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) > 2 or (len(distinct) == 2 and bool((distinct % 1).any()))


def made_arrays(table: PoolTable, at: Ints, rows: pa.Table) -> RowArrays:
    """The rows were made from the pool's rows `at`, and differ from them in numbers alone."""
    real, frame = table.arrays.rows.take(at), read_frame(rows, table.roles)

    def made(column: PoolColumn) -> PoolColumn:
        if column.levels or column.name not in frame.numbers:
            return column
        return dataclasses.replace(column, values=frame.numbers[column.name])

    return dataclasses.replace(
        real,
        v=coded_matrix(table.design, frame),
        columns=tuple(map(made, real.columns)),
        responses=tuple(responses(frame, table.roles, table.outcome)),
    )


def calibrated(
    table: PoolTable, plan: Plan, at: Ints, rows: pa.Table, base: Floats, request: Request
) -> Draw:
    """`auto`'s weights, for rows that were made from the pool's rows `at`."""
    pool, made = table.arrays, made_arrays(table, at, rows)
    weighed = weigh(plan, at, made, raked(pool, made, base), np.ones(len(at)), request)
    # The table's order would tell which real row each one came from.
    order = request.generator("order").permutation(len(at))
    facts = {"loosened": weighed.loosened}
    return Draw(rows.take(order), weighed.weights[order], None, facts, lapses=plan.lapses)
