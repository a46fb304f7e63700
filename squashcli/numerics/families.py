"""The families of a generalised linear model, each with its one link.

y, eta and mu are (rows, k): k is 1, or one less than the classes of a multinomial. The loss is the
negative log-likelihood at unit dispersion, less what does not depend on eta, and

    residual = -d loss / d eta,    curvature = d^2 loss / d eta^2,

so that a row's score is x times its residual.
"""

from __future__ import annotations

import abc
import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.grid import GridSums
from squashcli.numerics.links import Link

_PROPORTION = "binomial with trials"  # its name in files
_SAFE_ETA = 60  # many such exponentials have a sum in single precision


@dataclass(frozen=True)
class Family(abc.ABC):
    name: ClassVar[str]
    link: ClassVar[Link] = Link.LOG
    lightgbm: ClassVar[str]  # its objective there
    has_classes: ClassVar[bool] = False  # the response is a label
    is_multiclass: ClassVar[bool] = False
    has_zeros: ClassVar[bool] = False  # a number with a mass at zero: such rows are a class apart
    has_dispersion: ClassVar[bool] = False  # to be estimated; otherwise it is 1
    has_shape: ClassVar[bool] = False  # a parameter that is estimated beside the coefficients
    is_canonical: ClassVar[bool] = True  # the curvature does not depend on y
    placeholder: ClassVar[float] = 0.0  # a valid response, for rows that have none

    def __str__(self) -> str:
        return self.name

    def to_json(self) -> str | dict[str, Any]:
        parameters = dataclasses.asdict(self)
        return {"name": self.name, **parameters} if parameters else self.name

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": self.lightgbm}

    @property
    def is_binary(self) -> bool:
        return self.has_classes and not self.is_multiclass

    @property
    def is_continuous(self) -> bool:
        """No value has a mass of its own, so no group of rows can be separated."""
        return not (self.has_classes or self.has_zeros)

    @property
    def is_linear(self) -> bool:
        """The loss is quadratic in the coefficients."""
        return self.link is Link.IDENTITY

    def mean(self, eta: Floats) -> Floats:
        return self.link.mean(eta)

    @abc.abstractmethod
    def loss(self, y: Floats, eta: Floats) -> Floats:
        """(rows,)"""

    def residual(self, y: Floats, mu: Floats) -> Floats:
        return y - mu

    @abc.abstractmethod
    def curvature(self, y: Floats, mu: Floats) -> Floats: ...

    def information(self, mu: Floats) -> Floats:
        """The expected curvature."""
        return self.curvature(mu, mu)

    def pearson(self, y: Floats, mu: Floats) -> Floats:
        """(y - mu)^2 over the variance at unit dispersion."""
        return self.residual(y, mu) ** 2 / np.maximum(self.information(mu), 1e-200)

    def least_loss(self, y: Floats) -> Floats | float:
        """(rows,): the loss of a perfect prediction."""
        return 0.0

    def deviance(self, y: Floats, eta: Floats) -> Floats:
        """(rows,)"""
        return 2 * (self.loss(y, eta) - self.least_loss(y))

    def loss_unit(self, mean_response: float) -> float:
        """How the loss grows with the response's unit. Ridges and tolerances grow with it."""
        return 1.0

    def is_outside(self, y: Floats) -> Mask:
        """Values that the response cannot take."""
        return np.zeros(y.shape, bool)

    def intercept(self, y: Floats, offset: Floats, weights: Floats) -> Floats:
        """(k,): the fit without predictors, or nearly so."""
        average = np.maximum(weights @ y / weights.sum(), 1e-250)
        return np.log(average * weights.sum() / (weights @ np.exp(offset)))

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        """The rows' part of the log-likelihood that no fit changes; NaN where there is none.

        y is (rows,). The weights include the trials, and `counts` are the rows' frequencies.
        """
        return math.nan

    def log_likelihood(
        self, loss: float, deviance: float, dispersion: float, precisions: GridSums
    ) -> float:
        """The rest of it. `precisions` counts the rows by the log of their variance weight."""
        return -loss

    def statsmodels(self, families: Any) -> Any:
        """Its twin in the module `statsmodels.genmod.families`, or None."""
        return None


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"
    link = Link.IDENTITY
    lightgbm = "regression"
    has_dispersion = True

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return ((y - eta) ** 2)[:, 0] / 2

    def curvature(self, y: Floats, mu: Floats) -> Floats:
        return np.ones_like(mu)

    def intercept(self, y: Floats, offset: Floats, weights: Floats) -> Floats:
        return weights @ (y - offset[:, None]) / weights.sum()

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        return 0.0

    def log_likelihood(
        self, loss: float, deviance: float, dispersion: float, precisions: GridSums
    ) -> float:
        counts = precisions.sums[:, 0]
        variance = max(deviance / counts.sum(), 1e-300)
        return float(counts @ (precisions.points - math.log(2 * math.pi * variance) - 1) / 2)

    def statsmodels(self, families: Any) -> Any:
        return families.Gaussian()


