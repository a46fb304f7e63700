"""Rotating functions to unit covariance, without constant or repeated directions."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints


def whitener(second: Floats, floor: float = 1e-10) -> Floats:
    """W with W' second W = I, over the directions that stand clear of rounding."""
    sd = np.sqrt(np.maximum(np.diag(second), 0))
    return _whitener(second, np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0), floor)


def _whitener(second: Floats, unit: Floats, floor: float) -> Floats:
    values, vectors = np.linalg.eigh(second * unit * unit[:, None])
    keep = values > floor
    return unit[:, None] * vectors[:, keep] / np.sqrt(values[keep])


def tiered_whitener(second: Floats, tiers: Ints, floor: float = 1e-10) -> tuple[Floats, Ints]:
    """Whiten tier by tier, so that each adds only what the tiers before it lack.

    So a late tier can be loosened while the early ones still hold. Also returns each new
    direction's tier.
    """
    sd = np.sqrt(np.maximum(np.diag(second), 0))
    unit = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 0)
    basis = np.zeros((len(sd), 0))
    owners: list[int] = []
    for tier in np.unique(tiers):
        members = np.flatnonzero(tiers == tier)
        shared = basis.T @ second[:, members]
        rotation = _whitener(
            second[np.ix_(members, members)] - shared.T @ shared, unit[members], floor
        )
        new = -basis @ (shared @ rotation)
        new[members] += rotation
        basis, owners = np.c_[basis, new], owners + [tier] * new.shape[1]
    return basis, np.array(owners, np.intp)
