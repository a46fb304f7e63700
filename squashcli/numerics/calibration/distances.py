"""How a weight may move from its sampling weight b: w = b g(u), for a linear predictor u.

distance     minimises                 g(u)
el           -sum b log(w / b)         1 / (1 - u)
entropy      sum w log(w / b)          exp(u)
hellinger    sum (sqrt w - sqrt b)^2   1 / (1 - u / 2)^2
euclidean    sum (w - b)^2 / b         1 + u
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats

Curve = tuple[Floats, Floats, Floats]  # G, g = G', and g'
_LEAST_RATIO, _PROXIMAL_STEPS = 0.01, 10


@dataclass(frozen=True)
class Distance:
    curve: Callable[[Floats], Curve]
    predictor: Callable[[Floats], Floats]  # the inverse of g
    is_signed: bool = False  # weights may be negative

    def continued(self, u: Floats, top: Floats, is_cap: np.ndarray | bool) -> Curve:
        """The curve, continued beyond u = top: as a parabola, or flat where top is a cap on g."""
        integral, ratio, slope = self.curve(np.minimum(u, top))
        beyond = np.maximum(u - top, 0)
        slope = np.where(is_cap & (beyond > 0), 0, slope)
        return integral + beyond * (ratio + slope * beyond / 2), ratio + slope * beyond, slope

    def proximal(self, near: Floats, tie: float) -> Floats:
        """Return the ratios w / b that minimise the distance plus tie (ratio - near)^2 / 2.

        Each lies between `near` and 1, and Newton's method rises to it from the lower of the two.
        """
        floor = -np.inf if self.is_signed else _LEAST_RATIO
        ratio = np.clip(near, floor, 1)
        for _ in range(_PROXIMAL_STEPS):
            u = self.predictor(ratio)
            step = (u + tie * (ratio - near)) / (1 / self.curve(u)[2] + tie)
            ratio = np.maximum(ratio - step, floor)
        return ratio


def _el(u: Floats) -> Curve:
    ratio = 1 / (1 - u)
    return -np.log1p(-u), ratio, ratio * ratio


def _entropy(u: Floats) -> Curve:
    ratio = np.exp(u)
    return ratio - 1, ratio, ratio


def _hellinger(u: Floats) -> Curve:
    root = 1 / (1 - u / 2)
    return u * root, root**2, root**3


def _euclidean(u: Floats) -> Curve:
    return u + u * u / 2, 1 + u, np.ones_like(u)


DISTANCES = {
    "el": Distance(_el, lambda ratio: 1 - 1 / ratio),
    "entropy": Distance(_entropy, np.log),
    "hellinger": Distance(_hellinger, lambda ratio: 2 - 2 / np.sqrt(ratio)),
    "euclidean": Distance(_euclidean, lambda ratio: ratio - 1, is_signed=True),
}
