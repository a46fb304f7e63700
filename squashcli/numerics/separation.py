"""Which coefficients of a GLM have no finite estimate.

Under separation the fitted chance of some outcomes runs to zero, and each of Newton's steps still
moves their log by about 1. Those outcomes then say nothing about the coefficients. An estimate is
finite if the other outcomes determine it. A few extreme rows of a skewed number also get a chance
of zero, but there the other rows do determine its coefficient.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import POISSON, Family
from squashcli.numerics.gram import Gram
from squashcli.numerics.links import Link

_RUNNING = 0.1  # a move in log chance; a sound fit's last step is thousands of times smaller
_VANISHED = 20.0  # so far below the others, a chance has no curvature left to take a step by
_NEVER = -600.0  # an eta whose chance is zero to every digit
_PART = 1e-5  # of a standardised coefficient in a flat direction, below which it is rounding


def remaining_information(
    family: Family, rows: glm.Observations, beta: Floats, step: Floats, level: float
) -> Gram:
    """The Hessian if all outcomes that do not vanish were equally likely.

    `step` is Newton's last, and `level` the log of the mean response.
    """
    y, eta, move = rows.y, rows.eta(beta), rows.eta(step) - rows.offset[:, None]
    if family.link is Link.LOG:
        is_gone = (y == 0) & ((move < -_RUNNING) | (eta < level - _VANISHED))
        return glm.totals(POISSON, rows, beta, _NEVER * is_gone).hessian
    y, eta, move = np.c_[1 - y.sum(1), y], *(np.pad(a, ((0, 0), (1, 0))) for a in (eta, move))
    eta, move = (a - (y * a).sum(1, keepdims=True) for a in (eta, move))
    is_gone = (y == 0) & ((move < -_RUNNING) | (eta < -_VANISHED))
    eta = _NEVER * is_gone
    rows = dataclasses.replace(rows, weights=rows.weights * ((~is_gone).sum(1) > 1))
    return glm.totals(family, rows, beta, eta[:, 1:] - eta[:, :1]).hessian


def undetermined(information: Gram, is_basis: Mask, is_flat: Mask, sizes: Floats) -> Mask:
    """The flat columns, and those of the basis that take part in explaining them.

    `sizes` are the columns' sums of squares before any outcome vanished.
    """
    if not is_flat.any():
        return is_flat
    roots = np.sqrt(np.maximum(sizes, 1e-300))
    mixture = is_flat * np.random.default_rng(0).uniform(1, 2, len(sizes)) / roots
    parts = information.inverse(0.0, is_basis).solve(information @ mixture)
    return is_flat | (np.abs(parts) * np.sqrt(np.abs(information.diagonal())) > _PART)
