"""Models on the design's own columns: on some of them, within a segment, or of another number."""

from __future__ import annotations

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.parallel import each, gram
from squashcli.numerics.sampling.products import Product, plain
from squashcli.squashing.engine.soft.additive import AdditiveFit
from squashcli.squashing.engine.soft.crossed import CoarseBasis
from squashcli.squashing.engine.soft.features import (
    Factor,
    Features,
    Functions,
    ShapingSample,
    Target,
)

_SEPARATION_RIDGE = 1e-4  # or a separated level, which has no information, would outweigh all
_RANK_RIDGE = 0.1  # so that a rank counts only where it differs much from its number
_SUBSET_TRIALS = 10
_MOST_CURVED = 3  # numbers in a trial
_SUBSET_SHARES = (0.35, 0.75)  # of the predictors
_SUBSET_ROWS = 4000
_SUBSET_COST = 120  # columns times outputs; wider trials are fewer, at the same cost in all
_COMPONENTS = 10
_REGRESSED_NUMBERS = 40
_LARGEST = 1e100  # its square is finite
_WILDEST = 1000  # standard deviations of the sample, which may have missed a far outlier
_SEGMENT_SHARES = (0.08, 0.62)  # larger segments are served through their complements
_SEGMENT_CUTS = 12  # of a number
_ROWS_PER_SEGMENT = 40  # of the squash; more segments than that could not be served
_MOST_SEGMENTS = 64
_LEAST_INFORMED = 0.002  # a segment counts no more for having less of the information than this
_SEGMENT_RIDGE = 1e-3  # of each column's variance in the segment


def whitened_design(shaping: ShapingSample, information: Floats) -> Factor:
    """x and the numbers' ranks, at unit information.

    The ranks stand in for x within a segment that leaves a column's outliers out.
    """
    bands = shaping.bands
    numbers = [place for place, edges in enumerate(bands.edges) if edges is not None]
    ranks = ((bands.ranks() - 0.5) * np.sqrt(12)).astype("f4")

    def raw(features: Features) -> Floats:
        return np.hstack([features.x, ranks[features.indicators.codes[:, numbers]]])

    second = gram(raw(shaping.features), information / max(information.sum(), 1e-300))
    ridge = np.full(len(second), _SEPARATION_RIDGE)
    ridge[len(shaping.x_columns) :] = _RANK_RIDGE
    rotation = whitener(second + np.diag(ridge)).astype("f4")
    return lambda features: raw(features) @ rotation


