"""What a squash keeps beside its rows, for the steps that follow."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from squashcli.columns.roles import Roles
from squashcli.design.preparation import Preparation
from squashcli.numerics.arrays import Floats, Mask
from squashcli.scan.holdout import Holdout

_OF_POOL = 8  # enough to tell, over a model's coefficients, which part of the error is the larger


@dataclass(frozen=True)
class SquashRecord:
    roles: Roles  # of the table that it came from
    preparation: Preparation
    weight_column: str
    has_unit_mean: bool  # its weights; otherwise they sum to the table's
    table_weight: float
    rows: int
    is_made_up: bool
    holdout: Holdout | None
    # (rows, count), on the scale of the weights; see calibration/replicates.py.
    replicates: Replicates | None


@dataclass(frozen=True)
class Replicates:
    """Held relative to the weights, so that few digits are enough."""

    relative: Floats
    weights_digest: str
    of_pool: Floats | None = None  # a few of the pool's error alone, held likewise

    @classmethod
    def of(cls, whole: Floats, of_pool: Floats | None, weights: Floats, scale: float) -> Replicates:
        """The replicates times `scale` are on the scale of `weights`."""

        def relative(replicates: Floats) -> Floats:
            return np.clip(replicates * (scale / _units(weights))[:, None], -6e4, 6e4)

        pool_part = (
            None if of_pool is None or not of_pool.any() else relative(of_pool[:, :_OF_POOL])
        )
        return cls(relative(whole), _digest(weights), pool_part)

    def for_weights(self, weights: Floats) -> Floats | None:
        """Return None where the rows are no longer those that were written."""
        if self.weights_digest != _digest(weights):
            return None
        return self.relative * _units(weights)[:, None]

    def of_rows(self, weights: Floats, is_kept: Mask) -> Replicates | None:
        """Keep some of the rows. A function that is 0 on the others has the same error."""
        if (whole := self.for_weights(weights)) is None or not is_kept.any():
            return None
        return self.of(whole[is_kept], self.pool_part(weights)[is_kept], weights[is_kept], 1.0)

    def pool_part(self, weights: Floats) -> Floats:
        """Take weights as `for_weights` does. A pool that adds no error gives no column."""
        relative = self.relative[:, :0] if self.of_pool is None else self.of_pool
        return relative * _units(weights)[:, None]


def _units(weights: Floats) -> Floats:
    return np.maximum(np.abs(weights), 1e-3 * np.abs(weights).mean())


def _digest(weights: Floats) -> str:
    return hashlib.sha256(np.asarray(weights, "<f8").tobytes()).hexdigest()
