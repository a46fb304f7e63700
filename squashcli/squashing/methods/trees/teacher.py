"""Boosted trees fitted to the pool: what they leave unexplained, and the leaves of each row."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.errors import UsageError
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import block_stack
from squashcli.squashing.engine.population import Population

try:
    import lightgbm
except (ImportError, OSError) as error:  # OSError: it is there, but its OpenMP library is not
    raise UsageError(
        f"--method trees needs LightGBM, which did not load ({error}). Install squashcli with its"
        " trees extra."
    ) from None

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
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}


@dataclass(frozen=True)
class Teacher:
    eta: Floats  # (rows, k), with the offset
    residual: Floats  # (rows, k); 0 in rows without a response
    curvature: Floats  # (rows,)
    leaves: Ints  # (rows, trees), for trees from all stages of the boosting
    importance: Floats  # the fall in loss from splits on each column of the design


def teach(population: Population, mass: Floats, rng: np.random.Generator) -> Teacher:
    family, y = population.pilot_family, population.y
    x, known = population.x.astype("f4"), population.is_known
    start = glm.null_start(family, y, population.offset, mass * known, 1)
    start = start + population.offset[:, None]
    # LightGBM's penalties count in curvature, which a rare class or a small rate has little of.
    unit = (mass * known) @ family.curvature(y, family.mean(start)).mean(1) / known.sum()
    is_multi = family.is_multiclass
    label = population.codes if is_multi else y[:, 0]
    scores = np.c_[np.zeros(len(x)), start] if is_multi else start[:, 0]
    per_round = y.shape[1] + 1 if is_multi else 1
    settings = _SETTINGS | {
        "objective": family.lightgbm,
        "num_class": per_round,
        "seed": int(rng.integers(2**31)),
    }
    weights = mass[known] / (5 * unit)
    data = lightgbm.Dataset(
        x[known], label[known], weight=weights, init_score=scores[known], params=settings
    )
    forest = lightgbm.train(settings, data, int(np.clip(_MOST_TREES // per_round, 5, _ROUNDS)))
    count = forest.num_trees()
    kept = np.sort(rng.permutation(count)[:_KEPT_TREES])

    def predicted(rows: slice, **what: bool) -> Floats:
        return np.reshape(forest.predict(x[rows], num_threads=1, **what), (len(x[rows]), -1))

    raw = block_stack(lambda rows: predicted(rows, raw_score=True), len(x))
    leaves = block_stack(lambda rows: predicted(rows, pred_leaf=True)[:, kept].astype("i1"), len(x))
    eta = start + (raw[:, 1:] - raw[:, :1] if is_multi else raw)
    mu = family.mean(eta)
    residual, curvature = (f(y, mu) * known[:, None] for f in (family.residual, family.curvature))
    return Teacher(eta, residual, curvature.mean(1), leaves, forest.feature_importance("gain"))
