"""Sums by level. Labels of few levels are crossed into one, so that a row costs fewer sums.

The loops check no code: all must lie within their levels.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.kernel.products import Grouping
from squashcli.numerics.kernel.rows import TILE, as_codes

FEWEST_CELLS = 12_000  # more than a table's head, so that small jobs do not load the kernel
_COMPARED_CUTS = 64  # up to so many, comparing with each is quicker than a binary search
_MOST_LEVELS = 256  # so that a table of two joint labels stays in the cache


@dataclass(frozen=True)
class JointLabel:
    members: tuple[int, ...]  # places among the labels
    shape: tuple[int, ...]  # their levels
    codes: Ints

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spans(self) -> list[tuple[int, slice]]:
        """Each member, and where its levels stand in the margins."""
        ends = itertools.pairwise(itertools.accumulate(self.shape, initial=0))
        return [(member, slice(*span)) for member, span in zip(self.members, ends, strict=True)]

    def margins(self, sums: Floats) -> Floats:
        """Turn (..., joint levels, m) into (..., all the members' levels, m)."""
        return sums if len(self.members) == 1 else _indicators(self.shape) @ sums

    def spread(self, effects: Floats) -> Floats:
        """Add up the members' effects for each joint level."""
        return effects if len(self.members) == 1 else _indicators(self.shape).T @ effects

    def within(self, totals: Floats) -> Floats:
        """Turn the joint levels' totals into those of each pair of the members' levels."""
        if len(self.members) == 1:
            return np.diag(totals)
        return _indicators(self.shape) * totals @ _indicators(self.shape).T


@functools.lru_cache(maxsize=256)
def _indicators(shape: tuple[int, ...]) -> Floats:
    codes = np.indices(shape).reshape(len(shape), -1)
    return np.vstack([np.eye(size)[:, levels] for size, levels in zip(shape, codes, strict=True)])


def joint_room(rows: int, classes: int = 1) -> float:
    """Return the levels up to which a table of two joint labels saves more than it costs."""
    return min(_MOST_LEVELS, 1.1 * math.sqrt(rows)) / max(classes, 1)


def join_labels(
    labels: Sequence[Ints], sizes: Sequence[int], places: Sequence[int], most: float
) -> list[JointLabel]:
    """Join the labels at these places: the largest first, each to the first that stays within
    `most` levels."""
    groups: list[list[int]] = []
    for place in sorted(places, key=lambda place: -sizes[place]):
        for group in groups:
            if 0 < math.prod(sizes[member] for member in (*group, place)) <= most:
                group.append(place)
                break
        else:
            groups.append([place])

    def joint(members: list[int]) -> JointLabel:
        shape, parts = [sizes[at] for at in members], [labels[at] for at in members]
        codes = as_codes(parts[0])
        if len(members) > 1:
            codes = np.empty(len(codes), np.int32)
            call("label_loops.join", len(codes), len(parts), parts, np.array(shape), codes)
        return JointLabel(tuple(members), tuple(shape), codes)

    return list(map(joint, groups))


def sum_of_terms(
    size: int,
    constant: float,
    columns: Sequence[Floats],
    slopes: Floats,
    groupings: Sequence[Grouping],
    effects: Sequence[Floats],
    is_squared: bool = False,
) -> Floats:
    """Add to the constant each column times its slope, and each effect times its factor.

    `is_squared` takes the squares of the columns and the factors.
    """
    sizes, total = np.array([grouping.size for grouping in groupings], np.int64), np.empty(size)
    factors = [grouping.factor for grouping in groupings if grouping.factor is not None]
    call(
        "label_loops.sum_terms",
        *(size, is_squared, constant, len(columns), columns, np.ascontiguousarray(slopes)),
        *(len(groupings), [grouping.codes for grouping in groupings], sizes, effects),
        *(len(factors), factors, total),
    )
    return total


def band_codes(values: Floats, cuts: Sequence[float] | Floats) -> Ints:
    """Count the rising cuts below each value, in 32 bits. NaN gets one more than there are."""
    values, codes = np.ascontiguousarray(values, float), np.empty(len(values), np.int32)
    depth = max(len(cuts).bit_length(), 3)
    filled = np.full(1 << depth, math.inf)
    filled[: len(cuts)] = cuts
    if 0 < len(cuts) <= _COMPARED_CUTS:
        call("label_loops.count_below", len(values), values, len(cuts), filled, codes)
    else:
        call("label_loops.search_cuts", len(values), values, depth, filled, codes)
        codes[np.isnan(values)] = len(cuts) + 1
    return codes


def recoded(codes: Ints, table: Ints) -> Ints:
    """Return table[codes], in 32 bits."""
    if np.array_equal(table, np.arange(len(table))):
        return as_codes(codes)
    if len(codes) < FEWEST_CELLS:
        return as_codes(table).take(codes)
    out = np.empty(len(codes), np.int32)
    call("label_loops.recode", len(codes), as_codes(codes), len(table), as_codes(table), out)
    return out


def crossing(weights: Floats, first: Ints, second: Ints, shape: tuple[int, int]) -> Floats:
    """Return the weight by the levels of two labels."""
    table, weights = np.zeros(shape), np.ascontiguousarray(weights, float)
    labels = as_codes(first), shape[0], as_codes(second), shape[1]
    call("label_loops.sum_crossing", len(weights), weights, *labels, np.empty(TILE, "i4"), table)
    return table


def crossed_weights(
    classes: Ints, weights: Floats, joints: list[JointLabel], totals: list[Floats], most_cells: int
) -> dict[tuple[int, int], Floats]:
    """Return (classes, levels, levels) for each pair of labels with at most so many cells.

    The earlier label comes first. `totals` is each joint label's weight, as (classes, its levels).
    """
    found = {}
    by_class = [classes * np.int32(joint.size) + joint.codes for joint in joints[:-1]]
    for i, j in itertools.combinations_with_replacement(range(len(joints)), 2):
        first, second = joints[i], joints[j]
        if i == j and len(first.members) > 1:
            half = _indicators(first.shape) * totals[i][:, None]
        elif i != j and min(first.shape) * min(second.shape) <= most_cells:
            shape = len(totals[i]) * first.size, second.size
            cells = crossing(weights, by_class[i], second.codes, shape)
            half = first.margins(cells.reshape(len(totals[i]), first.size, second.size))
        else:
            continue
        table = second.margins(half.swapaxes(1, 2))
        for (a, left), (b, right) in itertools.product(first.spans, second.spans):
            if a != b and (part := table[:, right, left]).shape[1] * part.shape[2] <= most_cells:
                found[min(a, b), max(a, b)] = part.swapaxes(1, 2) if a < b else part
    return dict(sorted(found.items()))
