"""Folds for cross-validation: each is a squash of its own part of the pool.

Folds cut from one squash would each miss the sums that only the whole meets, and folds that each
met the table's sums would all have seen the test rows.
"""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from squashcli.columns.roles import FOLD_COLUMN
from squashcli.errors import QualityError
from squashcli.numerics.arrays import Ints
from squashcli.numerics.sampling.keys import scramble
from squashcli.numerics.sampling.sizes import allot
from squashcli.scan.holdout import group_draws
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request
from squashcli.squashing.methods.catalogue import Method
from squashcli.tables.storage.common_types import stack


def assign_folds(
    rows: pa.Table, keys: np.ndarray, split_by: str | None, count: int, seed: int
) -> Ints:
    """Folds are numbered from 0."""
    if split_by is not None:
        return (group_draws(rows[split_by], seed, "folds") * count).astype(np.intp)
    order = np.argsort(scramble(keys.view(np.uint64), seed, "folds"), kind="stable")
    return np.argsort(order) % count


def squash_folds(
    spec: Method,
    table: PoolTable,
    request: Request,
    count: int,
) -> Draw:
    split_by = table.roles.split_by
    folds = assign_folds(table.rows, table.keys, split_by, count, request.seed)
    draws, shares = [], np.bincount(folds, table.arrays.weights, count)
    if request.rows < count or not shares.all():
        raise QualityError(f"there are too few rows or groups for {count} --folds.")
    members = [np.flatnonzero(folds == fold) for fold in range(count)]
    sizes: Ints = (request.rows + np.arange(count)) // count
    if spec.has_equal_weights:  # a fold that holds more of the table then needs more rows
        sizes = allot(shares, np.full(count, request.rows), request.rows)
    for at, rows in zip(members, sizes.tolist(), strict=True):
        draws.append(spec.load()(table.part(at), dataclasses.replace(request, rows=rows)))
    if spec.has_equal_weights and all(np.ptp(d.weights) <= 1e-9 * d.weights[0] for d in draws):
        sizes = np.array([len(draw.weights) for draw in draws])
        shares = sizes / sizes.sum()
    labels = np.repeat(np.arange(1, count + 1), [len(draw.weights) for draw in draws])
    stacked = stack([draw.rows for draw in draws]).append_column(FOLD_COLUMN, pa.array(labels))
    weights = np.concatenate([d.weights * share for d, share in zip(draws, shares, strict=True)])
    parts = [
        d.replicates * s for d, s in zip(draws, shares, strict=True) if d.replicates is not None
    ]
    # Each fold drew the same random signs, which would tie their errors together.
    rng = request.generator("folds")
    replicates = np.vstack([rng.permutation(p, axis=1) for p in parts]) if parts else None
    loosened = sorted({name for draw in draws for name in draw.facts.get("loosened", ())})
    places = [part[d.at] for d, part in zip(draws, members, strict=True) if d.at is not None]
    lapses = tuple(dict.fromkeys(lapse for draw in draws for lapse in draw.lapses))
    chosen = np.concatenate(places) if places else None
    return Draw(stacked, weights, replicates, {"loosened": loosened}, chosen, lapses)
