"""Balanced thinning: halve a sample again and again, keeping its sums on target."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import blocks, each
from squashcli.numerics.sampling.products import ProductSet, added

_PAIRS = 256  # decided together, from their inner products
_LIGHT = 0.5**0.5  # doubling a lighter load brings it nearer to 1
_LEAST_PROGRESS = 3  # a round drops at least one in this many of the rows still to go
# Later rounds mend the errors of earlier ones, so only the small ones are worth repeating.
_SWEEPS, _MOST_SWEPT_ROWS = 2, 12_000


def thin(
    functions: ProductSet,
    weights: Floats,
    inclusion: Floats,
    position: Floats,
    n: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Keep n rows; returns them, and the factor by which each one's weight grew.

    `inclusion` is the probability with which each row should stay: a row is paired off while it is
    light for that. Rows that are near in `position` are paired where their weights allow it.
    """
    rows, growth = np.arange(len(weights)), np.ones(len(weights))
    errors = functions.errors(weights)
    while (excess := len(rows) - n) > 0:
        load = inclusion[rows] * growth
        pairs = max(int((load < _LIGHT).sum()) // 2, -(-excess // _LEAST_PROGRESS))
        count = 2 * min(pairs, excess, len(rows) // 2)
        order = np.argsort(load, kind="stable")
        light = order[:count]
        bands = np.round(np.log2(weights[rows[light]] * growth[light]) * 2)
        order[:count] = light[np.lexsort((position[rows[light]], bands))]
        rows, growth = rows[order], growth[order]
        paired = rows[:count]
        keep, errors = _halve(functions, paired, weights[paired] * growth[:count], errors, rng)
        rows, growth = np.r_[rows[keep], rows[count:]], np.r_[2 * growth[keep], growth[count:]]
    return rows, growth


def _halve(
    functions: ProductSet,
    rows: Ints,
    weights: Floats,
    errors: list[Floats],
    rng: np.random.Generator,
) -> tuple[Ints, list[Floats]]:
    """One of each two neighbours in `rows`, chosen to shrink the errors; and the new errors.

    A pair's sign says which row is doubled, and adds sign * (w_0 f_0 - w_1 f_1) to the errors.
    """
    signed = (weights * np.tile([1, -1], len(rows) // 2)).astype("f4")
    signs, spans = rng.integers(0, 2, len(rows) // 2) * 2.0 - 1, blocks(len(rows), 2 * _PAIRS)

    def prepared(span: slice) -> tuple[ProductSet, Floats]:
        block = functions.take(rows[span])
        inner = block.inner(block) * signed[span]
        inner = (inner[:, ::2] + inner[:, 1::2]) * signed[span, None]
        return block, (inner[::2] + inner[1::2]).astype(float)

    # The first sweep counts only the pairs that it has decided, since each is as likely to go
    # either way.
    ready = list(each(prepared, spans))
    for sweep in range(_SWEEPS if len(rows) <= _MOST_SWEPT_ROWS else 1):
        for span, (block, inner) in zip(spans, ready, strict=True):
            pairs = slice(span.start // 2, span.stop // 2)
            pull = (block.project(errors) * signed[span]).reshape(-1, 2).sum(1)
            counted = signs[pairs] * (sweep > 0)
            new = _descend(inner, pull + inner @ (signs[pairs] - counted), signs[pairs])
            change = block.totals(signed[span] * np.repeat(new - counted, 2))
            errors = added(errors, change)
            signs[pairs] = new
    return 2 * np.arange(len(signs)) + (signs < 0), errors


def _descend(inner: Floats, pull: Floats, signs: Floats) -> Floats:
    """Flip the sign that shrinks the errors most, until none does."""
    signs, cost, twice = signs.copy(), np.diag(inner) * (1 + 1e-4), 2 * inner
    for _ in range(2 * len(signs)):
        fall = signs * pull - cost
        best = fall.argmax()
        if not fall[best] > 0:
            break
        pull = pull - twice[best] if signs[best] > 0 else pull + twice[best]
        signs[best] = -signs[best]
    return signs
