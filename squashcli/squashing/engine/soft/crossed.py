"""Crossings of two predictors: the fine bands of one, times coarse functions of the other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.products import Product
from squashcli.squashing.engine.soft.additive import one_way_metric
from squashcli.squashing.engine.soft.features import Factor, Features, Functions, ShapingSample

_CROSSED_CUTS = 6  # of a number in a crossing
_WAVES = 32  # of a number's rank; with falling amplitudes they are a few bands at random cuts
_CURVE_WAVES = 12  # that a trial model takes for a curve
_COMMON = 0.02  # share of a level that is worth crossing
_LEVEL_AMPLITUDE = 0.8  # of a common level, against a number's first wave
_ROWS_PER_FUNCTION = 40  # of the squash
_FUNCTIONS = (40, 56)


@dataclass(frozen=True)
class CoarseBasis:
    """(rows, functions): 1, cosines of the numbers' ranks, and the common levels, all centred."""

    table: Floats  # (bands, functions)
    curves: Ints  # (functions,): the banded column whose curve each serves, or -1

    def __call__(self, features: Features) -> Floats:
        return features.indicators @ self.table


def coarse_basis(shaping: ShapingSample) -> CoarseBasis:
    bands, ranks = shaping.bands, shaping.bands.ranks()
    found = []  # the amplitude, the column, whether it serves a curve, and the value in each band
    for column, (span, edges) in enumerate(zip(bands.spans, bands.edges, strict=True)):
        shares = bands.shares[span]
        grouped = range(len(shares)) if edges is None else [len(shares) - 1]
        offered = [
            (_LEVEL_AMPLITUDE * min(1, 4 * share) ** 0.25, False, np.arange(len(shares)) == band)
            for band in grouped
            if _COMMON < (share := shares[band]) < 1 - _COMMON
        ]
        if edges is not None:
            # A value that most rows share leaves room for few waves.
            waves = range(1, min(_WAVES, len(edges), int(2 / (shares @ shares)) + 1) + 1)
            offered += [
                (1 / wave, wave <= _CURVE_WAVES, np.cos(np.pi * wave * ranks[span]))
                for wave in waves
            ]
        for amplitude, is_curve, values in offered:
            centred = values - shares @ values
            if (spread := np.sqrt(shares @ centred**2)) > 1e-3:
                found.append((amplitude, column, is_curve, centred * (amplitude / spread)))
    found.sort(key=lambda function: -function[0])
    found = found[: np.clip(shaping.rows // _ROWS_PER_FUNCTION, *_FUNCTIONS)]
    table, curves = np.zeros((len(bands), 1 + len(found)), "f4"), np.full(1 + len(found), -1)
    table[bands.spans[0], 0] = 1
    for place, (_, column, is_curve, values) in enumerate(found, 1):
        table[bands.spans[column], place], curves[place] = values, column if is_curve else -1
    return CoarseBasis(table, curves)


def crossings(shaping: ShapingSample, basis: CoarseBasis, right: Factor) -> Functions:
    """Each band, times each function of the coarse basis, times each column of `right`.

    Every pair comes in both orders, so only what is fine in both columns of a cell is left out.
    """
    metric = one_way_metric(shaping.bands, _CROSSED_CUTS)

    def functions(features: Features) -> Product:
        both = right(features)[:, :, None] * basis(features)[:, None]
        return Product(features.indicators, both.reshape(len(both), -1), metric)

    return functions
