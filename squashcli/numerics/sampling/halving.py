"""Balanced thinning: halve a sample again and again, keeping its sums on target."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import blocks, each
from squashcli.numerics.sampling.products import Products

_PAIRS = 128  # decided together, from their inner products
_SWEEPS = 3


def thin(
    functions: Products,
    weights: Floats,
    inclusion: Floats,
    likeness: Floats,
    n: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Keep n rows; returns them, and the factor by which each one's weight grew.

    `inclusion` is each row's wanted chance to stay: a row is paired off while it is light for that.
    Rows that are near in `likeness` are paired where their weights allow it.
    """
    rows, growth = np.arange(len(weights)), np.ones(len(weights))
    while len(rows) > n:
        load = inclusion[rows] * growth
        count = 2 * min(len(rows) - n, max(1, int((load < 0.71).sum()) // 2))
        order = np.argsort(load, kind="stable")
        light = order[:count]
        bands = np.round(np.log2(weights[rows[light]] * growth[light]) * 2)
        order[:count] = light[np.lexsort((likeness[rows[light]], bands))]
        rows, growth = rows[order], growth[order]
        keep = _halve(functions.take(rows), weights[rows] * growth, count, rng)
        rows, growth = np.r_[rows[keep], rows[count:]], np.r_[2 * growth[keep], growth[count:]]
    return rows, growth


def _halve(functions: Products, weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """One of each pair among the first `count` rows, chosen to shrink the gaps to the targets.

    A pair's sign says which row is doubled, and adds sign * (w_0 f_0 - w_1 f_1) to the gaps.
    """
    signed = (weights[:count] * np.tile([1, -1], count // 2)).astype("f4")
    signs = rng.integers(0, 2, count // 2) * 2.0 - 1
    gaps = functions.gaps(
        weights + np.r_[signed * np.repeat(signs, 2), np.zeros(len(weights) - count)]
    )
    spans = blocks(count, 2 * _PAIRS)

    def pair_products(rows: slice) -> Floats:
        sides = [slice(rows.start + side, rows.stop, 2) for side in (0, 1)]

        def inner(a: slice, b: slice) -> Floats:
            return functions.take(a).inner(functions.take(b)) * signed[a, None] * signed[b]

        mixed = inner(*sides)
        return (mixed + mixed.T + sum(inner(side, side) for side in sides)).astype(float)

    inners = list(each(pair_products, spans))
    # Later rounds mend the errors of earlier ones, so only the small ones are worth repeating.
    for _ in range(_SWEEPS if count <= 8192 else 1):
        for rows, inner in zip(spans, inners, strict=True):
            own, pairs = functions.take(rows), slice(rows.start // 2, rows.stop // 2)
            pull = (own.pull(gaps) * signed[rows]).reshape(-1, 2).sum(1)
            new = _descend(inner, pull, signs[pairs])
            change = own.totals(signed[rows] * np.repeat(new - signs[pairs], 2))
            gaps = [gap + part for gap, part in zip(gaps, change, strict=True)]
            signs[pairs] = new
    return 2 * np.arange(len(signs)) + (signs < 0)


def _descend(inner: Floats, pull: Floats, signs: Floats) -> Floats:
    """Flip the sign that shrinks the gaps most, until none does."""
    signs, cost, twice = signs.copy(), np.diag(inner) * (1 + 1e-4), 2 * inner
    for _ in range(2 * len(signs)):
        gain = signs * pull - cost
        best = gain.argmax()
        if not gain[best] > 0:
            break
        pull = pull - twice[best] if signs[best] > 0 else pull + twice[best]
        signs[best] = -signs[best]
    return signs
