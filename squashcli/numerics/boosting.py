"""Boosted trees on a family's loss, through LightGBM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from squashcli.errors import DataError, UsageError
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family


def require_lightgbm() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError):
        raise UsageError(
            "trees need LightGBM: install squashcli with its trees extra, and the system's libgomp."
        ) from None
    return lightgbm


def boost(
    family: Family,
    x: Floats,
    y: Floats,
    start: Floats,
    weights: Floats,
    parameters: dict[str, Any],
    rounds: int,
    categorical: Sequence[int] = (),
) -> Any:
    """The booster whose trees add to the eta `start`. y and `start` are (rows, k)."""
    lightgbm = require_lightgbm()
    parameters = parameters | family.lightgbm_parameters | {"deterministic": True, "verbosity": -1}
    if family.is_linear:  # labels are held in single precision, which a large mean would use up
        y, start = y - start, 0 * start
    if family.is_multiclass:
        parameters["num_class"] = y.shape[1] + 1
        y, start = y @ np.arange(1, y.shape[1] + 1), np.c_[np.zeros(len(y)), start]
    data = lightgbm.Dataset(
        x,
        y.ravel(),
        weight=weights,
        init_score=start if family.is_multiclass else start.ravel(),
        categorical_feature=list(categorical),
        params=parameters,
    )
    try:
        return lightgbm.train(parameters, data, rounds)
    except lightgbm.basic.LightGBMError as error:
        raise DataError(f"LightGBM cannot fit these rows: {str(error).strip()}") from None


def boosted_eta(booster: Any, x: Floats) -> Floats:
    """(rows, k): what the trees add."""
    raw = booster.predict(x, raw_score=True, num_threads=1)
    return raw[:, None] if raw.ndim == 1 else raw[:, 1:] - raw[:, :1]
