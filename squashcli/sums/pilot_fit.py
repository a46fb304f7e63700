"""The pilot is fitted to the pool so far, and corrected by the exact sums of earlier pilots.

With r the residuals that were summed, the pool's error in the score is about

    d = (sum over the table of w x r) - (the pool's estimate of it),

so the table's coefficients are about the pool's plus H^-1 d. A small pool thus gives a pilot that
is nearly as good as a fit to all the rows read so far.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome, settle
from squashcli.columns.frame import Frame
from squashcli.columns.responses import responses
from squashcli.columns.roles import Roles
from squashcli.errors import DataError
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.response import Response
from squashcli.numerics.shape import shape_at
from squashcli.sums.exact import PILOT, Sums
from squashcli.sums.pilot import LinearPredictor, Pilot, PilotModel, column_keys
from squashcli.sums.pool import Pool

FIT_ROWS = 20_000  # of the pool that a pilot is fitted to
MOST_COLUMNS = 10  # of one model: the calibration has no use for those of more classes
_MOST_LEVELS = 400  # with an effect; the rarer ones have none
_PRIOR_VARIANCE = 16.0  # of a standardised coefficient: it keeps a separated level finite
_LONGEST_CORRECTION = 2.0  # in a standardised coefficient; beyond it, H no longer holds
_MARGIN = 2.0  # by which eta may leave its range in the pool


@dataclass(frozen=True)
class _Basis:
    """The columns x: 1, the standardised numbers, flags for those missing, and common levels."""

    numbers: tuple[str, ...]
    centre: Floats
    scale: Floats
    flagged: Ints  # places among `numbers`
    levels: dict[str, Names]

    @classmethod
    def of(cls, sums: Sums, roles: Roles) -> _Basis:
        ranges, sd = sums.ranges(), sums.sd()
        at = [
            place
            for place, name in enumerate(sums.numbers)
            if name in roles.predictors and sums.has_values(name)
        ]
        numbers = tuple(sums.numbers[place] for place in at)
        weights = {n: s.weight.sum(0) for n, s in sums.levels.items() if n in roles.predictors}
        ranked = -np.sort(-np.concatenate([[0.0], *weights.values()]))
        least = ranked[min(_MOST_LEVELS, len(ranked) - 1)]
        levels = {
            name: tuple(sums.levels[name].names[place] for place in np.flatnonzero(weight > least))
            for name, weight in weights.items()
        }
        varies = (sums.low < sums.high) & (sd > 0)
        flagged = np.flatnonzero([ranges[name].has_missing for name in numbers])
        return cls(numbers, sums.mean()[at], np.where(varies, sd, np.inf)[at], flagged, levels)

    @property
    def _ends(self) -> Ints:
        """Return where the intercept, the numbers, the flags and each label's columns end."""
        return np.cumsum([1, len(self.numbers), len(self.flagged), *map(len, self.levels.values())])

    def matrix(self, frame: Frame) -> CodedMatrix:
        ends = self._ends
        dense = np.ones((ends[2], frame.size))
        for place, name in enumerate(self.numbers):
            dense[1 + place] = (frame.numbers[name] - self.centre[place]) / self.scale[place]
        for row, place in enumerate(self.flagged, ends[1]):
            dense[row] = np.isnan(dense[1 + place])
            dense[1 + place, dense[row] > 0] = 0
        labels = [
            Levels(frame.labels[name].lookup(names, len(names)), np.arange(start, stop))
            for (name, names), start, stop in zip(
                self.levels.items(), ends[2:], ends[3:], strict=False
            )
            if names
        ]
        return CodedMatrix(dense.T, np.arange(len(dense)), tuple(labels))

    def exact_cross(self, sums: Sums, keys: list[str]) -> Floats:
        """(columns, keys): the table's weighted sum of x times each of these numbers."""
        q, k = len(self.numbers), len(keys)
        sums = sums.select([*self.numbers, *keys], list(self.levels))
        sums = sums.about(np.r_[self.centre, np.zeros(k)])
        products = sums.gram.sum(0)[:, 1 + q : 1 + q + k]
        rows = [products[:1], products[1 : 1 + q] / self.scale[:, None]]
        rows.append(products[1 + q + k + self.flagged])
        for name, names in self.levels.items():
            level = sums.levels[name]
            at = [level.names.index(one) for one in names]
            rows.append(level.sums.sum(0)[at, 1 + q : 1 + q + k])
        return np.concatenate(rows)

    def predictor(self, beta: Floats) -> LinearPredictor:
        intercept, slopes, flags, *by_label = np.split(beta, self._ends[:-1])
        if_missing = np.zeros(slopes.shape)
        if_missing[self.flagged] = flags
        effects = {
            name: (names, np.r_[values, 0 * intercept])
            for (name, names), values in zip(self.levels.items(), by_label, strict=True)
        }
        slopes = slopes / self.scale[:, None]
        return LinearPredictor(intercept[0], self.numbers, self.centre, slopes, if_missing, effects)

    def coefficients(self, predictor: LinearPredictor) -> Floats:
        """Take an earlier predictor's coefficients, as a start."""
        ends, k = self._ends, len(predictor.intercept)
        slopes, if_missing = np.zeros((2, len(self.numbers), k))
        intercept = predictor.intercept.copy()
        for old, name in enumerate(predictor.numbers):
            if name not in self.numbers:
                continue
            place = self.numbers.index(name)
            shift = (self.centre[place] - predictor.centre[old]) * predictor.slopes[old]
            intercept += shift
            if_missing[place] = predictor.if_missing[old] - shift
            if np.isfinite(self.scale[place]):
                slopes[place] = predictor.slopes[old] * self.scale[place]
        beta = np.zeros((ends[-1], k))
        beta[: ends[2]] = np.r_[[intercept], slopes, if_missing[self.flagged]]
        for (name, names), start in zip(self.levels.items(), ends[2:], strict=False):
            known, effects = predictor.effects.get(name, ((), np.zeros((1, k))))
            places = {level: place for place, level in enumerate(known)}
            beta[start : start + len(names)] = effects[[places.get(one, -1) for one in names]]
        return beta


