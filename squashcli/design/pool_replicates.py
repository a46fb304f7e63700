"""The pool's own error, as replicates on some of its rows (see calibration/replicates.py).

A total over the calibrated pool has the variance  sum d^2 (1 - pi) e^2,  with d a row's weight and
e its residual from the calibration's functions. On chosen rows, their own weights stand in for one
factor d, and the residuals come from a regression on those rows.
"""

from __future__ import annotations

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.design.coded import coded_matrix
from squashcli.design.pool_functions import band_multipliers
from squashcli.design.weighted_pool import Calibration, WeightedPool
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.replicates import COUNT, residual_replicates, signs
from squashcli.numerics.parallel import each

_BLOCK_ROWS = 5000  # regressed together; more rows would hardly change the residuals
_MOST_FUNCTIONS = 1200
_MOST_BAND_FUNCTIONS = 400
_ROWS_PER_BAND_FUNCTION = 5
_RIDGE = 1e-7  # of a function's own square
_CROWDED_RIDGE = 0.05  # where functions are many for the rows, this leaves residuals to learn from
_CROWDED = 0.7  # functions for each row
_ROOMY = 0.4  # functions for each row, up to which the lesser multipliers count too


def pool_replicates(
    pool: WeightedPool, at: Ints, weights: Floats, rng: np.random.Generator
) -> Floats:
    """(rows, COUNT) for the pool's rows `at`, whose `weights` sum to about the table's."""
    replicates, calibration = np.zeros((len(at), COUNT)), pool.calibration
    if calibration is None:  # the pool is the table
        return replicates
    free = 1 - pool.pool.inclusion[at]
    weights = np.maximum(weights, 1e-9 * weights.max())  # euclidean ones may be negative
    parts = []
    for place in np.unique(calibration.codes[at]):
        members = rng.permutation(np.flatnonzero((calibration.codes[at] == place) & (free > 0)))
        if len(members):
            parts += np.array_split(members, -(-len(members) // _BLOCK_ROWS))
    noise = signs(len(at), rng) * np.sqrt(pool.weights[at])[:, None]

    def part(members: Ints) -> Floats:
        values = _functions(calibration, at[members])
        ridge = _RIDGE if values.shape[1] < _CROWDED * len(values) else _CROWDED_RIDGE
        return residual_replicates(values, weights[members] * free[members], noise[members], ridge)

    for members, result in zip(parts, each(part, parts), strict=True):
        replicates[members] = result
    return replicates


def _functions(calibration: Calibration, at: Ints) -> Floats:
    """(rows, functions), for rows of one class. The bands are as fine as these rows allow."""
    frame, fit = calibration.frame.take(at), calibration.fits[calibration.codes[at[0]]]
    if not fit.directions.shape[1]:
        return np.ones((len(at), 1))
    x = coded_matrix(calibration.design, frame)
    multipliers, dense = x.times(fit.directions), np.delete(x.dense(), calibration.pilots, 1)
    dense = dense[:, dense.any(0)]
    count = max(calibration.foremost, int(_ROOMY * len(at)) // dense.shape[1])
    count = max(1, min(count, _MOST_FUNCTIONS // dense.shape[1]))
    parts = [dense * multiplier[:, None] for multiplier in multipliers.T[:count]]
    spare = len(at) - sum(part.shape[1] for part in parts)
    room = min(spare // _ROWS_PER_BAND_FUNCTION, _MOST_BAND_FUNCTIONS)
    return np.hstack([*parts, *_band_functions(calibration.numbers, fit.banded, frame, room)])


def _band_functions(
    numbers: tuple[str, ...], banded: tuple[str, ...], frame: Frame, room: int
) -> list[Floats]:
    if not numbers:
        return []
    multipliers, _ = band_multipliers(frame, banded, np.ones(frame.size) / frame.size)
    cuts = room // (len(numbers) * len(multipliers))
    parts = []
    for name in numbers if cuts > 0 else ():
        values = frame.numbers[name]
        edges = np.sort(values)[np.arange(1, cuts + 1) * frame.size // (cuts + 1)]
        steps = values[:, None] > np.unique(edges)
        parts += [steps * multiplier[:, None] for multiplier in multipliers]
    return parts
