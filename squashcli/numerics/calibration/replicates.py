"""Replicates: random changes to the weights that mimic a squash's error.

For any function s of the rows, sum_i delta_ir s_i has, over the replicates r, about the variance
of the error in sum_i w_i s_i. So a later fit can tell how far it may be from the fit on the whole
table, whatever its model, and without knowing how the rows were chosen.
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.cholesky import lower_inverse
from squashcli.numerics.parallel import gram

COUNT = 64
# One half is unbiased where all rows vary alike, and 1 (the jackknife) errs high. Unusual rows vary
# more, and this came nearest to the true error on five real tables.
_LEVERAGE_POWER = 0.75
_LEAST_RIDGE = 1e-10  # functions may repeat each other
_LEAST_FREEDOM = 0.02  # one less a row's leverage


def signs(rows: int, rng: np.random.Generator) -> Floats:
    return rng.integers(0, 2, (rows, COUNT)) * 2.0 - 1


def residual_replicates(values: Floats, weights: Floats, noise: Floats, ridge: float) -> Floats:
    """Return S (I - H) noise / (1 - h)^power, for the hat matrix H of S `values` and S^2 = weights.

    Its product with a function s of the rows is the sum of S noise times the residuals of s, each
    made larger for its row's part in the regression: the error lies in rows that had none.
    `ridge` is a share of each function's square.
    """
    root = np.sqrt(weights)[:, None]
    white = values @ _rotation(values, weights, ridge) * root
    freedom = np.maximum(1 - np.einsum("ij,ij->i", white, white), _LEAST_FREEDOM)
    noise = noise / freedom[:, None] ** _LEVERAGE_POWER
    return root * (noise - white @ (white.T @ noise))


def keeping_sums(values: Floats, weights: Floats, replicates: Floats) -> Floats:
    """Take from the replicates the part that would move the sums of these functions."""
    rotation = _rotation(values, weights, _LEAST_RIDGE)
    slopes = rotation @ (rotation.T @ (values.T @ replicates))
    return replicates - weights[:, None] * (values @ slopes)


def _rotation(values: Floats, weights: Floats, ridge: float) -> Floats:
    second = gram(values, weights)
    factor = np.linalg.cholesky(second + np.diag(ridge * np.diag(second) + 1e-100))
    return lower_inverse(factor).T


def stratum_replicates(
    weights: Floats, inclusion: Floats, strata: Ints, rng: np.random.Generator
) -> Floats:
    """Make replicates for a sample whose weights meet each stratum's total, and nothing else.

    Strata of one row show no spread, and are taken together, which errs on the high side.
    """
    is_alone = (np.bincount(strata)[strata] == 1) & (inclusion < 1)
    strata = np.where(is_alone, strata.max() + 1, strata)
    counts, totals = np.bincount(strata), np.bincount(strata, weights)
    spread = weights * np.sqrt((1 - inclusion) * (counts / np.maximum(counts - 1, 1))[strata])
    noise = signs(len(weights), rng) * spread[:, None]
    sums = np.zeros((len(counts), COUNT))
    np.add.at(sums, strata, noise)
    return noise - sums[strata] * (weights / totals[strata])[:, None]


def ratio_errors(
    codes: Ints, top: Floats, bottom: Floats, weights: Floats, replicates: Floats
) -> Floats:
    """The error of  R = sum w top / sum w bottom  in each group of `codes`; NaN for an empty one.

    To first order a replicate moves it by  sum delta (top - R bottom) / sum w bottom.
    """
    below = np.bincount(codes, weights * bottom)
    below[below == 0] = np.nan
    residuals = top - (np.bincount(codes, weights * top) / below)[codes] * bottom
    moves = np.array([np.bincount(codes, residuals * replicate) for replicate in replicates.T])
    return np.sqrt(np.mean(moves**2, axis=0)) / np.abs(below)
