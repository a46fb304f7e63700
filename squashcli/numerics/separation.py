"""Which coefficients of a GLM have no finite estimate.

Under separation the fitted chance of some outcomes runs to zero, and each of Newton's steps still
moves their log by about 1. Those outcomes then say nothing about the coefficients. An estimate is
finite if the other outcomes determine it. A few extreme rows of a skewed number also get a chance
of zero, but there the other rows do determine its coefficient.
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import POISSON, Family
from squashcli.numerics.glm import derivatives

_RUNNING = 0.1  # a move in log chance; a sound fit's last step is thousands of times smaller
_VANISHED = 25.0  # so far below the others, a chance has no curvature left to take a step by
_NEVER = -600.0  # an eta whose chance is zero to every digit
_FLAT = 1e-13  # an eigenvalue, at unit diagonal, that is rounding
_LOADING = 1e-8  # the squared part of a coefficient in the flat directions


def remaining_information(
    family: Family, x: Floats, y: Floats, eta: Floats, move: Floats, weights: Floats, level: float
) -> Floats:
    """(k p, k p): the Hessian if all outcomes that do not vanish were equally likely.

    `move` is the change in eta by Newton's last step, and `level` the log of the mean response.
    """
    if family.link == "log":
        is_gone = (y == 0) & ((move < -_RUNNING) | (eta < level - _VANISHED))
        return derivatives(POISSON, x, y, _NEVER * is_gone, weights)["hessian"]
    y, eta, move = np.c_[1 - y.sum(1), y], *(np.pad(a, ((0, 0), (1, 0))) for a in (eta, move))
    eta, move = (a - (y * a).sum(1, keepdims=True) for a in (eta, move))
    is_gone = (y == 0) & ((move < -_RUNNING) | (eta < -_VANISHED))
    eta = _NEVER * is_gone
    is_open = (~is_gone).sum(1) > 1
    return derivatives(family, x, y[:, 1:], eta[:, 1:] - eta[:, :1], weights * is_open)["hessian"]


def undetermined(information: Floats) -> Mask:
    """The coefficients that have a part in its null space."""
    diagonal = np.diag(information)
    is_free = diagonal <= 1e-30 * diagonal.max()
    at = np.flatnonzero(~is_free)
    scale = np.sqrt(diagonal[at])
    values, vectors = np.linalg.eigh(information[np.ix_(at, at)] / np.outer(scale, scale))
    is_free[at] = (vectors[:, values < _FLAT * len(at)] ** 2).sum(1) > _LOADING
    return is_free
