"""Tariffs, scorecards, additive models and one-way tables: functions of one column each.

Such a model's columns are T = S C A for some A, and its error is measured by A (A'H A)^-1 A',
where H is the information of the steps. Over the cuts or knots that an analyst may choose, the
mean of that metric is near (H + R)^-1, with the ridge R of `StepBasis.penalty`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.indicators import Indicators
from squashcli.numerics.parallel import each
from squashcli.numerics.sampling.products import Metric, Product
from squashcli.squashing.engine.arrays import RowArrays
from squashcli.squashing.engine.pool_fit import Fit
from squashcli.squashing.engine.soft.bands import FLAT_RIDGE, StepBasis
from squashcli.squashing.engine.soft.features import (
    Factor,
    Features,
    Functions,
    ShapingSample,
    Target,
)

_MODEL_CUTS = 7  # of each number, in a typical model
_TABLE_CUTS = 60  # and in a one-way table, which may go by year of age
_TRIAL_RIDGE_CUTS = 200  # so many that the ridge only keeps a trial's fit regular
_TRIAL_CUTS = (3, 10)
_TRIALS = 12  # times the outputs of each
_SCORING_STEPS = 2  # from the declared model's fit
_HALVINGS = 6
_SPARSE_TRIALS = 8  # one in this many trials leaves a third of the columns out
_SPARSE_PULL = 0.5  # of its distance from the additive fit, or it would outweigh the other trials


@dataclass(frozen=True)
class AdditiveFit:
    """A penalised fit on all the steps. It is near the truth, so any simpler model is near its
    weighted least-squares projection."""

    theta: Floats  # (steps, k)
    rest: Floats  # (p, k): the intercept, and the model's slopes for predictors without bands
    hessian: Floats  # (steps, steps), for an information of 1
    gradient: Floats  # (steps, k), on the same scale
    fit: Fit  # on the shaping sample

    def base(self, rows: RowArrays) -> Floats:
        if not self.rest[1:].any():
            return np.broadcast_to(self.rest[0], (len(rows), self.rest.shape[1]))
        return rows.leading(len(self.rest)).times(self.rest)


def fit_additive(shaping: ShapingSample, target: Target) -> AdditiveFit:
    """Fisher's scoring. The classes of a multinomial share one Hessian, each at its own scale."""
    bands, features, likelihood = shaping.bands, shaping.features, target.model.likelihood
    rows, indicators, weights = features.rows, features.indicators, shaping.weights
    rest = target.model.beta.copy()
    for place in bands.places:
        rest[rows.columns[place].span.start : rows.columns[place].span.stop] = 0
    rest[0] = target.null.beta[0]
    base, ridge = rows.leading(len(rest)).times(rest), bands.penalty(_MODEL_CUTS)
    y, offset, prior = likelihood.data(rows)

    def terms(theta: Floats) -> Floats:
        return base + indicators @ bands.to_bands(theta)

    def loss(theta: Floats) -> float:
        return (weights * prior) @ likelihood.family.loss(y, terms(theta) + offset[:, None])

    def sums(values: Floats, fit: Fit) -> Floats:
        scale = np.maximum(weights @ fit.information, 1e-300)
        return bands.to_steps(indicators.cross(values, weights)) / scale

    theta, fit = np.zeros((len(bands), target.outputs)), target.fit(features)
    for _ in range(1 if likelihood.family.is_linear else _SCORING_STEPS):
        information = weights * fit.information.mean(1)
        hessian = bands.step_gram(indicators, information / max(information.sum(), 1e-300))
        if target.outputs == 1:
            working = fit.information * (fit.eta - offset[:, None] - base) + fit.residual
            step = np.linalg.solve(hessian + np.diag(ridge), sums(working, fit)) - theta
        else:
            current = likelihood.fit_at(rows, terms(theta))
            gradient = sums(current.residual, current) - ridge[:, None] * theta
            step = np.linalg.solve(hessian + np.diag(ridge), gradient)
        before = loss(theta)
        tried = (theta + step / 2**halving for halving in range(_HALVINGS))
        theta = next((trial for trial in tried if loss(trial) < before), theta)
        fit = likelihood.fit_at(rows, terms(theta))
    return AdditiveFit(theta, rest, hessian, sums(fit.residual, fit), fit)


