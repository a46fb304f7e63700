"""A simulated credit table in the shape of the confidential one of Owen (2000, section 3).

    python -m squashcli.examples.credit OUTPUT

V1 is a custom score and V41 the response, 1 for a good outcome. The other 44 columns are scaled to
[0, 1] and raised to a random power, as his were, and -9999 stands for a missing value.
"""

from __future__ import annotations

import sys

import numpy as np
import pyarrow as pa
from scipy.special import expit, ndtr

from squashcli.numerics.arrays import Floats, Mask
from squashcli.tables.output.writers import write_table

ROWS, MISSING = 92_000, -9999.0
PREDICTORS = [*range(2, 41), *range(42, 47)]
SPARSE = {19: 0.97, 7: 0.45, 12: 0.38, 26: 0.31, 33: 0.24, 44: 0.16}  # column: share missing


def simulate(rows: int = ROWS, seed: int = 2000) -> pa.Table:
    # The columns' own generator, so that a table of another length has the same model.
    model, rng = np.random.default_rng(seed).spawn(2)
    count = len(PREDICTORS)
    traits = rng.normal(size=(rows, 6)) @ model.normal(0, 0.3, (6, count))
    traits += rng.normal(size=(rows, count))
    traits /= traits.std(0)
    risk = _log_odds(traits, model)
    values = ndtr(traits * 0.75)
    is_count = np.arange(count) % 4 == 3
    values[:, is_count] = np.floor(values[:, is_count] * model.integers(4, 12, is_count.sum()))
    values = (values - values.min(0)) / np.ptp(values, axis=0)
    values = np.round(values ** np.exp(model.uniform(-1.2, 1.2, count)), 5)
    values[_gaps(rows, model, rng)] = MISSING
    columns = dict(zip(PREDICTORS, values.T, strict=True))
    # The score's maker knew what the columns mean, and saw the missing values.
    columns[1] = np.round(600 + 35 * (risk + rng.normal(0, 0.3, rows)), 1)
    columns[41] = (rng.random(rows) < expit(risk)).astype(int)
    return pa.table({f"V{place}": columns[place] for place in sorted(columns)})


def _log_odds(traits: Floats, model: np.random.Generator) -> Floats:
    """Mostly additive, with bends and interactions that trees can find and a logit cannot."""
    is_dense = ~np.isin(PREDICTORS, list(SPARSE))
    slopes = model.laplace(size=len(PREDICTORS)) * np.where(is_dense, 1, 0.4)
    linear = traits @ slopes
    a, b, c, d, e, f = traits[:, is_dense][:, ::7].T
    curved = a * b + np.tanh(2 * c) * (d > 0) - np.abs(e) - 1.5 * np.maximum(f - 0.8, 0)
    return 2.68 + 1.75 * linear / linear.std() + 0.7 * (curved - curved.mean()) / curved.std()


def _gaps(rows: int, model: np.random.Generator, rng: np.random.Generator) -> Mask:
    """Gaps in the 38 dense columns gather in the rows with a thin credit history."""
    is_thin = rng.random((rows, 1)) < 0.28
    chance = is_thin * model.uniform(0.01, 0.15, len(PREDICTORS))
    for column, share in SPARSE.items():
        chance[:, PREDICTORS.index(column)] = share
    return rng.random(chance.shape) < chance


if __name__ == "__main__":
    write_table(sys.argv[1], simulate())
