"""Generalised raking of many rows (Deville, Särndal and Sautory 1993), one block at a time.

With design weights d and inclusion probabilities pi, the weights

    w = d exp(q f'lambda),    q = 1 - pi,

meet the totals t of the functions f, and a row that was sure to be drawn keeps its weight. The
multipliers minimise the convex  sum w / q - lambda't + lambda' R lambda / 2,  whose gradient is
f'w - t + R lambda. The ridge R lets go of a total that rests on next to no rows.

The functions come in blocks. The core, a design matrix times a few multipliers, is solved by
a quasi-Newton method. A margin, the cells of one label times a few multipliers, has a small system
for each cell. Sweeps visit the margins in turn and then the core, which thus holds exactly.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.kernel.labels import sum_of_terms
from squashcli.numerics.kernel.products import Grouping, products
from squashcli.numerics.parallel import block_stack, gram
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic

_MOST_SWEEPS, _MOST_DECLARED_SWEEPS = 5, 30
_NEGLIGIBLE = 0.003  # of the table's own variance
_SETTLED = 3e-3  # of the margins' first decrement; about a fiftieth of their error is then left
_TOLERANCE = 1e-11  # on Newton's decrement, for weights that sum to 1: the error of 1e11 rows
_MOST_STEPS = 72
_STEPS_PER_HESSIAN = 12
_SAMPLED_ROWS = 20  # for each function; such a Hessian is within about a half of the true one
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

    def sampled_gram(self, weights: Floats) -> Floats:
        """Draw rows by their leverage, so that the cost does not grow with the pool."""
        rows = _SAMPLED_ROWS * max(int(self.is_used.sum()), 100)
        if 2 * rows > len(weights):
            return self.gram(weights)
        lengths = np.einsum("ik,ik->i", self.multipliers, self.multipliers)
        size = _leverage(self.x, weights) * lengths + 1e-30
        inclusion = proportional_inclusion(size, rows)
        at = systematic(inclusion, np.arange(len(size)), np.random.default_rng(0))
        sample = replace(self, x=self.x.take(at), multipliers=self.multipliers[at])
        return sample.gram(weights[at] / inclusion[at])


def _leverage(x: CodedMatrix, weights: Floats) -> Floats:
    """Roughly: that in the numbers, plus that in each label."""
    rotation = whitener(gram(x.numbers, weights))
    total = block_stack(lambda rows: np.square(x.numbers[rows] @ rotation).sum(1), len(x))
    for label in x.labels:
        squares = 1.0 if label.factor is None else label.factor**2
        total += squares / (np.bincount(label.codes, weights * squares) + 1e-100)[label.codes]
    return total * weights


@dataclass(frozen=True)
class Margin:
    """The functions "the row is in cell c" times m_k. Every cell has a row whose q is not zero."""

    codes: Ints  # (rows,)
    multipliers: Floats  # (K, rows), the first of them 1
    targets: Floats  # (cells, K)
    # (cells, K), for a term of the declared model, whose totals are met more closely than others.
    is_used: Mask | None = None


def rake(
    design_weights: Floats, inclusion: Floats, core: Core, margins: list[Margin], ridge: float
) -> Floats | None:
    """Return None where the core's totals are out of reach. The weights should sum to about 1.

    `ridge` is in rows: a function that rests on r rows keeps about ridge / r of its first gap.
    """
    weights, q = design_weights.copy(), 1 - inclusion
    newton = _CoreSolver(core, weights, q, ridge)
    solvers = [_MarginSolver(margin, weights, q, ridge) for margin in margins]

    def sweep(swept: list[_MarginSolver]) -> float:
        newton.step(weights)
        newton.step(weights, is_alone=False)
        return sum(solver.step(weights) for solver in swept)

    first = sweep(solvers) if solvers else 0.0
    for _ in range(_MOST_SWEEPS - 1 if solvers else 0):
        if sweep(solvers) <= _SETTLED * first:
            break
    declared = [solver for solver in solvers if solver.margin.is_used is not None]
    # A function that is off by the table's own standard error has a decrement of one over its rows.
    table_error = sum(len(solver.lambdas) for solver in declared) / np.sum(1 / inclusion)
    for _ in range(_MOST_DECLARED_SWEEPS if declared else 0):
        if sweep(declared) <= _NEGLIGIBLE * table_error:
            break
    for count in range(1, _MOST_STEPS):
        if not count % _STEPS_PER_HESSIAN:
            newton.refresh(weights, is_exact=count > _STEPS_PER_HESSIAN)
        if abs(newton.step(weights)) < _TOLERANCE:
            return weights
    return None


class _CoreSolver:
    """Quasi-Newton: BFGS mends a Hessian that comes from a sample of the rows."""

    def __init__(self, core: Core, weights: Floats, q: Floats, ridge: float) -> None:
        self.core, self.q = core, q
        hessian = core.sampled_gram(weights * q)
        support = np.broadcast_to(core.support, core.is_used.T.shape)[core.is_used.T]
        self.ridge = ridge * np.diag(hessian) / support + 1e-30
        self.inverse = np.linalg.inv(hessian + np.diag(self.ridge))
        self.lambdas = np.zeros(len(hessian))
        self.last: tuple[Floats, Floats] | None = None  # the last move, and the gradient before it

    def refresh(self, weights: Floats, is_exact: bool) -> None:
        hessian = (self.core.gram if is_exact else self.core.sampled_gram)(weights * self.q)
        self.inverse, self.last = np.linalg.inv(hessian + np.diag(self.ridge)), None

    def _learn(self, move: Floats, change: Floats) -> None:
        if (curvature := move @ change) > 0:
            image = self.inverse @ change
            other = (image - move * (1 + change @ image / curvature) / 2) / curvature
            self.inverse -= np.outer(move, other) + np.outer(other, move)

    def step(self, weights: Floats, is_alone: bool = True) -> float:
        """Changes the weights in place. Returns Newton's decrement before the step.

        `is_alone` says that nothing else will change them before the next step.
        """
        gradient = self.core.gaps(weights) + self.ridge * self.lambdas
        if self.last:
            self._learn(self.last[0], gradient - self.last[1])
        step = -self.inverse @ gradient
        decrement, self.last = float(-step @ gradient), None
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
                self.last = (length * step, gradient) if is_alone else None
                break
            length /= 2
        return decrement


class _MarginSolver:
    def __init__(self, margin: Margin, weights: Floats, q: Floats, ridge: float) -> None:
        self.margin, self.q = margin, q
        self.cells = Grouping(margin.codes, len(margin.targets))
        self.lambdas = np.zeros(margin.targets.shape)
        hessians, rows = self._hessians(weights), self._totals(np.sign(q), 1)
        self.ridge = ridge * np.einsum("ckk->ck", hessians) / rows + 1e-30
        self._invert(hessians, weights)

    def _totals(self, weights: Floats, count: int | None = None) -> Floats:
        """(cells, count): the sums of the first so many multipliers."""
        return products(weights, [None, *self.margin.multipliers[1:count]], (), [self.cells])[1][0]

    def _hessians(self, weights: Floats) -> Floats:
        slopes = weights * self.q
        scaled = [slopes, *(slopes * multiplier for multiplier in self.margin.multipliers[1:])]
        return np.stack([self._totals(values) for values in scaled], 1)

    def _invert(self, hessians: Floats, weights: Floats) -> None:
        is_used = self.margin.is_used
        is_used = np.ones(self.lambdas.shape, bool) if is_used is None else is_used
        pairs = is_used[:, :, None] & is_used[:, None, :]
        diagonal = np.where(is_used, self.ridge, 1)[:, :, None] * np.eye(is_used.shape[1])
        self.inverses = np.linalg.inv(hessians * pairs + diagonal) * pairs
        self.totals = self._totals(weights, 1)[:, 0]
        self.is_stale = False

    def step(self, weights: Floats) -> float:
        """Step as the core does, with a cell's earlier Hessian scaled by its weight's growth."""
        if self.is_stale:
            self._invert(self._hessians(weights), weights)
        codes, cells, totals = self.margin.codes, len(self.lambdas), self._totals(weights)
        gradient = totals - self.margin.targets + self.ridge * self.lambdas
        step = -np.einsum("cab,cb->ca", self.inverses, gradient)
        step /= np.maximum(totals[:, :1] / self.totals[:, None], 1)
        decrement = float(-np.sum(step * gradient))
        terms = [self.cells, *(self.cells._replace(factor=m) for m in self.margin.multipliers[1:])]
        change = sum_of_terms(len(codes), 0, (), np.zeros(0), terms, [*step.T])
        change *= self.q
        if max(change.max(), -change.min()) > _LONGEST_MARGIN_STEP:
            far = np.flatnonzero(np.abs(change) > _LONGEST_MARGIN_STEP)
            lengths = np.ones(cells)
            np.minimum.at(lengths, codes[far], _LONGEST_MARGIN_STEP / np.abs(change[far]))
            step, change = step * lengths[:, None], change * lengths[codes]
            self.is_stale = self.margin.is_used is not None
        weights *= np.exp(change, out=change)
        self.lambdas += step
        return decrement
