"""Generalised raking of many rows (Deville, Särndal and Sautory 1993), one block at a time.

With design weights d and inclusion probabilities pi, the weights

    w = d exp(q f'lambda),    q = 1 - pi,

meet the totals t of the functions f, and a row that was sure to be drawn keeps its weight. The
multipliers minimise the convex  sum w / q - lambda't + lambda' R lambda / 2,  whose gradient is
f'w - t + R lambda. The ridge R lets go of a total that rests on next to no rows.

The functions come in blocks. The core, a design matrix times a few multipliers, is solved by
Newton's method. A margin, the cells of one label times a few multipliers, has a small system for
each cell. Sweeps visit the margins in turn and then the core, which thus holds exactly.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.coded import CodedMatrix

_MOST_SWEEPS = 8
_SETTLED = (
    3e-3  # of the margins' first decrement; what is left of their error is then about 1 in 50
)
_TOLERANCE = 1e-12  # on Newton's decrement, for weights that sum to 1: a trillion rows' error
_MOST_STEPS = 30
_LONGEST_STEP = 2.0  # in a log weight
_LONGEST_MARGIN_STEP = 0.7  # which has no line search


@dataclass(frozen=True)
class Core:
    """The functions x_j m_k, for the pairs (j, k) that `is_used` marks."""

    x: CodedMatrix  # (rows, p)
    multipliers: Floats  # (rows, K), the first of them 1
    targets: Floats  # (p, K)
    is_used: Mask  # (p, K)
    support: Floats  # (p,): the rows in which each column is not zero and q is not either

    def gaps(self, weights: Floats) -> Floats:
        return (self.x.cross(self.multipliers, weights) - self.targets).T[self.is_used.T]

    def times(self, step: Floats) -> Floats:
        matrix = np.zeros(self.is_used.T.shape)
        matrix[self.is_used.T] = step
        return np.einsum("ik,ik->i", self.x.times(matrix.T), self.multipliers)

    def gram(self, weights: Floats) -> Floats:
        p, count = self.is_used.shape
        whole = np.empty((count, p, count, p))
        for a, b in itertools.combinations_with_replacement(range(count), 2):
            product = weights * self.multipliers[:, a] * self.multipliers[:, b]
            whole[a, :, b] = whole[b, :, a] = self.x.gram(product)
        used = np.flatnonzero(self.is_used.T)
        return whole.reshape(count * p, count * p)[np.ix_(used, used)]


@dataclass(frozen=True)
class Margin:
    """The functions "the row is in cell c" times m_k. Every cell has a row whose q is not zero."""

    codes: Ints  # (rows,)
    multipliers: Floats  # (K, rows), the first of them 1
    targets: Floats  # (cells, K)


def rake(
    design_weights: Floats, inclusion: Floats, core: Core, margins: list[Margin], ridge: float
) -> Floats | None:
    """None where the core's totals are out of reach. The weights should sum to about 1.

    `ridge` is in rows: a function that rests on r rows keeps about ridge / r of its first gap.
    """
    weights, q = design_weights.copy(), 1 - inclusion
    newton = _CoreSolver(core, weights, q, ridge)
    solvers = [_MarginSolver(margin, weights, q, ridge) for margin in margins]
    first = None
    for _ in range(_MOST_SWEEPS if margins else 0):
        newton.step(weights)
        decrement = sum(solver.step(weights) for solver in solvers)
        first = decrement if first is None else first
        if decrement <= _SETTLED * first:
            break
    for _ in range(_MOST_STEPS):
        if newton.step(weights) < _TOLERANCE:
            return weights
    return None


class _CoreSolver:
    def __init__(self, core: Core, weights: Floats, q: Floats, ridge: float) -> None:
        self.core, self.q = core, q
        hessian = core.gram(weights * q)
        support = np.broadcast_to(core.support, core.is_used.T.shape)[core.is_used.T]
        self.ridge = ridge * np.diag(hessian) / support + 1e-30
        self.inverse = self._inverted(hessian)
        self.lambdas, self.decrement = np.zeros(len(hessian)), np.inf
        self.is_stale = False

    def _inverted(self, hessian: Floats) -> Floats:
        return np.linalg.inv(hessian + np.diag(self.ridge))

    def step(self, weights: Floats) -> float:
        """Changes the weights in place. Returns Newton's decrement before the step."""
        gradient = self.core.gaps(weights) + self.ridge * self.lambdas
        if self.is_stale:
            self.inverse = self._inverted(self.core.gram(weights * self.q))
        step = -self.inverse @ gradient
        decrement = float(-step @ gradient)
        # While the decrement falls fast, the old Hessian is good enough, and free.
        self.is_stale, self.decrement = decrement > self.decrement / 4, decrement
        change = self.q * self.core.times(step)
        curvature = float(step**2 @ self.ridge)
        scaled = np.divide(weights, self.q, out=np.zeros(len(weights)), where=self.q > 0)
        length = min(1.0, _LONGEST_STEP / max(change.max(), 1e-300))
        for _ in range(30):
            growth = np.expm1(length * change)
            excess = scaled @ (growth - length * change) + length**2 * curvature / 2
            if excess <= 0.9 * length * decrement:  # the objective falls by the difference
                weights += weights * growth
                self.lambdas += length * step
                break
            length /= 2
        return decrement


class _MarginSolver:
    def __init__(self, margin: Margin, weights: Floats, q: Floats, ridge: float) -> None:
        self.margin, self.q = margin, q
        codes, (cells, count) = margin.codes.astype(np.intp), margin.targets.shape
        hessians, slopes = np.empty((cells, count, count)), weights * q
        for a, b in itertools.combinations_with_replacement(range(count), 2):
            product = slopes * margin.multipliers[a] * margin.multipliers[b]
            hessians[:, a, b] = hessians[:, b, a] = np.bincount(codes, product, cells)
        rows = np.bincount(codes, q > 0, cells)
        self.ridge = ridge * np.einsum("ckk->ck", hessians) / rows[:, None] + 1e-30
        self.inverses = np.linalg.inv(hessians + self.ridge[:, :, None] * np.eye(count))
        self.lambdas = np.zeros((cells, count))
        self.first_totals = np.bincount(codes, weights, cells)

    def step(self, weights: Floats) -> float:
        """As the core's. A cell's Hessian is its first one, scaled as its weight has grown."""
        codes, others = self.margin.codes.astype(np.intp), self.margin.multipliers[1:]
        cells = len(self.lambdas)
        terms = [weights, *(weights * multiplier for multiplier in others)]
        totals = np.stack([np.bincount(codes, term, cells) for term in terms], 1)
        gradient = totals - self.margin.targets + self.ridge * self.lambdas
        step = -np.einsum("cab,cb->ca", self.inverses, gradient)
        step /= np.maximum(totals[:, :1] / self.first_totals[:, None], 1)
        change = step[:, 0].take(codes)
        for own, multiplier in zip(step.T[1:], others, strict=True):
            change += own.take(codes) * multiplier
        change *= self.q
        np.clip(change, -_LONGEST_MARGIN_STEP, _LONGEST_MARGIN_STEP, out=change)
        weights *= np.exp(change, out=change)
        self.lambdas += step
        return float(-np.sum(step * gradient))
