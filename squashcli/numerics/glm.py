"""The sums over rows that the fit of a generalised linear model needs, and the fit in memory.

With k responses and p columns, beta is one vector of k p, with each class's coefficients together.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from squashcli.numerics.arrays import Floats, Rows
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.families import Family
from squashcli.numerics.gram import ClassGrams, Gram
from squashcli.numerics.newton import Estimate, Penalty, Totals, minimise
from squashcli.numerics.parallel import blocks, each
from squashcli.numerics.products import Products
from squashcli.numerics.row_terms import row_terms
from squashcli.numerics.shape import shape_at

T = TypeVar("T")
_FULL_HESSIAN = 600  # coefficients; beyond this, `fit` leaves out the curvature between classes
_INTERCEPT_RIDGE = 1e-6  # relative to the slopes'


@dataclass(frozen=True)
class Observations:
    x: CodedMatrix  # its first column is the intercept
    y: Floats  # (rows, k)
    offset: Floats
    weights: Floats
    long: int | None = None  # the place among x's labels of one with very many levels
    block_rows: int = 65_536  # that one thread sums at a time

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Rows) -> Observations:
        parts = self.y[rows], self.offset[rows], self.weights[rows]
        return Observations(self.x.take(rows), *parts, self.long, self.block_rows)

    @functools.cached_property
    def _blocks(self) -> list[tuple[slice, Products]]:
        levels = 0 if self.long is None else len(self.x.labels[self.long].columns)
        cells = (self.x.width - levels) * (self.x.width - levels + levels // 8)
        count = -(-len(self) // max(self.block_rows, 2 * cells))  # the rows outweigh their sums
        parts = blocks(len(self), -(-len(self) // count) if count else 1)
        return [(rows, Products(self.x.take(rows), self.long)) for rows in parts]

    def each(self, work: Callable[[slice, Products], T]) -> Any:
        """The work's result for each block of rows, in order."""
        return each(lambda block: work(*block), self._blocks)

    def total(self, work: Callable[[slice, Products], T]) -> T:
        return functools.reduce(operator.add, self.each(work))

    def eta(self, beta: Floats) -> Floats:
        """(rows, k), with the offset."""
        return np.concatenate([*self.each(lambda rows, x: _eta(x.x, beta, self.offset[rows]))])

    def cross(self, values: Floats) -> Floats:
        """X' V, for V of (rows, m)."""
        return self.total(lambda rows, x: x.x.totals([*values[rows].T]))

    def gram(self, weights: Floats) -> Gram:
        return self.total(lambda rows, x: x.sums(weights[rows])[0])

    def outer(self, residual: Floats, weights: Floats) -> Gram:
        """The weighted sum of s s', where a row's score s is x times each of its k residuals."""
        if residual.shape[1] == 1:
            return self.gram(weights * residual[:, 0] ** 2)
        return Gram(self.total(lambda rows, x: _outer(x.x, residual[rows], weights[rows])))

    def by_class(self, gram: Gram) -> Gram:
        """Repeat the matrix for each class's coefficients."""
        k = self.y.shape[1]
        return gram if k == 1 else Gram(np.kron(np.eye(k), gram.dense))


def _eta(x: CodedMatrix, beta: Floats, offset: Floats) -> Floats:
    eta = x.times(beta.reshape(-1, x.width).T)
    eta += offset[:, None]
    return eta


def _outer(x: CodedMatrix, values: Floats, weights: Floats) -> Floats:
    def part(rows: slice) -> Floats:
        scaled = values[rows] * np.sqrt(weights[rows, None])
        scores = scaled[:, :, None] * x.take(rows).dense()[:, None]
        scores = scores.reshape(len(scores), values.shape[1] * x.width)
        return scores.T @ scores

    return functools.reduce(operator.add, map(part, blocks(len(x), 1024)))


def totals(
    family: Family,
    rows: Observations,
    beta: Floats,
    about: Floats | None = None,
    is_brief: bool = False,
) -> Totals:
    """With `about`, each row's loss is taken as the quadratic that it is at that eta.

    Brief totals serve Newton's method alone, and leave out what only the errors need.
    """
    return totals_and_margins(family, rows, beta, (), about, is_brief)[0]


