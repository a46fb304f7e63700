"""The declared models on the pool, as far as the pool's calibration needs them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.columns.responses import responses
from squashcli.design.coded import coded_matrix
from squashcli.design.known_totals import KnownTotals
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.response import Response
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic

_FIRST_ROWS = 16_000  # a first fit's error on these is small beside what a line leaves unexplained
_MOST_SLOPES = 6  # classes of a multinomial whose linear predictors become multipliers
_MOST_TERMS = 4  # they about halve the pool's error for a subset of the predictors; more add little
_MOST_TERM_FUNCTIONS = 400
_MOST_CURVED = 48  # numbers. The rows could give more only a few bands each


@dataclass(frozen=True)
class Directions:
    """(p, k) each: the design times these comes near a model's residual. The best come first."""

    declared: Floats
    subsets: Floats  # for the models that leave out some of its terms
    curved: tuple[str, ...]  # the numbers whose sums by band are worth meeting


def multiplier_directions(totals: KnownTotals, frame: Frame, weights: Floats) -> Directions:
    units = np.eye(len(totals.design.names))
    pilots, others = units[:, totals.pilots], units[:, totals.outcomes]
    if (residual := _least_squares_residual(totals)) is not None:
        # That of a --pilot is nearly the same, and meeting their difference strains the weights.
        run_pilots = units[:, np.setdiff1d(totals.pilots, totals.given)]
        declared, slopes = np.c_[units[:, 0], residual, run_pilots, others], residual[:, None]
    else:
        slopes = _first_slopes(totals, frame, weights)
        declared = np.c_[units[:, 0], pilots, others, slopes]
    return Directions(declared, _strongest_terms(totals, slopes), _curved(totals, slopes))


def _curved(totals: KnownTotals, slopes: Floats) -> tuple[str, ...]:
    """Pick the numbers with the steepest slopes, in the table's order."""
    steepness = np.abs(slopes).sum(1)
    of_number = dict.fromkeys(totals.sums.bands, 0.0)
    for block, span in totals.design.spans():
        if block.label is None and block.number in of_number:
            of_number[block.number] += steepness[span.start]
    steepest = sorted(of_number, key=lambda name: -of_number[name])[:_MOST_CURVED]
    return tuple(name for name in of_number if name in steepest)


def _strongest_terms(totals: KnownTotals, slopes: Floats) -> Floats:
    """(p, k): the parts of one linear predictor that vary most. Leaving out a term removes one."""
    width, means = len(slopes), np.nan_to_num(totals.products.sum(0)) / totals.sums.weight.sum()
    room = min(_MOST_TERMS, _MOST_TERM_FUNCTIONS // width)
    if slopes.shape[1] != 1:
        return np.zeros((width, 0))
    linear_slopes = np.where(np.isin(np.arange(width), totals.linear), slopes[:, 0], 0)
    spans = [span for _, span in totals.design.spans()]
    variances = np.array(
        [
            linear_slopes[s] @ means[s, s] @ linear_slopes[s]
            - (linear_slopes[s] @ means[0, s]) ** 2
            for s in spans
        ]
    )
    strongest = [spans[at] for at in np.argsort(-variances)[:room] if variances[at] > 0]
    parts = np.zeros((width, len(strongest)))
    for place, span in enumerate(strongest):
        parts[span, place] = linear_slopes[span]
    return parts


def _least_squares_residual(totals: KnownTotals) -> Floats | None:
    """(p,): that of the table's own linear model, where the exact sums hold all that it needs."""
    family, at = totals.outcome.family, totals.linear
    places = [s.start for b, s in totals.design.spans() if b.number == totals.roles.response]
    if not (family and family.is_linear and places) or totals.roles.exposure:
        return None
    products = totals.products[totals.sums.is_known].sum(0)
    if np.isnan(square := products[np.ix_(at, at)]).any() or not products[0, 0] > 0:
        return None
    direction = np.eye(1, len(products), places[0])[0]
    square = square + np.eye(len(at)) * 1e-12 * products[0, 0]  # for columns that repeat others
    direction[at] -= glm.inverse(square) @ products[at, places[0]]
    return direction


def _first_slopes(totals: KnownTotals, frame: Frame, weights: Floats) -> Floats:
    """(p, k): a rough fit's coefficients, without the intercept. k is 0 if there is no model."""
    slopes = np.zeros((len(totals.design.names), 0))
    if totals.outcome.family is None:
        return slopes
    at, weights = _subsample(totals, frame, weights)
    frame = frame.take(at)
    response = responses(frame, totals.roles, totals.outcome)[0]
    x = coded_matrix(totals.design, frame).select(totals.linear)
    # The other classes join the reference.
    commonest = np.argsort(-(weights @ response.y), kind="stable")[:_MOST_SLOPES]
    response = replace(response, y=response.y.take(commonest, 1))
    beta = fit_response(x, response, weights, ridge=1e-5, tolerance=1e-4)
    slopes = np.zeros((len(slopes), beta.shape[1]))
    slopes[totals.linear[1:]] = beta[1:]
    return slopes


def _subsample(totals: KnownTotals, frame: Frame, weights: Floats) -> tuple[Ints, Floats]:
    """Some of the pool's rows and their weights. Rows with unusual numbers come more often."""
    squares = np.ones(frame.size)
    for block in totals.design.blocks:
        if block.label is None:
            squares += block.scores(frame) ** 2
    inclusion = proportional_inclusion(np.sqrt(squares), _FIRST_ROWS)
    at = systematic(inclusion, np.arange(frame.size), np.random.default_rng(0))
    return at, weights[at] / inclusion[at]


def fit_response(
    x: CodedMatrix, response: Response, weights: Floats, ridge: float, tolerance: float
) -> Floats:
    """(p, k); k is 0 where there is nothing to fit."""
    weights = weights * response.prior
    if not (response.y.shape[1] and weights.any()):
        return np.zeros((x.width, 0))
    data = x, response.y, response.offset, weights
    return glm.fit(response.family, *data, None, ridge, tolerance).beta
