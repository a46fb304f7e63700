"""Boosted trees, through LightGBM. The model is kept as LightGBM's own text."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import Frame
from squashcli.errors import UsageError
from squashcli.models.coefficients import FitResult
from squashcli.models.model import UNSEEN, Encoding, Model
from squashcli.models.rows import FitRows
from squashcli.numerics.arrays import Floats
from squashcli.numerics.boosting import boost, boosted_eta, require_lightgbm
from squashcli.numerics.parallel import core_count
from squashcli.numerics.shape import shape_at
from squashcli.reporting import Reporter

ROUNDS = 150
PARAMETERS = {"learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 20, "lambda_l2": 1.0}


@functools.lru_cache(maxsize=8)
def _booster(text: str) -> Any:
    lightgbm = require_lightgbm()
    try:
        return lightgbm.Booster(model_str=text)
    except lightgbm.basic.LightGBMError:
        raise ValueError("its trees cannot be read") from None


@dataclass(frozen=True)
class Forest:
    text: str
    start: Floats  # (responses,): the eta that the trees add to

    def linear(self, encoding: Encoding, frame: Frame) -> Floats:
        if not frame.size:
            return np.zeros((0, encoding.responses))
        return self.start + boosted_eta(_booster(self.text), _features(encoding, frame))


def _features(encoding: Encoding, frame: Frame) -> Floats:
    """A column for each term: its level's code, or its number. An unseen level is missing."""
    features = []
    for block in encoding.design.blocks:
        if block.label is not None:
            labels = frame.labels[block.label]
            places = block.places(labels.names)
            features.append(np.where(places == UNSEEN, np.nan, places + 1)[labels.codes])
        else:
            is_gap = np.isnan(frame.numbers[str(block.number)]) & block.has_flag
            features.append(np.where(is_gap, np.nan, block.scores(frame)))
    return np.column_stack(features)


def fit_trees(rows: FitRows, seed: int, threads: int | None, reporter: Reporter) -> FitResult:
    encoding, family = rows.encoding, rows.encoding.family
    blocks = encoding.design.blocks
    if not blocks or any(block.label and block.number for block in blocks):
        raise UsageError("--learner trees needs terms that are each a number or a label.")
    counted = rows.counted
    frame, y, weights, offset = counted.frame, counted.y, counted.weights, counted.offset
    if rows.stream:
        reporter.warn(
            f"trees are grown in memory, here on a weighted pool of {len(y):,} of the rows. Raise"
            " --pool for more."
        )
    start = family.intercept(y, offset, weights)
    parameters = PARAMETERS | {"num_threads": core_count(threads), "seed": seed % 2**31}
    labelled = [place for place, block in enumerate(blocks) if block.label]
    weights = weights / weights.mean()  # LightGBM's limits on a leaf are in units of weight
    x, eta = _features(encoding, frame), start + offset[:, None]
    booster = boost(
        family, x, y, eta, weights, parameters | {"force_col_wise": True}, ROUNDS, labelled
    )
    gain = booster.feature_importance("gain")
    table = pa.table({"term": [b.term for b in blocks], "importance": gain / (gain.sum() or 1)})
    if family.has_shape:
        reporter.note("the trees are grown on Poisson's loss, and theta is estimated afterwards.")
        family = shape_at(family, y, family.mean(eta + boosted_eta(booster, x)), weights)
    facts = {"trees": booster.num_trees(), **vars(family)}
    forest = Forest(booster.model_to_string(), start)
    return FitResult(Model("trees", encoding.with_family(family), forest), table, facts)
