"""Labels of few levels, crossed into one, so that a row costs fewer sums."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.rows import as_codes, crossing

_ROWS_PER_CELL = 4  # of a table of two joint labels; with fewer, it costs more than it saves
_MOST_LEVELS = 128  # so that such a table stays in the cache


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
        """Turn (classes, joint levels, m) into (classes, all the members' levels, m)."""
        return sums if len(self.members) == 1 else _indicators(self.shape) @ sums


@functools.lru_cache(maxsize=256)
def _indicators(shape: tuple[int, ...]) -> Floats:
    codes = np.indices(shape).reshape(len(shape), -1)
    return np.vstack([np.eye(size)[:, levels] for size, levels in zip(shape, codes, strict=True)])


def join_labels(
    labels: Sequence[Ints], sizes: Sequence[int], places: Sequence[int], class_count: int
) -> list[JointLabel]:
    """Join the labels at these places: the largest first, each to the first that has room."""
    joints: list[JointLabel] = []
    for place in sorted(places, key=lambda place: -sizes[place]):
        codes, size = as_codes(labels[place]), sizes[place]
        most = min(_MOST_LEVELS, math.sqrt(len(codes) / max(class_count, 1) / _ROWS_PER_CELL))
        for at, joint in enumerate(joints):
            if 0 < joint.size * size <= most:
                crossed = joint.codes * np.int32(size)
                crossed += codes
                joints[at] = JointLabel((*joint.members, place), (*joint.shape, size), crossed)
                break
        else:
            joints.append(JointLabel((place,), (size,), codes))
    return joints


def crossed_weights(
    classes: Ints, weights: Floats, joints: list[JointLabel], totals: list[Floats], most_cells: int
) -> dict[tuple[int, int], Floats]:
    """Return (classes, levels, levels) for each pair of labels with at most so many cells.

    The earlier label comes first. `totals` is each joint label's weight, as (classes, its levels).
    """
    found = {}
    for i, j in itertools.combinations_with_replacement(range(len(joints)), 2):
        first, second = joints[i], joints[j]
        if i == j and len(first.members) > 1:
            half = _indicators(first.shape) * totals[i][:, None]
        elif i != j and min(first.shape) * min(second.shape) <= most_cells:
            shape = len(totals[i]), first.size, second.size
            half = first.margins(crossing(classes, weights, first.codes, second.codes, shape))
        else:
            continue
        table = second.margins(half.swapaxes(1, 2))
        for (a, left), (b, right) in itertools.product(first.spans, second.spans):
            if a != b and (part := table[:, right, left]).shape[1] * part.shape[2] <= most_cells:
                found[min(a, b), max(a, b)] = part.swapaxes(1, 2) if a < b else part
    return dict(sorted(found.items()))
