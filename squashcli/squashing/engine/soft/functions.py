"""The families of soft functions, put together.

A model fitted on a squash loses g' H^-1 g / 2, where g is the squash's error in the model's score,
its columns times its residual. So each family of models is a product of two factors: a basis for
their columns, in the metric H^-1, and the residuals of trial models drawn from the family.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import blocks, each
from squashcli.numerics.sampling.products import Product, ProductSet, stacked
from squashcli.squashing.engine.arrays import PoolArrays, RowArrays, Sample
from squashcli.squashing.engine.pool_fit import PoolModel
from squashcli.squashing.engine.soft import additive, crossed, linear
from squashcli.squashing.engine.soft.bands import make_bands
from squashcli.squashing.engine.soft.features import (
    Factor,
    Features,
    Functions,
    ShapingSample,
    Target,
    joined,
    ones,
)
from squashcli.squashing.engine.soft.stiff import Stiff

# What an error in each family costs. The weights minimise the sum of importance / gain, so a
# family's gain grows about as the root of its importance.
IMPORTANCE = {
    "additive": 500,
    "one-way": 300,
    "crossed": 700,
    "subsets": 300,
    "segments": 300,
    "other regressions": 150,
    "other columns": 40,
    "other means": 5,
}
TILE_ROWS = 4096  # whose functions stay in the cache
_BANDED_COLUMNS = 40  # of the predictors, and of the other columns
_ROWS_PER_BAND = 4  # of the squash; finer bands than that could not be served
_BANDS = (300, 1400)  # for all the predictors' numbers together
_DENSE_COLUMNS = 128  # of the design
# A one-way table's residual is the null model's, less a multiple of the exposure, or of 1. That
# multiple is the band's effect: about this much of the residual, for a strong predictor.
_EFFECT = 0.5


@dataclass(frozen=True)
class SoftFunctions:
    features: Callable[[RowArrays], Features]
    families: list[Functions]
    stiff: Stiff | None = None

    def with_stiff(self, stiff: Stiff) -> SoftFunctions:
        return SoftFunctions(self.features, self.families, stiff)

    def of(self, rows: RowArrays, at: Ints | None = None) -> ProductSet:
        """Evaluate them on all the rows or on some, which are copied a tile at a time."""

        def part(tile: slice) -> ProductSet:
            features = self.features(rows.take(tile if at is None else at[tile]))
            stiff = self.stiff.products(features.rows) if self.stiff else []
            return ProductSet([*(family(features) for family in self.families), *stiff])

        tiles = blocks(count := len(rows if at is None else at), TILE_ROWS)
        return stacked(each(part, tiles), count) if len(tiles) > 1 else part(tiles[0])


def soft_functions(
    pool: PoolArrays,
    sample: Sample,
    pairs: list[tuple[PoolModel, PoolModel]],
    rows: int,
    rng: np.random.Generator,
) -> SoftFunctions:
    """Shape them for a squash of so many rows. `pairs` has each response's model and null model."""
    columns, models = pool.rows.columns, [model for model, _ in pairs]
    strength = _strength(pool, sample, models)
    predictors = [place for place, column in enumerate(columns) if column.span]
    predictors.sort(key=lambda place: -strength[columns[place].span].sum())
    budget = int(np.clip(rows // _ROWS_PER_BAND, *_BANDS))
    bands = make_bands(sample, predictors[:_BANDED_COLUMNS], budget)
    x_columns = np.sort(np.argsort(-strength, kind="stable")[:_DENSE_COLUMNS])

    def features(some: RowArrays) -> Features:
        x = some.v.select(x_columns).dense("f4")
        fits = [model.at(some) for model in models]
        nulls = [model.likelihood.fit_at(some, null.beta[0]) for model, null in pairs]
        return Features(some, x, bands.indicators(some), fits, nulls)

    shaping = ShapingSample(features(sample.rows), sample.weights, bands, x_columns, rows, rng)
    targets = [Target.of(shaping, place, *pair) for place, pair in enumerate(pairs)]
    margins = _margins(shaping, targets)
    found = {"other regressions": linear.other_regressions(shaping, pool.number_columns)}
    others = [place for place in range(len(columns)) if place not in bands.places]
    if others:
        found["other columns"] = _other_columns(sample, others, budget // 2, margins)
        found["other means"] = linear.other_means(shaping, others)
    families: list[Functions] = []
    if len(bands):
        basis = crossed.coarse_basis(shaping)
        found["one-way"] = additive.one_way_tables(additive.one_way_metric(bands), margins)
        if not targets:
            found["crossed"] = crossed.crossings(shaping, basis, ones)
        for target in targets:
            families += _response_families(shaping, target, basis)
    families += [shaping.scaled(family, IMPORTANCE[name]) for name, family in found.items()]
    return SoftFunctions(features, families)


def _strength(pool: PoolArrays, sample: Sample, models: list[PoolModel]) -> Floats:
    """(width,): how far each column moves the linear predictors, with a little for its spread."""
    x = sample.rows.leading(pool.width)
    means = x.totals([sample.weights])[:, 0]
    spread = np.where(np.isin(np.arange(pool.width), pool.number_columns), 1, np.abs(means) ** 0.5)
    slopes = np.full(pool.width, 0.05)
    for model in models:
        slopes[: len(model.beta)] += np.minimum(np.abs(model.beta).mean(1), 1)
    return np.r_[np.inf, (spread * slopes)[1:]]


def _margins(shaping: ShapingSample, targets: list[Target]) -> Factor:
    """What is summed by band in a one-way table, or in actual against expected."""
    factors = [shaping.standardised(ones, _EFFECT)]
    for target in targets:

        def null(features: Features, target: Target = target) -> Floats:
            return target.null_fit(features).residual

        def exposure(features: Features, target: Target = target) -> Floats:
            return target.null_fit(features).information[:, :1]

        def declared(features: Features, target: Target = target) -> Floats:
            return target.fit(features).residual

        factors += [
            shaping.standardised(null),
            shaping.standardised(exposure, _EFFECT),
            shaping.standardised(declared, _EFFECT),
        ]
    return shaping.components(joined(*factors), 16)


def _response_families(
    shaping: ShapingSample, target: Target, basis: crossed.CoarseBasis
) -> list[Functions]:
    fit = additive.fit_additive(shaping, target)
    white = linear.whitened_design(shaping, shaping.weights * fit.fit.information.mean(1))
    subsets = linear.subset_residuals(shaping, target, basis)
    segments = linear.segment_residuals(shaping, target, fit)
    by_band = shaping.bands.to_bands(fit.theta)

    def residuals(features: Features) -> Floats:
        flexible = target.residuals(
            features, fit.base(features.rows) + features.indicators @ by_band
        )
        return np.hstack([flexible, (target.fit(features).residual / target.unit).astype("f4")])

    def on_design(right: Factor, name: str) -> Factor:
        scale = shaping.scale(
            lambda features: Product(white(features), right(features)), IMPORTANCE[name]
        )
        return lambda features: right(features) * scale

    both = joined(on_design(subsets, "subsets"), on_design(segments, "segments"))
    crossings = crossed.crossings(shaping, basis, shaping.components(residuals, 1))
    return [
        shaping.scaled(additive.additive_models(shaping, target, fit), IMPORTANCE["additive"]),
        shaping.scaled(crossings, IMPORTANCE["crossed"]),
        lambda features: Product(white(features), both(features)),
    ]


def _other_columns(sample: Sample, places: list[int], budget: int, margins: Factor) -> Functions:
    """One-way tables by the columns that are no predictors, the dates first."""
    places = sorted(places, key=lambda place: not sample.rows.columns[place].is_date)
    bands = make_bands(sample, places[:_BANDED_COLUMNS], budget)
    metric = additive.one_way_metric(bands)
    return lambda features: Product(bands.indicators(features.rows), margins(features), metric)
