"""A family's arithmetic on some rows: what each adds to a GLM's totals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.kernel.rows import TILE
from squashcli.numerics.links import LARGEST_ETA, Link
from squashcli.numerics.shape import shape_derivatives


@dataclass(frozen=True, kw_only=True)
class RowTerms:
    """All are times the rows' weights. The names are those of `Totals`."""

    residual: Floats  # (k, rows)
    curvature: Floats
    weight: float
    response: float
    loss: float
    pearson: float
    information: Floats | None = None  # (rows,)
    shape: Floats | None = None


def row_terms(
    family: Family,
    y: Floats,
    weights: Floats,
    linear: Floats,
    offset: Floats,
    about: Floats | None = None,
    is_brief: bool = False,
) -> RowTerms:
    """eta is `linear` plus the offset. See `glm.totals` for the other two."""
    if about is None and family.is_canonical and not family.is_multiclass:
        return _canonical_terms(family, y, weights, linear, offset)
    eta = linear + offset[:, None]
    mu = family.mean(eta if about is None else about)
    if about is None:
        loss, residual = family.loss(y, eta), family.residual(y, mu)
    else:
        loss, residual = expanded(family, y, about, eta)
    has_pearson = not (is_brief or family.has_classes)
    has_information = not (is_brief or family.is_canonical)
    has_shape = family.has_shape and not is_brief
    return RowTerms(
        residual=residual.T * weights,
        curvature=family.curvature(y, mu).T * weights,
        weight=float(weights.sum()),
        response=float(weights @ y[:, 0]),
        loss=float(weights @ loss),
        pearson=float(weights @ family.pearson(y, mu)[:, 0]) if has_pearson else 0.0,
        information=weights * family.information(mu)[:, 0] if has_information else None,
        shape=shape_derivatives(family, y, mu, weights) if has_shape else None,
    )


def _canonical_terms(family: Family, y: Floats, weights: Floats, *eta_parts: Floats) -> RowTerms:
    """The commonest families have a compiled loop, which takes a quarter of numpy's time."""
    columns = [np.ascontiguousarray(values, float) for values in (*eta_parts, y, weights)]
    (residual, curvature), sums = np.empty((2, 1, len(y))), np.zeros(4)
    link = [*Link].index(family.link), LARGEST_ETA
    results = residual, curvature, np.empty(4 * TILE), sums
    call("glm_loops.canonical_terms", len(y), *link, *columns, *results)
    weight, response, loss, pearson = sums.tolist()
    return RowTerms(
        residual=residual,
        curvature=curvature,
        weight=weight,
        response=response,
        loss=loss,
        pearson=0.0 if family.has_classes else pearson,
    )


def expanded(family: Family, y: Floats, about: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Each row's loss and residual at `eta`, if its loss were the quadratic that it is `about`."""
    move, mu = eta - about, family.mean(about)
    residual, change = family.residual(y, mu), -family.curvature(y, mu) * move
    if y.shape[1] > 1:  # the curvature between classes
        change += mu * ((mu * move).sum(1, keepdims=True) - mu * move)
    return family.loss(y, about) - ((residual + change / 2) * move).sum(1), residual + change
