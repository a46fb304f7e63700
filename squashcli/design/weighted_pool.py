"""The pool, with the weight of the table that each of its rows stands for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import Frame, read_frame
from squashcli.design.matrix import Design
from squashcli.numerics.arrays import Floats, Ints
from squashcli.sums.moments import Moments
from squashcli.sums.pool import Pool


@dataclass(frozen=True)
class ClassFit:
    directions: Floats  # (p, K): the design times these are the multipliers of its columns
    banded: tuple[str, ...] = ()  # the numbers whose sums were met in each band
    is_lapse: bool = False


@dataclass(frozen=True)
class Calibration:
    """The functions that the weights were made to meet, from which the pool's error follows."""

    design: Design
    frame: Frame  # the pool's, with any further numbers that the design has
    codes: Ints  # each row's class
    fits: dict[int, ClassFit]  # by class
    numbers: tuple[str, ...]  # those whose sums by band were met
    pilots: Ints  # columns of the design that serve as multipliers only
    foremost: int  # how many multipliers are 1 and the declared models' residuals


@dataclass(frozen=True)
class WeightedPool:
    pool: Pool  # without rows of weight zero
    frame: Frame
    weights: Floats  # sum to the table's weight
    lapses: tuple[str, ...] = ()  # a sentence for each way in which the calibration fell short
    calibration: Calibration | None = None


def design_weighted(moments: Moments) -> WeightedPool:
    """Weight the pool by its draw alone. `calibrate_pool` makes it meet the exact sums."""
    pool, frame = moments.pool, read_frame(moments.pool.rows, moments.roles)
    if frame.weights is not None and not frame.weights.all():
        pool, frame = pool.where(frame.weights > 0), frame.take(np.flatnonzero(frame.weights))
    weights = pool.design_weights(frame)
    return WeightedPool(pool, frame, weights * (moments.sums.weight.sum() / weights.sum()))
