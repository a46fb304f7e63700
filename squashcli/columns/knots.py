"""Where the knots of `spline` and the cuts of `bands` lie.

They are quantiles, which a pass cannot know. Until `Roles.knots` has them, the plain column stands
in for such a factor.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import classify
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.errors import quote
from squashcli.numerics.arrays import Floats
from squashcli.numerics.quantiles import band_cuts, spline_knots
from squashcli.reporting import Reporter
from squashcli.tables.schema.dialect import TYPED, Dialect


def unfixed_factors(roles: Roles) -> list[Factor]:
    factors = dict.fromkeys(factor for term in roles.written_terms for factor in term.factors)
    return [factor for factor in factors if factor.count and str(factor) not in roles.knots]


def with_knots(
    roles: Roles,
    rows: pa.Table,
    weights: Floats,
    dialect: Dialect = TYPED,
    reporter: Reporter | None = None,
) -> Roles:
    """Fix the knots on the rows that have a response, each of which stands for its weight."""
    has_response = classify(read_frame(rows, roles, dialect), roles).lookup((None,)) != 0
    knots = dict(roles.knots)
    for factor in unfixed_factors(roles):
        name = factor.column
        x = roles.meaning(name).numbers(rows[name], dialect)
        at = np.flatnonzero(has_response & (weights > 0) & ~np.isnan(x))
        place = spline_knots if factor.function == "spline" else band_cuts
        found = place(x[at], weights[at], factor.count).tolist() if len(at) else []
        knots[str(factor)] = tuple(found)
        if reporter:
            _report_ties(factor, len(found), reporter)
    return dataclasses.replace(roles, knots=knots)


def _report_ties(factor: Factor, knots: int, reporter: Reporter) -> None:
    name = quote(factor.column)
    if knots < (2 if factor.function == "spline" else 1):
        reporter.warn(f"{quote(factor)} has no columns, as {name} does not vary.")
    elif factor.function == "spline" and knots <= factor.count:
        reporter.warn(
            f"{quote(factor)} has {knots - 1} of its {factor.count} columns, as {name} has only"
            f" {knots} values."
        )
    elif factor.function == "bands" and knots + 1 != factor.count:
        reporter.note(f"{quote(factor)} has {knots + 1} bands, as many rows share a value.")