@dataclass(frozen=True)
class Poisson(Family):
    name = "poisson"
    lightgbm = "poisson"
    has_zeros = True

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return (self.mean(eta) - y * eta)[:, 0]

    def curvature(self, y: Floats, mu: Floats) -> Floats:
        return mu

    def least_loss(self, y: Floats) -> Floats:
        return y[:, 0] * (1 - np.log(np.where(y[:, 0] > 0, y[:, 0], 1)))

    def loss_unit(self, mean_response: float) -> float:
        return max(mean_response, 1e-12)

    def is_outside(self, y: Floats) -> Mask:
        return y < 0

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        at = np.flatnonzero(y > 0)
        return math.nan if (y[at] % 1).any() else -float(weights[at] @ _log_gamma(y[at] + 1))

    def statsmodels(self, families: Any) -> Any:
        return families.Poisson()


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    """Poisson's estimates, with a variance of the dispersion times mu."""

    name = "quasipoisson"
    has_dispersion = True

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        return math.nan


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """The variance is mu + mu^2 / theta. LightGBM lacks it, and takes Poisson's loss."""

    name = "negative-binomial"
    has_shape = True
    is_canonical = False
    theta: float = 1.0  # until it is estimated; see shape.py

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return ((y + self.theta) * np.log1p(self.mean(eta) / self.theta) - y * eta)[:, 0]

    def residual(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) / (1 + mu / self.theta)

    def curvature(self, y: Floats, mu: Floats) -> Floats:
        ratio = 1 + mu / self.theta
        return mu / ratio * (1 + y / self.theta) / ratio

    def least_loss(self, y: Floats) -> Floats:
        return self.loss(y, np.log(np.maximum(y, 1e-100)))

    def loss_unit(self, mean_response: float) -> float:
        return max(mean_response / (1 + mean_response / self.theta), 1e-12)

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        at, theta = np.flatnonzero(y > 0), self.theta
        if math.isnan(poisson := super().log_constant(y, weights, trials, counts)):
            return poisson
        logs = _log_gamma(y[at] + theta) - math.lgamma(theta) - y[at] * math.log(theta)
        return poisson + float(weights[at] @ logs)

    def statsmodels(self, families: Any) -> Any:
        return families.NegativeBinomial(alpha=1 / self.theta)


@dataclass(frozen=True)
class Tweedie(Family):
    """A Poisson sum of gammas. The variance is the dispersion times mu^p, with 1 < p < 2."""

    name = "tweedie"
    lightgbm = "tweedie"
    has_zeros = True
    has_dispersion = True
    is_canonical = False
    variance_power: float = 1.5

    def __str__(self) -> str:
        return f"tweedie (variance power {self.variance_power:g})"

    @property
    def lightgbm_parameters(self) -> dict[str, Any]:
        return {"objective": self.lightgbm, "tweedie_variance_power": self.variance_power}

    def loss(self, y: Floats, eta: Floats) -> Floats:
        p, mu = self.variance_power, self.mean(eta)
        return (mu ** (1 - p) * (y / (p - 1) + mu / (2 - p)))[:, 0]

    def residual(self, y: Floats, mu: Floats) -> Floats:
        return (y - mu) * mu ** (1 - self.variance_power)

    def curvature(self, y: Floats, mu: Floats) -> Floats:
        p = self.variance_power
        return mu ** (1 - p) * ((p - 1) * y + (2 - p) * mu)

    def least_loss(self, y: Floats) -> Floats:
        p = self.variance_power
        return y[:, 0] ** (2 - p) / ((p - 1) * (2 - p))

    def loss_unit(self, mean_response: float) -> float:
        return max(mean_response, 1e-12) ** (2 - self.variance_power)

    def is_outside(self, y: Floats) -> Mask:
        return y < 0

    def statsmodels(self, families: Any) -> Any:
        return families.Tweedie(families.links.Log(), self.variance_power)


