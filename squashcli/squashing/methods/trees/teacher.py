"""Boosted trees fitted to the pool: what they leave unexplained, and the leaves of each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.boosting import boost, boosted_eta, require_lightgbm
from squashcli.numerics.parallel import block_stack
from squashcli.squashing.engine.arrays import PoolArrays
from squashcli.squashing.engine.pool_fit import PoolModel

require_lightgbm()  # when the method is loaded, which is before the table is read

LEAVES = 31
_ROUNDS, _MOST_TREES = 100, 300
_KEPT_TREES = 50
_SETTINGS = {
    "num_leaves": LEAVES,
    "learning_rate": 0.12,
    "max_bin": 63,
    "min_data_in_leaf": 40,
    "lambda_l2": 5,
    "max_delta_step": 3,
    "feature_fraction": 0.7,
    # One thread, so that the trees are the same whatever --threads is.
    "num_threads": 1,
    "force_row_wise": True,
}


@dataclass(frozen=True)
class Teacher:
    eta: Floats  # (rows, k), with the offset
    residual: Floats  # (rows, k); 0 in rows without a response
    curvature: Floats  # (rows,)
    leaves: Ints  # (rows, trees), for trees from all stages of the boosting
    importance: Floats  # the fall in loss from splits on each column of the design


def teach(pool: PoolArrays, x: Floats, null: PoolModel, rng: np.random.Generator) -> Teacher:
    """`x` is the pool's design, as float32."""
    family, (y, offset, prior) = null.likelihood.family, null.likelihood.data(pool.rows)
    start, known, weights = null.beta + offset[:, None], prior > 0, pool.weights * prior
    # LightGBM's penalties count in curvature, which a rare class or a small rate has little of.
    unit = weights @ family.curvature(y, family.mean(start)).mean(1) / known.sum()
    per_round = y.shape[1] + 1 if family.is_multiclass else 1
    rounds = int(np.clip(_MOST_TREES // per_round, 5, _ROUNDS))
    settings, weights = _SETTINGS | {"seed": int(rng.integers(2**31))}, weights[known] / (5 * unit)
    forest = boost(family, x[known], y[known], start[known], weights, settings, rounds)
    count = forest.num_trees()
    kept = np.sort(rng.permutation(count)[:_KEPT_TREES])

    def leaves_of(rows: slice) -> Floats:
        found = forest.predict(x[rows], num_threads=1, pred_leaf=True)
        return np.reshape(found, (len(x[rows]), -1))[:, kept].astype("i1")

    leaves = block_stack(leaves_of, len(x))
    eta = start + block_stack(lambda rows: boosted_eta(forest, x[rows]), len(x))
    mu = family.mean(eta)
    residual, curvature = (f(y, mu) * prior[:, None] for f in (family.residual, family.curvature))
    return Teacher(eta, residual, curvature.mean(1), leaves, forest.feature_importance("gain"))