def totals_and_margins(
    family: Family,
    rows: Observations,
    beta: Floats,
    values: Sequence[Floats],
    about: Floats | None = None,
    is_brief: bool = False,
) -> tuple[Totals, Floats]:
    """The one pass of a GLM over its rows. It also gives X'v for each of the values."""

    def part(at: slice, x: Products) -> tuple[Totals, Floats]:
        y, weights, k = rows.y[at], rows.weights[at], rows.y.shape[1]
        linear, offset = x.x.times(beta.reshape(-1, x.width).T), rows.offset[at]
        near = None if about is None else about[at]
        terms = row_terms(family, y, weights, linear, offset, near, is_brief)
        hessian: Any
        hessian, sums = x.sums(terms.curvature[0], [*terms.residual, *(v[at] for v in values)])
        if k > 1:
            within = np.array([hessian.dense, *(x.sums(h)[0].dense for h in terms.curvature[1:])])
            hessian = ClassGrams(within)
            if not is_brief or len(beta) <= _FULL_HESSIAN:
                mu = family.mean(linear + offset[:, None] if near is None else near)
                full = -_outer(x.x, mu, weights).reshape(k, x.width, k, x.width)
                full[range(k), :, range(k)] = within
                hessian = Gram(full.reshape(len(beta), len(beta)))
        found = Totals(
            weight=terms.weight,
            response=terms.response,
            loss=terms.loss,
            gradient=sums[:, :k].T.ravel(),
            hessian=hessian,
            pearson=terms.pearson,
            information=None if terms.information is None else x.sums(terms.information)[0],
            shape=terms.shape,
        )
        return found, sums[:, k:]

    return functools.reduce(lambda a, b: (a[0] + b[0], a[1] + b[1]), rows.each(part))


def inverse(matrix: Floats) -> Floats:
    """Invert a symmetric matrix. A direction without curvature gets a huge entry, not an error."""
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-100))
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    vectors /= scale[:, None]
    return (vectors / np.maximum(values, 1e-14)) @ vectors.T


def null_start(family: Family, y: Floats, offset: Floats, weights: Floats, columns: int) -> Floats:
    """(p, k): the fit of the intercept, which is the first column, alone."""
    beta = np.zeros((columns, y.shape[1]))
    beta[0] = family.intercept(y, offset, weights)
    return beta


def ridge_penalty(family: Family, rows: Observations, ridge: float) -> Penalty:
    """Penalise the mean loss, in its unit, and the intercept next to nothing."""
    unit = family.loss_unit(float(rows.weights @ rows.y[:, 0] / rows.weights.sum()))
    sizes = np.r_[_INTERCEPT_RIDGE, np.ones(rows.x.width - 1)]
    return Penalty(unit * ridge * np.tile(sizes, rows.y.shape[1]))


def fit(
    family: Family,
    x: CodedMatrix | Floats,
    y: Floats,
    offset: Floats,
    weights: Floats,
    start: Floats | None = None,
    ridge: float = 1e-6,
    tolerance: float = 1e-11,
    steps: int = 40,
) -> Estimate:
    """Fit arrays in memory; `start` and the estimate's `beta` are (p, k) here.

    The ridge keeps a separated level finite. The totals are of weights that sum to 1.
    """
    x = x if isinstance(x, CodedMatrix) else CodedMatrix.of(x)
    rows = Observations(x, y, offset, weights / weights.sum())
    start = null_start(family, y, offset, weights, x.width) if start is None else start
    totals_at = functools.partial(totals, family, rows, is_brief=True)
    penalty = ridge_penalty(family, rows, ridge)
    found = minimise(family, totals_at, start.T.ravel(), penalty, tolerance, steps + 1)
    return dataclasses.replace(found, beta=found.beta.reshape(-1, x.width).T)


def fit_shape(
    family: Family, x: CodedMatrix | Floats, y: Floats, offset: Floats, weights: Floats
) -> Family:
    """The family with the shape of the regression on x, to a few digits."""
    x, beta = x if isinstance(x, CodedMatrix) else CodedMatrix.of(x), None
    for _ in range(2 if family.has_shape else 0):
        beta = fit(family, x, y, offset, weights, beta, tolerance=1e-7).beta
        family = shape_at(family, y, family.mean(x.times(beta) + offset[:, None]), weights)
    return family
