"""Labels of few levels, taken together as one, so that a row costs fewer sums."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.rows import crossings

_ROWS_PER_CELL = 8  # of a table of two bundles; with fewer, the table costs more than it saves
_MOST_LEVELS = 128  # so that such a table stays in the cache


@dataclass(frozen=True)
class Bundle:
    members: tuple[int, ...]  # places among the labels
    shape: tuple[int, ...]  # their levels
    codes: Ints

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def margins(self, sums: Floats) -> dict[int, Floats]:
        """Sums that have the bundle's levels as their second axis, by each member's instead."""
        if len(self.members) == 1:
            return {self.members[0]: sums}
        flat = sums.reshape(len(sums), self.size, math.prod(sums.shape[2:]))
        return {
            member: (own @ flat).reshape(len(sums), len(own), *sums.shape[2:])
            for member, own in zip(self.members, self.indicators(), strict=True)
        }

    def indicators(self) -> list[Floats]:
        """For each member, (its levels, the bundle's)."""
        codes = np.indices(self.shape).reshape(len(self.shape), self.size)
        return [np.eye(size)[:, own] for size, own in zip(self.shape, codes, strict=True)]


def bundled(
    labels: Sequence[Ints], sizes: Sequence[int], places: Sequence[int], class_count: int
) -> list[Bundle]:
    """The labels at these places."""
    bundles: list[Bundle] = []
    for place in sorted(places, key=sizes.__getitem__):
        codes, size = labels[place], sizes[place]
        most = min(_MOST_LEVELS, math.sqrt(len(codes) / max(class_count, 1) / _ROWS_PER_CELL))
        if bundles and size > 1 and bundles[-1].size * size <= most:
            last = bundles.pop()
            joint = np.multiply(last.codes, size, dtype=np.int64)
            joint += codes
            bundles.append(Bundle((*last.members, place), (*last.shape, size), joint))
        else:
            bundles.append(Bundle((place,), (size,), codes))
    return bundles


def crossed_weights(
    classes: Ints, weights: Floats, bundles: list[Bundle], totals: list[Floats], most_cells: int
) -> dict[tuple[int, int], Floats]:
    """For each pair of labels with at most so many cells, the earlier first: (classes, levels,
    levels). `totals` is each bundle's weight, as (classes, its levels)."""
    found = {}
    for bundle, total in zip(bundles, totals, strict=True):
        if len(bundle.members) > 1:
            own = zip(bundle.members, bundle.indicators(), strict=True)
            for (a, left), (b, right) in itertools.combinations(own, 2):
                found[a, b] = left * total[:, None] @ right.T
    pairs = [
        (a, b)
        for a, b in itertools.combinations(range(len(bundles)), 2)
        if min(bundles[a].shape) * min(bundles[b].shape) <= most_cells
    ]
    codes, sizes = [own.codes for own in bundles], [own.size for own in bundles]
    tables = crossings(classes, len(totals[0]), weights, codes, sizes, pairs) if pairs else []
    for (first, second), table in zip(pairs, tables, strict=True):
        for b, half in bundles[second].margins(table.swapaxes(1, 2)).items():
            found |= {(a, b): own for a, own in bundles[first].margins(half.swapaxes(1, 2)).items()}
    return {
        (min(a, b), max(a, b)): table if a < b else table.swapaxes(1, 2)
        for (a, b), table in sorted(found.items(), key=lambda item: sorted(item[0]))
        if math.prod(table.shape[1:]) <= most_cells
    }
