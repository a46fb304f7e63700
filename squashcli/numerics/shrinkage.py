"""The spread of a label's effects, where they are taken as draws from a normal distribution.

Effects b of variance s^2 amount to a ridge of loading = dispersion / s^2. With V the inverse of the
penalised Hessian, Laplace's approximation to the marginal likelihood is greatest where

    s^2 = sum b^2 / sum (1 - loading V_jj),

whose denominator is the effects' degrees of freedom (Schall 1991).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.newton import Totals

_MOST_STEPS = 60
_TOLERANCE = 1e-6  # in the log of a loading
_LONGEST_STEP = 2.0
_LARGEST = 1e6  # times a level's curvature: such a loading leaves nothing of its effect


def freedom(variances: Floats, loading: Floats) -> Floats:
    """Each free coefficient's degrees of freedom: 1 without a loading."""
    return np.maximum(1 - loading * variances, 0)


def best_loading(
    totals: Totals,
    beta: Floats,
    loading: Floats,
    is_free: Mask,
    groups: Sequence[Ints],
    dispersions: Floats,
) -> Floats:
    """`loading`, with that of each group of columns at its best, if the loss is quadratic."""
    loading, curvature = loading.copy(), totals.hessian.diagonal()
    logs = np.log([loading[at[0]] for at in groups])
    highest = np.log([_LARGEST * curvature[at].max() for at in groups])
    steps, gaps_before = np.zeros((2, len(groups)))
    for _ in range(_MOST_STEPS):
        bread = totals.hessian.inverse(loading, is_free)
        effects = beta + bread.solve(totals.gradient - loading * beta)
        shares = freedom(bread.covariance().variances, loading)
        ratios = [shares[at].sum() / max(effects[at] @ effects[at], 1e-300) for at in groups]
        gaps = np.log(np.maximum(dispersions * ratios, 1e-300)) - logs
        # The plain iteration creeps where the levels are thin, so it is sped up by secants.
        slopes = np.divide(gaps_before - gaps, steps, out=np.ones(len(groups)), where=steps != 0)
        steps = np.clip(gaps / np.clip(slopes, 1e-3, 2), -_LONGEST_STEP, _LONGEST_STEP)
        steps, gaps_before = np.minimum(steps, highest - logs), gaps
        logs += steps
        for at, value in zip(groups, np.exp(logs), strict=True):
            loading[at] = value
        if np.abs(steps).max() < _TOLERANCE:
            break
    return loading
