"""Crossings of two predictors: every product of two coarse functions, of one column each."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.numerics.sampling.products import Product
from squashcli.squashing.engine.soft.probes import Factor, Features, Functions, Probing

_WAVES = 6  # of a number's rank; with falling amplitudes they are a few bands at random cuts
_COMMON = 0.02  # share of a level that is worth crossing
_ROWS_PER_FUNCTION = 40  # of the squash
_MOST_FUNCTIONS = 128


def coarse_basis(probing: Probing) -> Factor:
    """(rows, functions): cosines of the numbers' ranks, and the common levels, all centred."""
    bands, ranks = probing.bands, probing.bands.ranks()
    found = []  # the amplitude, the column, and the value in each of its bands
    for column, (span, edges) in enumerate(zip(bands.spans, bands.edges, strict=True)):
        shares = bands.shares[span]
        grouped = range(len(shares)) if edges is None else [len(shares) - 1]
        own = [
            (_LEVEL * min(1, 4 * shares[band]) ** 0.25, np.arange(len(shares)) == band)
            for band in grouped
            if _COMMON < shares[band] < 1 - _COMMON
        ]
        if edges is not None:
            waves = range(1, min(_WAVES, len(edges)) + 1)
            own += [(1 / wave, np.cos(np.pi * wave * ranks[span])) for wave in waves]
        for amplitude, values in own:
            centred = values - shares @ values
            if (spread := np.sqrt(shares @ centred**2)) > 1e-3:
                found.append((amplitude, column, centred * (amplitude / spread)))
    most = int(np.clip(probing.rows // _ROWS_PER_FUNCTION, 16, _MOST_FUNCTIONS))
    table = np.zeros((len(bands), 1 + min(most, len(found))), "f4")
    for place, (_, column, values) in enumerate(sorted(found, key=lambda f: -f[0])[:most], 1):
        table[bands.spans[column], place] = values
    table[bands.spans[0], 0] = 1
    used = [np.flatnonzero(table[span].any(0)) for span in bands.spans]
    tables = [(column, table[:, own]) for column, own in enumerate(used) if len(own)]
    return lambda features: np.hstack([own.take(features.codes[:, c], 0) for c, own in tables])


_LEVEL = 0.8


def crossings(basis: Factor, right: Factor) -> Functions:
    def functions(features: Features) -> Product:
        values = basis(features)
        return Product(values, _products(right(features), values))

    return functions


def _products(a: Floats, b: Floats) -> Floats:
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1)
