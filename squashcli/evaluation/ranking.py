"""Sums by score, in bounded memory and whatever the scores' distribution or order.

Up to `SIZE` distinct scores are kept exactly. Beyond that, neighbours are joined into runs of
equal weight, which moves any rank by under 1 / SIZE. Parts merge as a binary tree, so a row is
joined at most log2(parts) times.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats

SIZE = 1 << 17


@dataclass(frozen=True)
class Ranked:
    scores: Floats  # distinct and rising
    sums: Floats  # (scores, columns); the first column is the weight

    @classmethod
    def of(cls, scores: Floats, values: Floats) -> Ranked:
        if not len(scores):
            return cls(scores, values)
        order = np.argsort(scores, kind="stable")
        scores = scores[order]
        starts = np.flatnonzero(np.r_[True, scores[1:] != scores[:-1]])
        return cls(scores[starts], np.add.reduceat(values[order], starts))

    def merge(self, other: Ranked) -> Ranked:
        return Ranked.of(np.r_[self.scores, other.scores], np.r_[self.sums, other.sums])

    def joined(self) -> Ranked:
        if len(self.scores) <= SIZE:
            return self
        ends = np.cumsum(self.sums[:, 0])
        cells = np.floor(ends / ends[-1] * SIZE)
        # A score that outweighs a cell stands alone, so a heavy tie keeps its value.
        crosses = np.diff(cells, prepend=-1) > 0
        is_heavy = self.sums[:, 0] * SIZE > ends[-1]
        starts = np.flatnonzero(crosses | np.r_[False, is_heavy[:-1]])
        sums = np.add.reduceat(self.sums, starts)
        stops = np.r_[starts[1:], len(ends)] - 1
        middles = np.clip(np.searchsorted(ends, ends[stops] - sums[:, 0] / 2), starts, stops)
        return Ranked(self.scores[middles], sums)


class Ranking:
    """Takes parts in a fixed order."""

    def __init__(self) -> None:
        self.levels: dict[int, Ranked] = {}

    def add(self, part: Ranked) -> None:
        level = 0
        while level in self.levels:
            part = self.levels.pop(level).merge(part).joined()
            level += 1
        self.levels[level] = part

    def total(self) -> Ranked:
        return functools.reduce(Ranked.merge, self.levels.values()).joined()
