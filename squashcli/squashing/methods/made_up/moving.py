"""Move points and weights together towards the table's moments (DuMouchel et al. 1999).

With v a row of the design and u its intercept and numbers, each class has the gap
G = sum w v u' - target, whitened on both sides. This minimises

    sum over classes |G|^2 + stiffness * mean over rows (|t|^2 + log^2(w / base) / unit^2),

where t is a row's move in units of its reach: equation (3) of Owen (2000), with a penalty that
keeps what the starting rows had of every other function.
"""

from __future__ import annotations

import numpy as np
from threadpoolctl import threadpool_limits

from squashcli.design.matrix import Block
from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.calibration.whitening import whitener
from squashcli.squashing.engine.arrays import PoolArrays
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.methods.made_up.rows import Numbers

_STIFFNESS = 1e-3
_WEIGHT_UNIT = 0.1  # a change in a log-weight that costs as much as a cell's move by its reach
_MOST_LOG_RATIO = 1.0
_STEPS = 100
_SHARED = 0.01  # of the table, for a value to be rounded to


def refined(
    table: PoolTable,
    numbers: Numbers,
    at: Ints,
    values: Floats,
    bounds: tuple[Floats, Floats],
    base: Floats,
    may_round: Mask,
) -> tuple[Floats, Floats]:
    """Move, round to the values that many real rows share, and move what was not rounded.

    Counts and codes then look as they do in the table, and fall on the same side of a band's edge.
    """
    values, base = _move(table, numbers, at, values, bounds, base)
    closest, shares, _ = numbers.closest(values, table.arrays.weights)
    is_rounded = may_round & (shares >= _SHARED)
    values, low, high = (np.where(is_rounded, closest, part) for part in (values, *bounds))
    return _move(table, numbers, at, values, (low, high), base)


def _move(
    table: PoolTable,
    numbers: Numbers,
    at: Ints,
    values: Floats,
    bounds: tuple[Floats, Floats],
    base: Floats,
) -> tuple[Floats, Floats]:
    """New values within their bounds, and new weights, for rows made from the pool's rows `at`."""
    found = _plain_blocks(table, numbers)
    if not found:
        return values, base
    at_numbers = [numbers.names.index(str(block.number)) for block in found.values()]
    columns = np.array(list(found))
    power, centre, scale = np.array([(b.power, b.centre, b.scale) for b in found.values()]).T
    start, low, high = (
        (part[:, at_numbers] ** power - centre) / scale for part in (values, *bounds)
    )
    v, codes = table.encode(numbers.written(table.rows.take(at), values))
    below, above = np.nan_to_num(low - start), np.nan_to_num(high - start)
    moves, weights = _fit(table.arrays, v.dense(), codes, columns, below, above, base)
    moved = np.clip(
        (start + moves) * scale + centre, *(part[:, at_numbers] ** power for part in bounds)
    )
    values = values.copy()
    values[:, at_numbers] = np.where(moves == 0, values[:, at_numbers], moved ** (1 / power))
    return np.clip(values, *bounds), weights


def _plain_blocks(table: PoolTable, numbers: Numbers) -> dict[int, Block]:
    """The design's columns that alone depend on a number, so that each can move on its own."""
    further = (term for term in table.roles.terms if term.column is None)
    tied = {factor.column for term in further for factor in term.factors}
    spans = table.design.spans()
    names = [block.number for block, _ in spans]
    return {
        span.start: block
        for block, span in spans
        if block.number in {*numbers.names} - tied and names.count(block.number) == 1
    }


def _fit(
    pool: PoolArrays,
    v: Floats,
    codes: Ints,
    columns: Ints,
    below: Floats,
    above: Floats,
    base: Floats,
) -> tuple[Floats, Floats]:
    from scipy.optimize import Bounds, minimize

    n, right, reach = len(v), np.r_[0, columns], (above - below) / 2
    classes = [
        (np.flatnonzero(codes == place), *_target(pool, place, right)) for place in np.unique(codes)
    ]

    def unpacked(point: Floats) -> tuple[Floats, Floats]:
        return point[n:].reshape(reach.shape) * reach, base * np.exp(point[:n] * _WEIGHT_UNIT)

    def objective(point: Floats) -> tuple[float, Floats]:
        moves, weights = unpacked(point)
        value, by_weight, by_move = 0.0, np.zeros(n), np.zeros(reach.shape)
        for rows, target, left_metric, right_metric in classes:
            some, w = v[rows], weights[rows, None]
            some[:, columns] += moves[rows]
            u = some[:, right]
            gap = some.T @ (w * u) - target
            pull = left_metric @ gap @ right_metric
            pulled = some @ pull
            value += (gap * pull).sum()
            by_weight[rows] = (w * pulled * u).sum(1) * _WEIGHT_UNIT
            by_move[rows] = w * (pulled[:, 1:] + u @ pull[columns].T)
        gradient = n * np.r_[by_weight, (by_move * reach).ravel()] + _STIFFNESS * point
        return float(n * value + _STIFFNESS * point @ point) / 2, gradient

    unit, most = np.where(reach > 0, reach, 1), np.full(n, _MOST_LOG_RATIO / _WEIGHT_UNIT)
    bounds = Bounds(np.r_[-most, (below / unit).ravel()], np.r_[most, (above / unit).ravel()])
    options = {"maxiter": _STEPS, "maxcor": 5}
    with threadpool_limits(1, user_api="blas"):  # scipy has only now loaded its own
        found = minimize(
            objective, np.zeros(n + reach.size), method="L-BFGS-B", jac=True, bounds=bounds,
            options=options,
        )  # fmt: skip
    moves, weights = unpacked(found.x)
    return moves, weights / weights.sum()


def _target(pool: PoolArrays, place: int, right: Ints) -> tuple[Floats, Floats, Floats]:
    """A class's moments, exact where the pass kept them, and the inverses that whiten their gap."""
    rows = pool.rows.classes == place
    second = pool.rows.v.take(rows).gram(pool.weights[rows])
    exact = np.where(np.isnan(pool.exact[place]), second, pool.exact[place])
    # The ridge keeps a level that is rare in the class from outweighing all the rest.
    second += 1e-3 * second[0, 0] * np.eye(len(second))
    left, small = whitener(second), whitener(second[np.ix_(right, right)])
    return exact[:, right], left @ left.T, small @ small.T
