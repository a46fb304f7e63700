"""Sampling with unequal chances."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints


def proportional_inclusion(size: Floats, n: float) -> Floats:
    """Chances in proportion to positive sizes that sum to n, none above 1."""
    if n >= len(size):
        return np.ones(len(size))
    falling = np.sort(size)[::-1]
    rest = np.cumsum(falling[::-1])[::-1]
    scale = (n - np.arange(len(size))) / rest  # if all larger rows are sure
    return np.minimum(1, size * scale[np.argmax(scale * falling <= 1)])


def systematic(inclusion: Floats, order: Ints, rng: np.random.Generator) -> Ints:
    """Rows with these chances, spread evenly along `order`. Their count is the chances' sum,
    rounded up or down."""
    reach = np.floor(np.cumsum(inclusion[order]) + rng.random())
    return order[np.diff(reach, prepend=0) > 0]


def allot(shares: Floats, room: Ints, n: int) -> Ints:
    """n rows among groups, by share, with at least one for each and no more than its room."""
    counts = np.minimum(room, 1)
    while (left := n - counts.sum()) > 0 and (is_open := counts < room).any():
        wanted = (n - counts[~is_open].sum()) * shares / shares[is_open].sum()
        lack = np.where(is_open, np.maximum(wanted - counts, 1e-9), 0)
        extra = np.floor(left * lack / lack.sum()).astype(np.intp)
        if not extra.any():
            extra[np.argsort(-lack, kind="stable")[: min(left, is_open.sum())]] = 1
        counts = np.minimum(counts + extra, room)
    return counts