def needs_pilot(roles: Roles) -> bool:
    """Least squares is exact from the sums alone."""
    is_linear = roles.family is not None and roles.family.is_linear
    return roles.response is not None and bool(roles.also or not is_linear)


def fit_pilot(sums: Sums, pool: Pool, frame: Frame, roles: Roles, before: Pilot | None) -> Pilot:
    """`frame` is of the pool's rows. A model that they cannot fit yet is left out."""
    try:
        outcome = settle(sums.classes, roles)
        found = responses(frame, roles, outcome)
    except DataError:  # such as a --positive that no row has had so far
        return Pilot(Outcome(None))
    basis, weights = _Basis.of(sums, roles), pool.design_weights(frame)
    x, earlier = basis.matrix(frame), {m.place: m for m in before.models} if before else {}
    models = []
    for place, response in enumerate(found):
        if not _is_worth_fitting(response, weights, place and roles.also[place - 1].weights):
            continue
        keys = column_keys(PILOT, place, response.y.shape[1])
        error = np.zeros((x.width, len(keys)))
        if pool.pilot.keys() >= set(keys):
            summed = np.column_stack([pool.pilot[key] for key in keys])
            error = basis.exact_cross(sums, keys) - x.cross(summed, weights)
        start = earlier.get(place)
        if start and (start.keys != keys or start.family.name != response.family.name):
            start = None
        rows = float(sums.rows.sum())
        models.append(_fit(place, basis, x, response, weights, error, start, rows))
    return Pilot(outcome, tuple(model for model in models if np.isfinite(model.bounds).all()))


def _is_worth_fitting(response: Response, weights: Floats, has_prior: object) -> bool:
    y = response.y[weights * response.prior > 0]
    if response.family.is_linear and not has_prior:
        return False
    return 0 < y.shape[1] <= MOST_COLUMNS and len(y) > 0 and bool((y != y[0]).any())


def _fit(
    place: int,
    basis: _Basis,
    x: CodedMatrix,
    response: Response,
    weights: Floats,
    error: Floats,
    start: PilotModel | None,
    rows: float,
) -> PilotModel:
    y, offset, weights = response.y, response.offset, weights * response.prior
    family = start.family if start else response.family
    beta = basis.coefficients(start.predictor) if start else None
    ridge = max(1 / (_PRIOR_VARIANCE * rows), 1e-9)
    tolerance = 0.1 / rows  # the last step is a third of one standard error
    if family.has_shape:
        beta = glm.fit(family, x, y, offset, weights, beta, ridge, 1e-4).beta
        family = shape_at(family, y, family.mean(x.times(beta) + offset[:, None]), weights)
    estimate = glm.fit(family, x, y, offset, weights, beta, ridge, tolerance)
    unit = family.loss_unit(float(np.average(y[:, 0], weights=weights)))
    step = estimate.totals.hessian.inverse(unit * ridge).solve(error.T.ravel() / weights.sum())
    step = step.reshape(error.T.shape).T
    if not family.is_linear:
        step /= max(1, np.abs(step).max() / _LONGEST_CORRECTION)
    beta = estimate.beta + step
    eta = x.times(beta)[weights > 0]
    margin = _MARGIN if not family.is_linear else np.ptp(eta)
    return PilotModel(
        place, family, basis.predictor(beta), (eta.min() - margin, eta.max() + margin)
    )
