"""Weights that also come near any number of soft functions, solved in n unknowns.

Soft functions F with targets f add |F'w - f|^2 / 2 to the distance. Its gradient is
s + K (w - w0), where K = F F' is n by n and s is the slope at the start w0. The solver's conditions
become w = b g(u), u = a lambda - s - K (w - w0) and a'w + R lambda = t, and each step here is
Newton's on them. As in a primal-dual method, u is kept apart from w, and the slope dw / du is the
geometric mean of those at the two. That saves one factorisation in four.
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.calibration.newton import Curvature
from squashcli.numerics.calibration.solver import Problem

_LEAST_RATIO = 1e-4  # of a weight to its design weight
_APART = 3  # the most by which w and b g(u) may differ, as a ratio
_KNEE = 0.2  # of a weight; down to there it falls along the tangent
_PINNED_SLOPE = 1e-4  # of a weight at its cap, which then hardly moves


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
    dual = distance.predictor(np.maximum(weights / base, floor))
    for _ in range(steps):
        ratio = np.maximum(weights / base, floor)
        u = distance.predictor(ratio)
        dual = np.clip(dual, *(distance.predictor(ratio * by) for by in (1 / _APART, _APART)))
        slopes = base * np.sqrt(distance.curve(u)[2] * distance.curve(dual)[2])
        slopes *= np.where(is_pinned, _PINNED_SLOPE, 1)
        curvature = Curvature.at(problem.a, slopes, problem.ridges, kernel, scratch)
        pushed = u + slope + kernel @ (weights - start).astype(kernel.dtype)
        change = curvature.step(pushed, problem.target - problem.totals(weights))
        dual, moved = u + change / slopes, weights + change
        if floor > 0:
            # A weight's fall turns into a hyperbola, so no line search holds the others back.
            knee = _KNEE * weights
            moved = np.where(moved > knee, moved, knee**2 / (2 * knee - np.minimum(moved, knee)))
        is_pinned = moved > cap * base
        moved = np.clip(moved, floor * base, cap * base)
        weights, shift = moved, np.abs(moved - weights).sum()
        if shift < tolerance:
            break
    return weights, curvature
