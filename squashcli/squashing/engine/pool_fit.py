"""The declared models, fitted to the pool."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.families import Family
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample

# On Newton's decrement. The squash meets the score at the model exactly, so the model's own error
# enters the squash's only as a product with that of the Hessian.
_TOLERANCE = 1e-5
_RIDGE = 1e-6  # keeps a separated level finite
_MOST_MULTINOMIAL_COST = 3e9  # rows times squared coefficients. Past it, the sample's fit must do


@dataclass(frozen=True)
class Fit:
    """A model on some rows; all (rows, k). The last two include the prior weights."""

    eta: Floats  # with the offset
    residual: Floats
    information: Floats


@dataclass(frozen=True)
class Likelihood:
    """One of the rows' responses. A linear model's is standardised, so that any unit is safe."""

    place: int  # in `RowArrays.responses`
    family: Family
    centre: float = 0.0
    scale: float = 1.0

    def data(self, rows: RowArrays) -> tuple[Floats, Floats, Floats]:
        """y (rows, k), the offset and the prior weights."""
        response = rows.responses[self.place]
        if not self.family.is_linear:
            return response.y, response.offset, response.prior
        y = (response.y - response.offset[:, None] - self.centre) / self.scale
        return y * (response.prior > 0)[:, None], np.zeros(len(y)), response.prior

    def fit_at(self, rows: RowArrays, terms: Floats) -> Fit:
        """`terms` is the linear predictor without the offset: (rows, k), or (k,) for all rows."""
        y, offset, prior = self.data(rows)
        eta = terms + offset[:, None]
        mu, prior = self.family.mean(eta), prior[:, None]
        return Fit(eta, prior * self.family.residual(y, mu), prior * self.family.information(mu))


@dataclass(frozen=True)
class PoolModel:
    likelihood: Likelihood
    beta: Floats  # (p, k), on the leading columns of v
    converged: bool = True

    def at(self, rows: RowArrays) -> Fit:
        return self.likelihood.fit_at(rows, rows.leading(len(self.beta)).times(self.beta))


def null_models(pool: PoolArrays) -> list[PoolModel]:
    """A model without predictors for each response that varies."""
    models = []
    for place, response in enumerate(pool.rows.responses):
        weights, likelihood = pool.weights * response.prior, Likelihood(place, response.family)
        if not (weights.any() and response.y.shape[1]):
            continue
        y, counts = likelihood.data(pool.rows)[0], weights > 0
        if not (y != y[counts.argmax()])[counts].any():
            continue
        if response.family.is_linear:
            y = y[counts]
            likelihood = Likelihood(place, response.family, float(y.mean()), float(y.std()))
        y, offset, _ = likelihood.data(pool.rows)
        models.append(PoolModel(likelihood, glm.null_start(response.family, y, offset, weights, 1)))
    return models


def first_null(pool: PoolArrays) -> PoolModel | None:
    """Return the null model of the first response, if it varies."""
    return next((null for null in null_models(pool) if null.likelihood.place == 0), None)


def fit_model(pool: PoolArrays, sample: Sample, start: PoolModel, width: int) -> PoolModel:
    """Fit the model on the first `width` columns of v: to the sample, and then to the pool."""
    likelihood, whole = start.likelihood, Sample(pool.rows, pool.weights)
    if not likelihood.data(sample.rows)[2].any():
        sample = whole

    def data(rows: Sample) -> tuple[CodedMatrix, Floats, Floats, Floats]:
        y, offset, prior = likelihood.data(rows.rows)
        return rows.rows.leading(width), y, offset, rows.weights * prior

    if likelihood.family.has_shape:
        likelihood = Likelihood(likelihood.place, glm.fit_shape(likelihood.family, *data(sample)))
    beta = np.zeros((width, start.beta.shape[1]))
    beta[: len(start.beta)] = start.beta
    found = glm.fit(likelihood.family, *data(sample), beta, _RIDGE, _TOLERANCE)
    if beta.shape[1] == 1 or len(pool) * beta.size**2 < _MOST_MULTINOMIAL_COST:
        found = glm.fit(likelihood.family, *data(whole), found.beta, _RIDGE, _TOLERANCE)
    return PoolModel(likelihood, found.beta, found.converged)
