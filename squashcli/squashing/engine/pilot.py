"""The declared models, fitted to the pool."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.families import Family
from squashcli.numerics.parallel import block_sum, blocks, each
from squashcli.numerics.shape import fit_shape
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample

# On Newton's decrement. The squash meets the score at the pilot exactly, so the pilot's own error
# enters the squash's only as a product with that of the Hessian.
_TOLERANCE = 1e-7
_RIDGE = 1e-6  # keeps a separated level finite
_MOST_STEPS = 60
_MOST_CHEAP_STEPS = 10  # two or three do, unless the sample lacks something
_MOST_COEFFICIENTS = 1000  # of a multinomial, for a Hessian with the curvature between classes
_BLOCK_ROWS = 16_384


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
        own = rows.responses[self.place]
        if not self.family.is_linear:
            return own.y, own.offset, own.prior
        y = (own.y - own.offset[:, None] - self.centre) / self.scale
        return y * (own.prior > 0)[:, None], np.zeros(len(y)), own.prior

    def fit_at(self, rows: RowArrays, terms: Floats) -> Fit:
        """`terms` is the linear predictor without the offset: (rows, k), or (k,) for all rows."""
        y, offset, prior = self.data(rows)
        eta = terms + offset[:, None]
        mu, prior = self.family.mean(eta), prior[:, None]
        return Fit(eta, prior * self.family.residual(y, mu), prior * self.family.information(mu))


@dataclass(frozen=True)
class Pilot:
    likelihood: Likelihood
    beta: Floats  # (p, k), on the leading columns of v
    converged: bool = True

    def at(self, rows: RowArrays) -> Fit:
        return self.likelihood.fit_at(rows, rows.leading(len(self.beta)).times(self.beta))


def null_pilots(pool: PoolArrays) -> list[Pilot]:
    """A model without predictors for each response that varies."""
    pilots = []
    for place, own in enumerate(pool.rows.responses):
        weights, likelihood = pool.weights * own.prior, Likelihood(place, own.family)
        if not (weights.any() and own.y.shape[1]):
            continue
        y = (own.y - own.offset[:, None] * own.family.is_linear)[weights > 0]
        if not np.ptp(y, axis=0).any():
            continue
        if own.family.is_linear:
            likelihood = Likelihood(place, own.family, float(y.mean()), float(y.std()))
        y, offset, _ = likelihood.data(pool.rows)
        pilots.append(Pilot(likelihood, glm.null_start(own.family, y, offset, weights, 1)))
    return pilots


def first_null(pool: PoolArrays) -> Pilot | None:
    """That of the first response, if it varies."""
    return next((null for null in null_pilots(pool) if null.likelihood.place == 0), None)


def fit_pilot(pool: PoolArrays, sample: Sample, start: Pilot, width: int) -> Pilot:
    """The model on the first `width` columns of v.

    It is fitted to the sample first. Newton's steps on the pool then take their Hessian from the
    sample, so that each costs only rows times columns; should they stall, from the pool.
    """
    likelihood, whole = start.likelihood, Sample(pool.rows, pool.weights)
    if not likelihood.data(sample.rows)[2].any():
        sample = whole
    if likelihood.family.has_shape:
        y, offset, prior = likelihood.data(sample.rows)
        x = sample.rows.leading(width).dense()
        family = fit_shape(likelihood.family, x, y, offset, sample.weights * prior)
        likelihood = Likelihood(likelihood.place, family)
    beta = np.zeros((width, start.beta.shape[1]))
    beta[: len(start.beta)] = start.beta
    pilot = _newton(Pilot(likelihood, beta), sample, sample, _MOST_STEPS)
    pilot = _newton(pilot, whole, sample, _MOST_CHEAP_STEPS)
    return pilot if pilot.converged else _newton(pilot, whole, whole, _MOST_STEPS)


def _newton(start: Pilot, fitted: Sample, curved: Sample, steps: int) -> Pilot:
    """Minimise the loss on `fitted`, with Hessians from `curved`."""
    likelihood, (p, k) = start.likelihood, start.beta.shape
    family, x, few = likelihood.family, fitted.rows.leading(p), curved.rows.leading(p)
    y, offset, prior = likelihood.data(fitted.rows)
    weights = fitted.weights * prior
    few_y, few_offset, few_prior = likelihood.data(curved.rows)

    def totals_at(flat: Floats) -> glm.Totals:
        beta = flat.reshape(k, p).T

        def part(rows: slice) -> glm.Totals:
            own, w = x.take(rows), weights[rows]
            eta = own.times(beta) + offset[rows, None]
            residual = family.residual(y[rows], family.mean(eta))
            return {
                "weight": w.sum(),
                "response": w @ y[rows, 0],
                "loss": w @ family.loss(y[rows], eta),
                "squares": w @ residual[:, 0] ** 2,
                "gradient": own.cross(residual, w).T.ravel(),
            }

        mu = family.mean(few.times(beta) + few_offset[:, None])
        hessian = _hessian(family, few, few_y, mu, curved.weights * few_prior)
        return glm.added(each(part, blocks(len(x), _BLOCK_ROWS))) | {"hessian": hessian}

    unit = family.loss_unit(float(weights @ y[:, 0] / weights.sum()))
    l2 = unit * _RIDGE * np.tile(np.r_[_RIDGE, np.ones(p - 1)], k)  # next to none on the intercept
    found = glm.minimise(family, totals_at, start.beta.T.ravel(), 0 * l2, l2, _TOLERANCE, steps)
    return Pilot(likelihood, found.beta.reshape(k, p).T, found.converged)


def _hessian(family: Family, x: CodedMatrix, y: Floats, mu: Floats, weights: Floats) -> Floats:
    """(k, p, p), class by class; or for a multinomial that is not too large, (k p, k p):

    H[a, b] = sum_i w_i mu_ia (1[a = b] - mu_ib) x_i x_i'.
    """
    k, p = mu.shape[1], x.width
    if k == 1 or k * p > _MOST_COEFFICIENTS:
        return np.array([x.gram(weights * own) for own in family.curvature(y, mu).T])

    def part(rows: slice) -> Floats:
        own = x.take(rows).dense() * np.sqrt(weights[rows, None])
        spread = (mu[rows, :, None] * own[:, None]).reshape(len(own), k * p)
        hessian = -(spread.T @ spread).reshape(k, p, k, p)
        hessian[range(k), :, range(k)] += (spread.T @ own).reshape(k, p, p)
        return hessian.reshape(k * p, k * p)

    return block_sum(part, len(x))
