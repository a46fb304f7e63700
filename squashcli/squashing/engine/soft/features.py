"""What the families of soft functions share: the rows' features, and trial models' residuals."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.indicators import Indicators
from squashcli.numerics.parallel import gram
from squashcli.numerics.sampling.products import Product
from squashcli.squashing.engine.arrays import RowArrays
from squashcli.squashing.engine.pool_fit import Fit, PoolModel
from squashcli.squashing.engine.soft.bands import StepBasis

_ETA_MARGIN = 2.0  # by which a trial may pass the range of the model's linear predictor
_LARGEST_ETA = 40.0  # its exponential can be squared in single precision


@dataclass(frozen=True)
class Features:
    rows: RowArrays
    x: Floats  # (rows, p), float32: the design's most important columns, the intercept first
    indicators: Indicators  # S: the bands of the most important predictors
    fits: list[Fit]  # of the models
    null_fits: list[Fit]


# Some columns of functions of any rows, and the products of two such.
Factor = Callable[[Features], Floats]
Functions = Callable[[Features], Product]


@dataclass(frozen=True)
class ShapingSample:
    """A sample of the pool, on which the functions are shaped and scaled."""

    features: Features
    weights: Floats
    bands: StepBasis
    x_columns: Ints  # the places of `Features.x` in the design
    rows: int  # in the squash, or in each of its parts
    rng: np.random.Generator

    def scale(self, functions: Functions, importance: float) -> float:
        """The factor at which a random sample of n rows has a squared error near importance / n.

        The squash's squared error is then importance / (n gain), for its gain in these models.
        """
        noise = self.weights @ functions(self.features).squared_lengths()
        return float(np.sqrt(importance / noise)) if noise > 1e-25 else 0.0

    def scaled(self, functions: Functions, importance: float) -> Functions:
        factor = self.scale(functions, importance)

        def result(features: Features) -> Product:
            product = functions(features)
            return dataclasses.replace(product, right=product.right * factor)

        return result

    def components(self, factor: Factor, count: int) -> Factor:
        """The leading principal components, which keep most of the inner products of two rows."""
        values = factor(self.features)
        if values.shape[1] <= count:
            return factor
        mix = np.linalg.eigh(gram(values, self.weights))[1][:, -count:].astype("f4")
        return lambda features: factor(features) @ mix

    def standardised(self, factor: Factor, length: float = 1.0) -> Factor:
        """Scale a factor to this root mean squared length, in float32."""
        squares = self.weights @ (factor(self.features).astype(float) ** 2).sum(1)
        scale = length / np.sqrt(squares) if squares > 0 else 0.0
        return lambda features: (factor(features) * scale).astype("f4")


@dataclass(frozen=True)
class Target:
    """A response, with its models."""

    place: int  # in `Features.fits`
    model: PoolModel
    null: PoolModel
    low: float  # bounds on a trial's linear predictor
    high: float
    unit: float  # the root mean square of the model's residual

    @classmethod
    def of(cls, shaping: ShapingSample, place: int, model: PoolModel, null: PoolModel) -> Target:
        fit = shaping.features.fits[place]
        low, high = fit.eta.min() - _ETA_MARGIN, fit.eta.max() + _ETA_MARGIN
        if not model.likelihood.family.is_linear:
            low, high = np.clip([low, high], -_LARGEST_ETA, _LARGEST_ETA)
        unit = np.sqrt(shaping.weights @ (fit.residual**2).sum(1))
        return cls(place, model, null, float(low), float(high), max(float(unit), 1e-6))

    @property
    def outputs(self) -> int:
        return self.model.beta.shape[1]

    def fit(self, features: Features) -> Fit:
        return features.fits[self.place]

    def null_fit(self, features: Features) -> Fit:
        return features.null_fits[self.place]

    def residuals(self, features: Features, terms: Floats) -> Floats:
        """(rows, trials k), float32, from trials' linear predictors without the offset, alike."""
        likelihood, k = self.model.likelihood, self.outputs
        y, offset, prior = (part.astype("f4") for part in likelihood.data(features.rows))
        eta = terms.astype("f4", copy=False) + offset[:, None]
        np.clip(eta, self.low, self.high, out=eta)
        mu = likelihood.family.mean(eta.reshape(-1, k)).reshape(len(eta), -1, k)
        residuals = likelihood.family.residual(y[:, None], mu).reshape(len(eta), -1)
        residuals *= prior[:, None] / np.float32(self.unit)
        return residuals


def joined(*factors: Factor) -> Factor:
    return lambda features: np.hstack([factor(features) for factor in factors])


def ones(features: Features) -> Floats:
    return np.ones((len(features.x), 1), "f4")
