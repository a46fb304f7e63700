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
from squashcli.numerics.arrays import Floats
from squashcli.numerics.splines import quantiles
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.numbers import to_numbers


def unfixed_factors(roles: Roles) -> list[Factor]:
    factors = dict.fromkeys(factor for term in roles.written_terms for factor in term.factors)
    return [factor for factor in factors if factor.count and str(factor) not in roles.knots]


def with_knots(roles: Roles, rows: pa.Table, weights: Floats, dialect: Dialect = TYPED) -> Roles:
    """From the rows that have a response, each of which stands for its weight of the table."""
    counts = (classify(read_frame(rows, roles, dialect), roles).lookup((None,)) != 0) & (
        weights > 0
    )
    knots = dict(roles.knots)
    for factor in unfixed_factors(roles):
        name = factor.column
        x = to_numbers(rows[name], name, roles.codes(name), dialect)
        at = np.flatnonzero(counts & ~np.isnan(x))
        knots[str(factor)] = tuple(_knots(factor, x[at], weights[at]).tolist()) if len(at) else ()
    return dataclasses.replace(roles, knots=knots)


def _knots(factor: Factor, x: Floats, weights: Floats) -> Floats:
    """Quantiles that coincide count once."""
    shares, top = np.arange(1, factor.count) / factor.count, x.max()
    if factor.function == "spline":
        return np.unique(np.r_[x.min(), quantiles(x, weights, shares), top])
    if not (x < top).any():
        return np.zeros(0)
    # Bands are closed above, so a common greatest value needs a cut below it.
    return np.unique(np.minimum(quantiles(x, weights, shares, interpolate=False), x[x < top].max()))