@dataclass(frozen=True)
class Gamma(Family):
    name = "gamma"
    lightgbm = "gamma"
    has_dispersion = True
    is_canonical = False
    placeholder = 1.0

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return (y / self.mean(eta) + eta)[:, 0]

    def residual(self, y: Floats, mu: Floats) -> Floats:
        return y / mu - 1

    def curvature(self, y: Floats, mu: Floats) -> Floats:
        return y / mu

    def least_loss(self, y: Floats) -> Floats:
        return 1 + np.log(y[:, 0])

    def is_outside(self, y: Floats) -> Mask:
        return y <= 0

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        return -float(counts @ np.log(y))

    def log_likelihood(
        self, loss: float, deviance: float, dispersion: float, precisions: GridSums
    ) -> float:
        if not dispersion > 0:
            return math.nan
        shapes = np.exp(precisions.points) / dispersion
        logs = shapes * (np.log(shapes) - 1) - _log_gamma(shapes)
        return float(precisions.sums[:, 0] @ logs) - deviance / (2 * dispersion)

    def statsmodels(self, families: Any) -> Any:
        return families.Gamma(families.links.Log())


@dataclass(frozen=True)
class Multinomial(Family):
    """The first class has an eta of 0. Between two classes, the curvature is -mu_a mu_b."""

    name = "multinomial"
    link = Link.LOGIT
    lightgbm = "multiclass"
    has_classes = True
    is_multiclass = True

    def mean(self, eta: Floats) -> Floats:
        odds, total, _ = _scaled_odds(eta)
        odds /= total[:, None]
        return odds

    def loss(self, y: Floats, eta: Floats) -> Floats:
        _, total, top = _scaled_odds(eta)
        return top + np.log(total) - np.einsum("ik,ik->i", y, eta)

    def curvature(self, y: Floats, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def intercept(self, y: Floats, offset: Floats, weights: Floats) -> Floats:
        average = weights @ y / weights.sum()
        return np.log(np.maximum(average, 1e-9) / max(1 - average.sum(), 1e-9))

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        return 0.0


@dataclass(frozen=True)
class Binomial(Multinomial):
    name = "binomial"
    lightgbm = "binary"
    is_multiclass = False

    def mean(self, eta: Floats) -> Floats:
        return self.link.mean(eta)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        y, eta = y[:, 0], eta[:, 0]
        return np.log(1 + np.exp(-np.abs(eta))) + (np.maximum(eta, 0) - y * eta)

    def least_loss(self, y: Floats) -> Floats:
        """Zero but for a share of several trials."""
        shares = np.c_[y, 1 - y]
        return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(1)

    def statsmodels(self, families: Any) -> Any:
        return families.Binomial()


@dataclass(frozen=True)
class Proportion(Binomial):
    """The binomial for a count of successes: y is their share, and the trials are its weight."""

    has_classes = False
    has_zeros = True
    lightgbm = "cross_entropy"

    def to_json(self) -> str:
        return _PROPORTION

    def log_constant(self, y: Floats, weights: Floats, trials: Floats, counts: Floats) -> float:
        parts = (trials, y * trials, (1 - y) * trials)
        whole, successes, failures = (_log_gamma(part.round(6) + 1) for part in parts)
        return float(weights / trials @ (whole - successes - failures))


def _log_gamma(values: Floats) -> Floats:
    """The values repeat, and scipy's function would take longer to load than this to run."""
    distinct = np.unique(values)
    at = np.searchsorted(distinct, values)
    return np.array([math.lgamma(value) for value in distinct.tolist()])[at]


def _scaled_odds(eta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return exp(eta - top), its sum over all classes, and a `top` that keeps it finite."""
    top = np.zeros(len(eta), eta.dtype)
    if not eta.max(initial=0) < _SAFE_ETA:  # each row's largest is slow to find
        top = np.maximum(eta.max(1), 0)
        eta = eta - top[:, None]
    odds = np.exp(eta)
    return odds, np.exp(-top) + np.einsum("ik->i", odds), top


BINOMIAL, MULTINOMIAL, GAUSSIAN, GAMMA = Binomial(), Multinomial(), Gaussian(), Gamma()
POISSON, QUASIPOISSON, PROPORTION = Poisson(), QuasiPoisson(), Proportion()
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        *(BINOMIAL, MULTINOMIAL, POISSON, QUASIPOISSON),
        *(NegativeBinomial(), Tweedie(), GAMMA, GAUSSIAN),
    )
}


def family_from_json(stored: str | dict[str, Any]) -> Family:
    """Raises KeyError, TypeError or ValueError on what `to_json` did not make."""
    if isinstance(stored, str):
        return PROPORTION if stored == _PROPORTION else FAMILIES[stored]
    parameters = {key: float(value) for key, value in dict(stored).items() if key != "name"}
    return type(FAMILIES[stored["name"]])(**parameters)
