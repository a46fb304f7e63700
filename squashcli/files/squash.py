"""The squash file: plain rows and a weight column, with what `fit` needs in the stamp."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from squashcli.columns.roles import Roles
from squashcli.design.preparation import Preparation
from squashcli.files.metadata import Stamp
from squashcli.files.packing import pack, unpack
from squashcli.numerics.arrays import Floats

_MOST_REPLICATES = 1 << 21  # numbers; more would swell a footer that every reader must parse
_FEWEST = 16


def squash_stamp(
    summary: dict[str, Any],
    roles: Roles,
    preparation: Preparation,
    weights: Floats,
    replicates: Floats | None,
) -> Stamp:
    """`weights` are as written, and `replicates` on their scale."""
    stored = None
    if replicates is not None and (count := _MOST_REPLICATES // len(weights)) >= min(
        _FEWEST, replicates.shape[1]
    ):
        # Relative to the weights, half precision is enough.
        relative = np.clip(replicates[:, :count] / _units(weights)[:, None], -6e4, 6e4)
        stored = {"weights_sha256": _digest(weights), "relative": pack(relative, "<f2")}
    return {
        "summary": summary,
        "roles": roles.to_json(),
        "preparation": preparation.to_json(),
        "weight_column": summary["weight_column"],
        "weight_scale": summary["weight_scale"],
        "replicates": stored,
    }


def stored_replicates(stamp: Stamp, weights: Floats) -> Floats | None:
    """None where there are none, or where the rows are no longer those that were written."""
    stored = stamp["replicates"]
    if stored is None or stored["weights_sha256"] != _digest(weights):
        return None
    return unpack(stored["relative"]) * _units(weights)[:, None]


def _units(weights: Floats) -> Floats:
    return np.maximum(np.abs(weights), 1e-3 * np.abs(weights).mean())


def _digest(weights: Floats) -> str:
    return hashlib.sha256(np.asarray(weights, "<f8").tobytes()).hexdigest()