def additive_models(shaping: ShapingSample, target: Target, additive: AdditiveFit) -> Functions:
    """Every band, times the residuals of trial models with random cuts and knots."""
    bands, hessian = shaping.bands, additive.hessian
    count = max(_TRIALS // target.outputs, 1)
    moments = hessian @ additive.theta + additive.gradient
    ridge = np.diag(bands.penalty(_TRIAL_RIDGE_CUTS))

    def projection(basis: tuple[Ints, Floats]) -> Floats:
        used = np.flatnonzero(basis[1])
        slope, columns = basis[1][used], np.unique(basis[0][used], return_inverse=True)[1]
        members = Indicators(columns[:, None].astype(np.int32), len(np.unique(columns)))

        def summed(values: Floats) -> Floats:
            return members.cross(values[used], slope)

        theta = np.zeros(moments.shape)
        fitted = np.linalg.solve(summed(summed(penalised).T), summed(moments))
        theta[used] = fitted[columns] * slope[:, None]
        return theta

    penalised = (hessian + ridge).astype("f4")
    bases = [_random_basis(bands, place, shaping.rng) for place in range(count)]
    trials = list(each(projection, bases))
    for place in range(_SPARSE_TRIALS - 1, count, _SPARSE_TRIALS):
        trials[place] = additive.theta + (trials[place] - additive.theta) * _SPARSE_PULL
    by_band = bands.to_bands(np.hstack(trials)).astype("f4")

    def residuals(features: Features) -> Floats:
        base = np.tile(additive.base(features.rows).astype("f4"), count)
        return target.residuals(features, base + features.indicators @ by_band)

    metric = _metric(bands, hessian, _MODEL_CUTS)
    return lambda features: Product(features.indicators, residuals(features), metric)


def _random_basis(bands: StepBasis, place: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw A, as each step's column and entry: all levels, and a few bands or a broken line for
    each number."""
    prior, is_line = bands.cut_prior, place % 3 == 1
    owner, slope = np.arange(len(bands)), np.ones(len(bands))
    for span, edges in zip(bands.spans, bands.edges, strict=True):
        if edges is not None and len(edges) > 1:
            steps, count = slice(span.start + 1, span.stop - 1), rng.integers(*_TRIAL_CUTS)
            reached = np.cumsum(bands.shares[span][:-2] + 0.1 * prior[steps])
            levels = (np.arange(count) + rng.uniform(0.5, 1.5, count)) / (count + 1)
            is_cut = (
                np.bincount(np.searchsorted(reached, levels * reached[-1]), None, len(edges)) > 0
            )
            owner[steps] = steps.start + np.cumsum(is_cut) - is_cut
            slope[steps] = is_cut
            if is_line:
                widths = np.gradient(edges)
                slope[steps] = widths / np.bincount(owner[steps], widths)[owner[steps]]
        if place % _SPARSE_TRIALS == _SPARSE_TRIALS - 1 and rng.random() < 1 / 3:
            slope[span] = 0
    return owner, slope


def one_way_metric(bands: StepBasis, cuts: float = _TABLE_CUTS) -> Metric:
    """Take each column alone. A label's errors are then measured as in a chi-square."""
    blocks, lengths = [], []
    for place, edges, span in zip(bands.places, bands.edges, bands.spans, strict=True):
        shares = bands.shares[span]
        if edges is None:
            blocks.append((shares / (shares + FLAT_RIDGE) ** 2).astype("f4"))
            lengths.append(blocks[-1])
        else:
            one = StepBasis([place], [edges], [slice(0, len(shares))], shares)
            metric = _metric(one, one.to_steps(one.to_steps(np.diag(shares)).T), cuts)
            blocks.append(metric.blocks[0])
            lengths.append(metric.lengths)
    return Metric(tuple(blocks), np.concatenate(lengths))


def one_way_tables(metric: Metric, right: Factor) -> Functions:
    return lambda features: Product(features.indicators, right(features), metric)


def _metric(bands: StepBasis, hessian: Floats, cuts: float) -> Metric:
    """C (H + R)^-1 C', less the directions in which levels merely repeat each other."""
    ridge, is_flat = bands.penalty(cuts), bands.cut_prior == 0
    inverse = np.linalg.inv(hessian + np.diag(ridge))
    inverse -= (inverse[:, is_flat] * ridge[is_flat]) @ inverse[is_flat]
    matrix = bands.to_bands(bands.to_bands(inverse).T)
    # A band's part in a row's squared length: as in its column alone, once that is centred.
    lengths = np.zeros(len(bands))
    for span in bands.spans:
        block, shares = matrix[span, span], bands.shares[span]
        centred = np.diag(block) - 2 * block @ shares + shares @ block @ shares
        lengths[span] = np.maximum(centred, 0) + 1 / len(bands.spans)
    return Metric((matrix.astype("f4"),), lengths.astype("f4"))
