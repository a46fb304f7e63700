"""How much each row of the pool matters. Its inclusion probability is in proportion to its size.

For the mean of a vector f, sizes w |f| give the least variance (Neyman). Sizes w |f|^2, which for
whitened f are the leverages, give every direction its rows: they take in the outliers and rare
cells without which no weights could meet the hard functions. A size is a mix of the two.
"""

from __future__ import annotations

import functools

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.parallel import block_stack, gram
from squashcli.squashing.engine.arrays import PoolArrays
from squashcli.squashing.engine.pool_fit import Fit, PoolModel

_UNIFORM_SHARE = 0.05  # bounds every weight at 20 times the mean, for uses that nothing foresees
# The share of rows drawn by leverage: about one for each hard function, within these bounds.
_LEVERAGE_SHARE = (0.15, 0.4)
# Of a squared length in the soft functions. Above 1/2, as the weights can make up for a lack of
# ordinary rows, but not of rare ones.
_SOFT_POWER = 0.6
_SOFT_SHARE = 0.8  # of the other rows, drawn for the soft functions; the rest, for the hard ones
_SEPARATION_RIDGE = 1e-4  # or a separated level, which has no information, would outweigh all
# A row with this hat value all but sets a coefficient, and a tiny error in the score would move
# it far were the row absent. From a hat value of 1 / _HAT_ROWS the row is sure.
_NOTABLE_HAT, _HAT_ROWS = 0.02, 2.0
_DOMINANT = 0.2  # a row's share of the variance in some direction
_UNMASKING_ROUNDS = 3
_MOST_SCORE_CELLS = 20_000  # of the classes' Hessians; beyond that, classes share one
_MOST_APART = 12  # Hessians, each of which takes a pass over the pool
_SURE = 1.5  # in expected rows; above 1, as the sizes are scaled to their sum once more


def shares(values: Floats) -> Floats:
    return values / max(values.sum(), 1e-300)


def squared_lengths(x: CodedMatrix, weights: Floats, ridge: float = 0.0) -> Floats:
    """(rows,): about x' (X'WX)^-1 x. The numbers and each label are whitened on their own."""
    second = gram(x.numbers, weights)
    floor = ridge * weights.sum()
    rotation = whitener(second + floor * np.eye(len(second)))
    lengths = block_stack(lambda rows: ((x.numbers[rows] @ rotation) ** 2).sum(1), len(x))
    for label in x.labels:
        squares = 1.0 if label.factor is None else label.factor**2
        totals = np.bincount(label.codes, weights * squares, len(label.columns) + 1)
        lengths += squares / np.maximum(totals + floor, 1e-300)[label.codes]
    return lengths


def _unmasked_lengths(x: CodedMatrix, weights: Floats) -> Floats:
    """A row that is sure to be drawn has no error, and must not hide the next largest."""
    lengths, damping = squared_lengths(x, weights), np.ones(len(x))
    for _ in range(_UNMASKING_ROUNDS):
        if not (weights * lengths * damping > _DOMINANT).any():
            break
        damping = 1 / np.maximum(1, weights * lengths / _NOTABLE_HAT)
        lengths = squared_lengths(x, weights * damping)
    return lengths * damping


def mean_leverage(pool: PoolArrays) -> Floats:
    """(rows,): the squared length in the class-wise means and the strata's counts, whitened."""
    rows, weights = pool.rows, pool.weights
    leverage = np.empty(len(pool))
    for place in np.unique(rows.classes):
        at = np.flatnonzero(rows.classes == place)
        leverage[at] = _unmasked_lengths(CodedMatrix.of(rows.v.numbers[at]), weights[at])
    is_known = rows.classes < pool.known_classes  # elsewhere no level is kept
    for label in rows.v.labels:
        cells = label.codes.astype(np.intp) * len(pool.exact) + rows.classes
        leverage += is_known / np.bincount(cells, weights)[cells]
    return leverage + 1 / np.bincount(rows.strata, weights)[rows.strata]


def score_leverage(pool: PoolArrays, fit: Fit) -> tuple[Floats, Floats]:
    """Each row's squared length in the whitened score x r, and its hat value."""
    x, (leverage, hat) = pool.rows.leading(pool.width), np.zeros((2, len(pool)))
    # A multinomial's classes are taken apart, as a rare one's score rests on rows of its own.
    count = np.clip(_MOST_SCORE_CELLS // pool.width**2, 1, min(fit.residual.shape[1], _MOST_APART))
    for outputs in np.array_split(np.arange(fit.residual.shape[1]), count):
        information = pool.weights * fit.information[:, outputs].mean(1)
        lengths = squared_lengths(x, information, _SEPARATION_RIDGE)
        score = lengths * (fit.residual[:, outputs] ** 2).sum(1)
        leverage += score * pool.width / max(pool.weights @ score, 1e-300)
        hat = np.maximum(hat, information * lengths)
    return leverage, hat


def first_sizes(pool: PoolArrays, leverage: Floats, nulls: list[PoolModel]) -> Floats:
    """Size the rows for the sample on which models are first fitted."""
    weights = pool.weights
    size = shares(weights * leverage) + shares(weights * np.sqrt(leverage)) + weights

    def lengths(null: PoolModel, at: slice) -> Floats:
        fit = null.likelihood.fit_at(pool.rows.take(at), null.beta[0])
        return np.linalg.norm(fit.residual, axis=1)

    for null in nulls:
        size += shares(weights * block_stack(functools.partial(lengths, null), len(pool)))
    return shares(size)


def final_sizes(weights: Floats, leverage: Floats, hat: Floats, soft: Floats, n: int) -> Floats:
    """Sizes for n rows, with a sum of 1.

    All are (rows,). `leverage` and `soft` are squared lengths in the hard and the soft functions.
    """
    by_leverage = float(np.clip(weights @ leverage / n, *_LEVERAGE_SHARE))
    by_length = _SOFT_SHARE * shares(weights * soft**_SOFT_POWER)
    by_length += (1 - _SOFT_SHARE) * shares(weights * np.sqrt(leverage))
    size = by_leverage * shares(weights * leverage) + _UNIFORM_SHARE * weights
    size += (1 - by_leverage - _UNIFORM_SHARE) * shares(by_length)
    least = np.minimum(_HAT_ROWS * hat * (hat > _NOTABLE_HAT), _SURE) / n
    return shares(np.maximum(size, least))
