"""Generalised linear models on arrays, for the pilot fits that steer a squash.

y and eta are (rows, k): k is 1, or one less than the classes of a multinomial. The links are the
logit, the log (poisson and gamma) and the identity. The score of a row is x times its residual.
"""

from __future__ import annotations

import itertools

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.parallel import block_stack, block_sum, cross, gram

_LARGEST_ETA = 200
_FULL_HESSIAN = 600  # coefficients; beyond this a multinomial's classes step one by one


def mean(family: str, eta: Floats) -> Floats:
    if family == "gaussian":
        return eta
    if family == "binomial":
        return 1 / (1 + np.exp(np.minimum(-eta, 80)))
    if family == "multinomial":
        return np.exp(eta - _log_partition(eta)[:, None])
    return np.exp(np.clip(eta, -_LARGEST_ETA, _LARGEST_ETA))


def _log_partition(eta: Floats) -> Floats:
    top = np.maximum(eta.max(1), 0)
    return top + np.log(np.exp(-top) + np.exp(eta - top[:, None]).sum(1))


def residual(family: str, y: Floats, mu: Floats) -> Floats:
    return y / mu - 1 if family == "gamma" else y - mu


def curvature(family: str, y: Floats, mu: Floats) -> Floats:
    """The loss's second derivative in each eta."""
    if family == "gaussian":
        return np.ones_like(mu)
    if family == "gamma":
        return y / mu
    return mu if family == "poisson" else mu * (1 - mu)


def loss(family: str, y: Floats, eta: Floats) -> Floats:
    """(rows,): the negative log-likelihood at unit dispersion, less what does not depend on eta."""
    if family in ("binomial", "multinomial"):
        return _log_partition(eta) - (y * eta).sum(1)
    if family == "gaussian":
        return ((y - eta) ** 2).sum(1) / 2
    mu = mean(family, eta)
    return (mu - y * eta if family == "poisson" else y / mu + eta).sum(1)


def hessian(family: str, x: Floats, y: Floats, mu: Floats, weights: Floats) -> Floats:
    """(k p, k p), with the coefficients of each class together."""
    k, p = mu.shape[1], x.shape[1]
    own, full = curvature(family, y, mu), np.zeros((k, p, k, p))
    for a, b in itertools.combinations_with_replacement(range(k), 2):
        part = gram(x, weights * own[:, a]) if a == b else -gram(x, weights * mu[:, a] * mu[:, b])
        full[a, :, b] = full[b, :, a] = part
    return full.reshape(k * p, k * p)


def null_start(family: str, y: Floats, offset: Floats, weights: Floats, columns: int) -> Floats:
    """(p, k): the fit of the intercept, which is the first column, alone or nearly so."""
    beta, average = np.zeros((columns, y.shape[1])), weights @ y / weights.sum()
    if family == "gaussian":
        beta[0] = average
    elif family in ("poisson", "gamma"):
        beta[0] = np.log(np.maximum(average, 1e-250) * weights.sum() / (weights @ np.exp(offset)))
    else:
        beta[0] = np.log(np.maximum(average, 1e-9) / max(1 - average.sum(), 1e-9))
    return beta


def linear_predictor(x: Floats, beta: Floats, offset: Floats) -> Floats:
    return block_stack(lambda rows: x[rows] @ beta + offset[rows, None], len(x))


def fit(
    family: str,
    x: Floats,
    y: Floats,
    offset: Floats,
    weights: Floats,
    start: Floats | None = None,
    ridge: float = 1e-6,
    steps: int = 40,
    tolerance: float = 1e-11,
) -> Floats:
    """(p, k), by Newton's method on the mean loss. The ridge keeps a separated level finite."""
    weights = weights / weights.sum()
    p = x.shape[1]
    beta = null_start(family, y, offset, weights, p) if start is None else start
    # A count's loss grows with its unit, and the ridge and tolerance must grow with it.
    unit = max(float(weights @ y[:, 0]), 1e-12) if family == "poisson" else 1.0
    penalty = unit * ridge * np.r_[1e-6, np.ones(p - 1)][:, None]

    def objective(beta: Floats) -> float:
        def part(rows: slice) -> Floats:
            return weights[rows] @ loss(family, y[rows], x[rows] @ beta + offset[rows, None])

        return float(block_sum(part, len(x)) + (penalty * beta**2).sum() / 2)

    best = objective(beta)
    for _ in range(steps):
        mu = mean(family, linear_predictor(x, beta, offset))
        gradient = cross(x, residual(family, y, mu), weights) - penalty * beta
        step = _newton_step(family, x, y, mu, weights, gradient, penalty)
        decrement = float((gradient * step).sum())
        if family == "gaussian" or decrement < unit * tolerance:
            return beta + step
        for _ in range(30):
            if (value := objective(beta + step)) <= best:
                break
            step = step / 2
        else:
            break
        beta, best = beta + step, value
    return beta


def _newton_step(
    family: str,
    x: Floats,
    y: Floats,
    mu: Floats,
    weights: Floats,
    gradient: Floats,
    penalty: Floats,
) -> Floats:
    p, k = gradient.shape
    groups = [slice(0, k)] if p * k <= _FULL_HESSIAN else [slice(a, a + 1) for a in range(k)]
    steps = []
    for own in groups:
        matrix = hessian(family, x, y[:, own], mu[:, own], weights)
        matrix += np.diag(np.tile(penalty[:, 0], len(matrix) // p) + 1e-13 * np.diag(matrix))
        steps.append(np.linalg.solve(matrix, gradient[:, own].T.ravel()).reshape(-1, p))
    return np.vstack(steps).T
