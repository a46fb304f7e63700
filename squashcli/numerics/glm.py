"""Generalised linear models on arrays, for the pilot fits that steer a squash."""

from __future__ import annotations

import itertools

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family
from squashcli.numerics.parallel import block_stack, block_sum, cross, gram

_FULL_HESSIAN = 600  # coefficients; beyond this a multinomial's classes step one by one


def hessian(family: Family, x: Floats, y: Floats, mu: Floats, weights: Floats) -> Floats:
    """(k p, k p), with the coefficients of each class together."""
    k, p = mu.shape[1], x.shape[1]
    own, full = family.curvature(y, mu), np.zeros((k, p, k, p))
    for a, b in itertools.combinations_with_replacement(range(k), 2):
        part = gram(x, weights * own[:, a]) if a == b else -gram(x, weights * mu[:, a] * mu[:, b])
        full[a, :, b] = full[b, :, a] = part
    return full.reshape(k * p, k * p)


def null_start(family: Family, y: Floats, offset: Floats, weights: Floats, columns: int) -> Floats:
    """(p, k): the fit of the intercept, which is the first column, alone or nearly so."""
    beta = np.zeros((columns, y.shape[1]))
    beta[0] = family.intercept(y, offset, weights)
    return beta


def linear_predictor(x: Floats, beta: Floats, offset: Floats) -> Floats:
    return block_stack(lambda rows: x[rows] @ beta + offset[rows, None], len(x))


def fit(
    family: Family,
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
    unit = family.loss_unit(float(weights @ y[:, 0]))
    penalty = unit * ridge * np.r_[1e-6, np.ones(p - 1)][:, None]

    def objective(beta: Floats) -> float:
        def part(rows: slice) -> Floats:
            return weights[rows] @ family.loss(y[rows], x[rows] @ beta + offset[rows, None])

        return float(block_sum(part, len(x)) + (penalty * beta**2).sum() / 2)

    best = objective(beta)
    for _ in range(steps):
        mu = family.mean(linear_predictor(x, beta, offset))
        gradient = cross(x, family.residual(y, mu), weights) - penalty * beta
        step = _newton_step(family, x, y, mu, weights, gradient, penalty)
        decrement = float((gradient * step).sum())
        if family.is_linear or decrement < unit * tolerance:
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
    family: Family,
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
