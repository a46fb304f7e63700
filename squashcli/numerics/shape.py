"""The negative binomial's shape theta, by maximum likelihood.

Newton's steps in log theta alternate with fits of the coefficients (Lawless 1987). The two are
orthogonal in expectation, so a few rounds do. With psi the digamma function, a row has

    d l / d theta     = psi(y + theta) - psi(theta) - log(1 + mu / theta) + (mu - y) / (mu + theta)
    d^2 l / d theta^2 = psi'(y + theta) - psi'(theta) + 1 / theta - 2 / (mu + theta)
                        + (y + theta) / (mu + theta)^2
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family, NegativeBinomial

LARGEST_THETA = 1e5  # as good as Poisson; beyond it the derivatives are lost in rounding
MOST_ROUNDS = 40
_SMALLEST_THETA = 1e-8
_LONGEST_STEP = 2.0  # in log theta


def shape_derivatives(family: Family, y: Floats, mu: Floats, weights: Floats) -> Floats:
    """The log-likelihood's slope and negative curvature in theta. y and mu are (rows, 1)."""
    from scipy.special import digamma, polygamma

    assert isinstance(family, NegativeBinomial)
    theta, y, mu = family.theta, y[:, 0], mu[:, 0]
    counts, at = np.unique(y, return_inverse=True)  # few, and the polygamma function is slow
    slope = (digamma(counts + theta) - digamma(theta))[at]
    slope += (mu - y) / (mu + theta) - np.log1p(mu / theta)
    bend = (polygamma(1, counts + theta) - polygamma(1, theta))[at]
    bend += 1 / theta - 2 / (mu + theta) + (y + theta) / (mu + theta) ** 2
    return np.array([weights @ slope, -(weights @ bend)])


def next_shape(family: Family, derivatives: Floats, tolerance: float = 1e-7) -> Family:
    """One step on. The same family comes back where the step is within the tolerance."""
    assert isinstance(family, NegativeBinomial)
    slope = family.theta * float(derivatives[0])
    information = family.theta**2 * float(derivatives[1]) - slope
    step = slope / max(information, abs(slope) / _LONGEST_STEP, 1e-300)
    theta = float(np.clip(family.theta * np.exp(step), _SMALLEST_THETA, LARGEST_THETA))
    # The flatter the likelihood, the less a step matters, and the more of it is rounding.
    is_settled = abs(np.log(theta / family.theta)) < tolerance * max(1, family.theta)
    return family if is_settled else NegativeBinomial(theta)


def shape_at(family: Family, y: Floats, mu: Floats, weights: Floats) -> Family:
    """The family with the shape that suits these means. One without a shape is unchanged."""
    for _ in range(MOST_ROUNDS if family.has_shape else 0):
        previous, family = family, next_shape(family, shape_derivatives(family, y, mu, weights))
        if family == previous:
            break
    return family
