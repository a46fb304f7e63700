"""Weights that also come near any number of soft functions, solved in n unknowns.

Soft functions F with targets f add |F'w - f|^2 / 2 to the distance. Its gradient is
s + K (w - w0), where K = F F' is n by n and s is the slope at the start w0. The solver's conditions
become w = b g(u), u = a lambda - s - K (w - w0) and a'w + R lambda = t, and each step here is
Newton's on them.
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.calibration.newton import Curvature
from squashcli.numerics.calibration.solver import Problem

_LEAST_RATIO = 1e-4


def soften(
    problem: Problem,
    kernel: Floats,
    slope: Floats,
    start: Floats,
    steps: int,
    tolerance: float = 0.01,
) -> tuple[Floats, Curvature]:
    """Returns weights that meet the hard functions only nearly, and the last step's curvature."""
    base, distance, weights = problem.base, DISTANCES[problem.distance], start
    cap = np.inf if problem.cap is None else problem.cap
    floor = -np.inf if problem.distance == "euclidean" else _LEAST_RATIO
    is_pinned, scratch = np.zeros(len(base), bool), np.empty_like(kernel)
    for _ in range(steps):
        u = distance.predictor(np.maximum(weights / base, floor))
        slopes = base * distance.curve(u)[2] * np.where(is_pinned, 1e-4, 1)
        curvature = Curvature.at(problem.a, slopes, problem.ridges, kernel, scratch)
        pushed = u + slope + kernel @ (weights - start).astype(kernel.dtype)
        change = curvature.step(pushed, problem.target - problem.totals(weights))
        # A weight rises along the tangent and falls along the curve. Each is the cautious way, so
        # no weight turns negative or runs away, and no line search holds the others back.
        fallen = base * distance.curve(u + np.minimum(change / slopes, 0))[1]
        moved = np.where(
            change > 0, weights + change, np.where(is_pinned, weights + change, fallen)
        )
        is_pinned = moved > cap * base
        moved = np.clip(moved, floor * base, cap * base)
        weights, shift = moved, np.abs(moved - weights).sum()
        if shift < tolerance:
            break
    return weights, curvature
