"""What `synthetic` and `likelihood` share: rows whose numbers are made up, and their weights."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.errors import UsageError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.squashing.engine.coverage import raked
from squashcli.squashing.engine.drawing import draw_balanced
from squashcli.squashing.engine.plan import Plan, make_plan
from squashcli.squashing.engine.population import Population
from squashcli.squashing.engine.request import Draw, Request
from squashcli.squashing.engine.weighing import weigh
from squashcli.tables.cells import to_numbers
from squashcli.tables.dialect import TYPED

_CROWD = 20  # rows of the pool
_GHOST = 1e-12  # the mass of all made-up rows in a pool, whose targets they must not move


@dataclass(frozen=True)
class Numbers:
    """The columns that can take new values."""

    names: list[str]
    values: Floats  # (rows of the pool, columns); NaN is missing

    def range(self) -> tuple[Floats, Floats]:
        return np.nanmin(self.values, axis=0), np.nanmax(self.values, axis=0)

    def closest(self, values: Floats, mass: Floats) -> tuple[Floats, Floats, Floats]:
        """For each cell: the nearest real value, the share of the table that has it, and the step
        from it to the next. A value of a few rows has no share, however small the table."""
        found = np.full((3, *values.shape), np.nan)
        for column, known in enumerate(self.values.T):
            present, is_there = ~np.isnan(known), ~np.isnan(values[:, column])
            distinct, codes, counts = np.unique(known[present], False, True, True)
            shares = np.bincount(codes, mass[present]) * (counts >= _CROWD)
            steps = np.r_[np.inf, np.diff(distinct), np.inf]
            places = np.searchsorted(distinct[:-1] + steps[1:-1] / 2, values[is_there, column])
            each = np.array([distinct, shares, np.minimum(steps[:-1], steps[1:])])
            found[:, is_there, column] = each[:, places]
        return found[0], found[1], found[2]

    def written(self, rows: pa.Table, values: Floats) -> pa.Table:
        """The rows, with these values in place of their own."""
        for name, own in zip(self.names, values.T, strict=True):
            cells = pa.array(own, pa.float64(), mask=np.isnan(own))
            rows = rows.set_column(rows.column_names.index(name), name, cells)
        return rows


def read_numbers(population: Population, rows: pa.Table, names: list[str]) -> Floats:
    columns = [to_numbers(rows[n], n, population.roles.codes(n), TYPED) for n in names]
    return np.array(columns).reshape(len(names), rows.num_rows).T


def workable(population: Population) -> tuple[Population, Numbers]:
    """The pool with only the columns that have moments, and those of them that can be made up.

    Labels, flags and a response that is a class or a count keep values that the table has.
    """
    roles = population.roles
    used = {roles.response, roles.exposure, *roles.strata}
    used |= {factor.column for term in roles.terms for factor in term.factors}
    rows = population.rows.select([name for name in population.rows.column_names if name in used])
    if not rows.num_columns:
        raise UsageError("no column is a predictor, so none can be made up. Pass --predictors.")
    fixed = {*roles.labels, *roles.strata}
    if not (population.outcome.family and population.outcome.family.is_continuous):
        fixed.add(str(roles.response))
    names = [name for name in rows.column_names if name not in fixed]
    values = read_numbers(population, rows, names)
    varied = [c for c, own in enumerate(values.T) if _has_room(own)]
    numbers = Numbers([names[column] for column in varied], values[:, varied])
    # The rows' own weights are in `mass` already.
    return dataclasses.replace(
        population,
        roles=dataclasses.replace(roles, weights=None),
        frame=dataclasses.replace(population.frame, weights=None),
        rows=numbers.written(rows, numbers.values),
    ), numbers


def _has_room(values: Floats) -> bool:
    """Neither a constant nor a flag, which is two whole numbers."""
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) > 2 or (len(distinct) == 2 and bool((distinct % 1).any()))


def seed_rows(plan: Plan, request: Request) -> tuple[Ints, Floats]:
    """Real rows to start from, drawn as `auto` draws them, and their sampling weights."""
    population, rng = plan.population, request.generator("seeds")
    likeness = plan.likeness(np.arange(len(population)))
    return draw_balanced(
        population, plan.pilot.mass, plan.size, likeness, plan.balanced_on, request.rows, rng
    )


def calibrated(
    population: Population, at: Ints, rows: pa.Table, base: Floats, request: Request
) -> Draw:
    """Weights for rows that were made from the pool's rows `at`.

    They join the pool with next to no mass, so that `auto`'s functions are evaluated on them, and
    take their targets from the real rows alone.
    """
    joined = _joined(population, at, rows, base * _GHOST)
    own = len(population) + np.arange(len(at))
    base = raked(joined, own, base)
    weighed = weigh(make_plan(joined, request), own, base, np.ones(len(at)), request)
    weights = raked(joined, own, weighed.weights)
    # The table's order would tell which real row each one came from.
    order = request.generator("order").permutation(len(at))
    return Draw(rows.take(order), weights[order], None, {"loosened": weighed.loosened})


def _joined(population: Population, at: Ints, rows: pa.Table, mass: Floats) -> Population:
    roles, outcome = population.roles, population.outcome
    frame = read_frame(rows, roles)
    y = outcome.targets(frame, roles)[:, : population.y.shape[1]]
    offset = frame.offset(roles)
    if outcome.family and outcome.family.is_linear:
        centre, scale = population.y_scale
        y, offset = (y - offset[:, None] - centre) / scale, np.zeros(len(at))
    added = {
        name: getattr(population, name)[at] for name in ("keys", "inclusion", "codes", "strata")
    }
    added |= {
        "mass": mass,
        "v": population.design.matrix(frame),
        "y": np.where(np.isnan(y), population.y[at], y),
        "offset": np.nan_to_num(offset),
    }
    stacked: dict[str, Any] = {
        n: np.concatenate([getattr(population, n), own]) for n, own in added.items()
    }
    everyone = pa.concat_tables([population.rows, rows])
    return dataclasses.replace(
        population, rows=everyone, frame=read_frame(everyone, roles), **stacked
    )
