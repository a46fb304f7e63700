"""A generalised linear model on a design matrix that holds its labels as codes."""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.families import Family

_FULL_HESSIAN = 300  # coefficients; beyond this, the curvature between classes is left out
_MOST_STEPS = 40
_INTERCEPT_RIDGE = 1e-6  # relative to the slopes'


def fit_coded(
    family: Family,
    x: CodedMatrix,
    y: Floats,
    offset: Floats,
    weights: Floats,
    start: Floats | None = None,
    ridge: float = 1e-6,
    tolerance: float = 1e-11,
) -> glm.Estimate:
    """y is (rows, k); `start` and the estimate's `beta` are (p, k). Column 0 is the intercept.

    The ridge keeps a separated level finite.
    """
    weights, p, k = weights / weights.sum(), x.width, y.shape[1]
    start = glm.null_start(family, y, offset, weights, p) if start is None else start
    unit = family.loss_unit(float(weights @ y[:, 0]))
    l2 = unit * ridge * np.tile(np.r_[_INTERCEPT_RIDGE, np.ones(p - 1)], k)

    def totals_at(beta: Floats) -> glm.Totals:
        eta = x.times(beta.reshape(k, p).T) + offset[:, None]
        mu = family.mean(eta)
        residual = family.residual(y, mu)
        hessian = np.array([x.gram(weights * own) for own in family.curvature(y, mu).T])
        if p * k <= _FULL_HESSIAN:
            full = np.zeros((k, p, k, p))
            full[range(k), :, range(k)] = hessian
            for a, b in itertools.combinations(range(k), 2):
                full[a, :, b] = full[b, :, a] = -x.gram(weights * mu[:, a] * mu[:, b])
            hessian = full.reshape(k * p, k * p)
        return {
            "weight": weights.sum(),
            "response": weights @ y[:, 0],
            "loss": weights @ family.loss(y, eta),
            "squares": weights @ residual[:, 0] ** 2,
            "gradient": x.cross(residual, weights).T.ravel(),
            "hessian": hessian,
        }

    found = glm.minimise(family, totals_at, start.T.ravel(), 0 * l2, l2, tolerance, _MOST_STEPS)
    return dataclasses.replace(found, beta=found.beta.reshape(k, p).T)