def subset_residuals(shaping: ShapingSample, target: Target, basis: CoarseBasis) -> Factor:
    """Fit trial models: on a random part of the predictors, or on all with a few of them curved."""
    features, rng, likelihood = shaping.features, shaping.rng, target.model.likelihood
    some = slice(0, None, max(1, len(features.x) // _SUBSET_ROWS))
    y, offset, prior = (part[some] for part in likelihood.data(features.rows))

    def design(given: Features) -> Floats:
        return np.hstack([given.x, basis(given)])

    x, weights = design(features)[some].astype(float), shaping.weights[some] * prior
    p, k = features.x.shape[1], target.outputs
    terms = [np.flatnonzero(np.isin(shaping.x_columns, c.span)) for c in features.rows.columns]
    terms = [columns for columns in terms if len(columns)]
    cost = len(target.model.beta) * k
    count = int(np.clip(_SUBSET_TRIALS * _SUBSET_COST / cost, 2, _SUBSET_TRIALS))

    def subset(place: int) -> Ints:
        if place % 3 == 1 and (basis.curves >= 0).any():
            numbers = rng.permutation(np.unique(basis.curves[basis.curves >= 0]))
            is_chosen = np.isin(basis.curves, numbers[: rng.integers(1, _MOST_CURVED + 1)])
            return np.r_[np.arange(p), p + np.flatnonzero(is_chosen)]
        chosen = rng.permutation(len(terms))[: round(len(terms) * rng.uniform(*_SUBSET_SHARES))]
        return np.sort(np.concatenate([[0], *(terms[place] for place in chosen)]))

    def fitted(columns: Ints) -> Floats:
        beta = np.zeros((x.shape[1], k), "f4")
        if weights.any():
            data = x[:, columns], y, offset, weights
            beta[columns] = glm.fit(likelihood.family, *data, None, 1e-5, 1e-4, 6).beta
        return beta

    beta = np.hstack(list(each(fitted, [subset(place) for place in range(count)])))
    return shaping.components(
        lambda given: target.residuals(given, design(given) @ beta), _COMPONENTS
    )


def segment_residuals(shaping: ShapingSample, target: Target, additive: AdditiveFit) -> Factor:
    """Give each segment its indicator times the residual of the declared model fitted within it.

    That fit is the model's, moved by the difference between the projections of the additive fit
    on x within the segment and on all rows.
    """
    features, k = shaping.features, target.outputs
    most = min(shaping.rows // _ROWS_PER_SEGMENT, _MOST_SEGMENTS) // k
    columns, first, last, shares = _segments(shaping, most)
    fit, x = additive.fit, features.x
    information = shaping.weights * fit.information.mean(1)
    working = fit.information * (fit.eta - target.fit(features).eta) + fit.residual
    working *= shaping.weights[:, None]
    is_level = ((x == 0) | (x == 1)).all(0)

    def members(given: Features) -> Floats:
        codes = given.indicators.codes[:, columns]
        return (codes >= first) & (codes <= last)

    def projection(is_member: Floats) -> Floats:
        at = np.flatnonzero(is_member)
        within = x[at]
        second = gram(within, information[at])
        variance = np.diag(second) - second[0] ** 2 / max(second[0, 0], 1e-300)
        ridge = _SEGMENT_RIDGE * variance + information.sum() * np.where(is_level, 1e-4, 1e-12)
        return np.linalg.solve(
            second + np.diag(ridge + 1e-300), within.T @ working[at].astype("f4")
        )

    whole, *moves = each(projection, [np.ones(len(x), bool), *members(features).T])
    move = np.hstack([np.zeros((x.shape[1], 0)), *(segment - whole for segment in moves)]).astype(
        "f4"
    )
    # A segment's inverse Hessian is about the whole table's, over its share of the information.
    informed = information @ members(features) / max(information.sum(), 1e-300)
    scale = np.repeat((informed + _LEAST_INFORMED) ** -0.5, k).astype("f4")

    def residuals(given: Features) -> Floats:
        offset = target.model.likelihood.data(given.rows)[1]
        terms = given.x @ move
        terms += np.tile((target.fit(given).eta - offset[:, None]).astype("f4"), len(shares))
        values = target.residuals(given, terms)
        values *= np.repeat(members(given), k, 1) if k > 1 else members(given)
        return values * scale

    return residuals


def _segments(shaping: ShapingSample, most: int) -> tuple[Ints, Ints, Ints, Floats]:
    """Each segment's column, first and last band, and share: levels, and either side of a cut."""
    bands, found = shaping.bands, []
    for column, (span, edges) in enumerate(zip(bands.spans, bands.edges, strict=True)):
        ranges = [(band, band) for band in range(span.start, span.stop)]
        if edges is not None:
            reached = np.cumsum(bands.shares[span][:-1])
            levels = np.arange(1, _SEGMENT_CUTS) / _SEGMENT_CUTS * reached[-1]
            cuts = span.start + np.unique(np.searchsorted(reached, levels))
            ranges = [ranges[-1], *((span.start, cut) for cut in cuts)]
            ranges += [(cut + 1, span.stop - 2) for cut in cuts]
        sized = [(column, a, b, bands.shares[a : b + 1].sum()) for a, b in ranges]
        usable = [s for s in sized if _SEGMENT_SHARES[0] <= s[3] <= _SEGMENT_SHARES[1]]
        # Every column gets its first segment before any gets a second.
        turns = shaping.rng.permutation(len(usable))
        found += [(turn, *segment) for turn, segment in zip(turns, usable, strict=True)]
    table = np.array(sorted(found)[:most]).reshape(-1, 5)
    columns, first, last = table[:, 1:4].T.astype(np.int32)
    return columns, first, last, table[:, 4]


def other_regressions(shaping: ShapingSample, numbers: Ints) -> Functions:
    """x times the residual of each number, regressed on the other predictors."""
    x = shaping.features.x
    rotation = whitener(gram(x.astype(float), shaping.weights), 1e-7)
    # Column j of the inverse gives the residual of column j on the rest.
    regressed = np.flatnonzero(np.isin(shaping.x_columns, numbers))[:_REGRESSED_NUMBERS]
    single, slopes = rotation.astype("f4"), rotation[regressed].T
    white = (x @ single).astype(float)
    noise = (shaping.weights * (white**2).sum(1)) @ (white @ slopes) ** 2
    slopes = (slopes / np.sqrt(np.maximum(noise, 1e-30))).astype("f4")

    def functions(features: Features) -> Product:
        white = features.x @ single
        return Product(white, white @ slopes)

    return functions


def other_means(shaping: ShapingSample, places: list[int]) -> Functions:
    """Standard scores of the numbers at these places, whose long tails no bands would hold."""
    columns, weights = shaping.features.rows.columns, shaping.weights / shaping.weights.sum()
    scales = {}
    for place in places:
        values = columns[place].values
        is_there = np.abs(values) < _LARGEST
        if not columns[place].levels and is_there.any():
            mean = np.average(values[is_there], weights=weights[is_there])
            spread = np.sqrt(weights[is_there] @ (values[is_there] - mean) ** 2)
            scales[place] = mean, spread if spread > 1e-12 * abs(mean) else np.inf

    def functions(features: Features) -> Product:
        scores = np.zeros((len(features.x), len(scales)))
        for column, (place, (mean, spread)) in zip(scores.T, scales.items(), strict=True):
            column[:] = (features.rows.columns[place].values - mean) / spread
        return plain(np.nan_to_num(np.clip(scores, -_WILDEST, _WILDEST)))

    return functions
