"""What a fit loses on the whole table, and how many randomly sampled rows would lose as much.

A GLM fitted to m random rows is expected to have a mean loss that exceeds the table's own fit's by
tr(H^-1 J) / 2m, with H the mean Hessian and J the covariance of a row's score. The m that matches a
squash's excess is what the squash is worth; its gain is that m over its own rows.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import Frame, read_frame
from squashcli.errors import DataError, QualityError
from squashcli.evaluation.curves import roc_curve
from squashcli.evaluation.ranking import Ranked, Ranking
from squashcli.models.model import Encoding
from squashcli.models.rows import CountedRows, FitRows
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats
from squashcli.numerics.gram import Gram
from squashcli.numerics.newton import Estimate, Penalty, Totals, minimise
from squashcli.numerics.parallel import blocks
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan
from squashcli.squashing.squash import Squash

# The same for every fit. It keeps an estimate finite where a sample lacks or separates a level.
_RIDGE = 1e-6
_BLOCK_ROWS = 16_384
_DECIMALS = 3  # of the log-odds: bounds each fit's memory, and moves an AUC by about 1e-7


@dataclass(frozen=True)
class Reference:
    """The fit to the whole table."""

    encoding: Encoding
    beta: Floats  # of the standardised columns, class by class
    ridge: Floats
    weight: float  # of the rows that count: N
    one_row: float  # tr(H^-1 J) / 2

    def fit(self, squash: Squash) -> Floats:
        roles = dataclasses.replace(self.encoding.roles, weights=None)
        frame = dataclasses.replace(read_frame(squash.rows, roles), weights=squash.weights)
        rows = FitRows(self.encoding, frame)
        if not len(rows.counted.y):
            raise QualityError("no row of the squash has a response.")
        return _minimise(rows, self.beta, self.ridge).beta


def _totals(encoding: Encoding, beta: Floats, rows: CountedRows) -> Totals:
    return glm.totals(encoding.family, rows.observations(encoding.design), beta)


def _meat(encoding: Encoding, beta: Floats, counted: CountedRows) -> Gram:
    rows, family = counted.observations(encoding.design), encoding.family
    residual = family.residual(rows.y, family.mean(rows.eta(beta)))
    return rows.outer(residual, rows.weights**2 / counted.frame.row_weights)


def _minimise(rows: FitRows, start: Floats, ridge: Floats) -> Estimate:
    """To the last digit, as the fits to squashes are measured against it."""

    def totals_at(beta: Floats) -> Totals:
        return rows.total(functools.partial(_totals, rows.encoding, beta))

    solution = minimise(rows.encoding.family, totals_at, start, Penalty(ridge))
    if not solution.converged:
        raise QualityError(f"the fit did not converge in {solution.passes} steps.")
    return solution


def fit_reference(rows: FitRows) -> Reference:
    sample = rows.counted.observations(rows.encoding.design)
    data = sample.x, sample.y, sample.offset, sample.weights
    # One shape for all fits, so that their losses compare.
    encoding = rows.encoding.with_family(glm.fit_shape(rows.encoding.family, *data))
    rows = dataclasses.replace(rows, encoding=encoding)
    start = glm.fit(encoding.family, *data).beta
    unit = encoding.family.loss_unit(np.average(sample.y[:, 0], weights=sample.weights))
    ridge = np.tile(np.r_[0, np.full(len(start) - 1, _RIDGE * unit)], encoding.responses)
    solution = _minimise(rows, start.T.ravel(), ridge)
    meat = rows.total(functools.partial(_meat, encoding, solution.beta))
    one_row = float(np.trace(Penalty(ridge).bread(solution.totals).solve(meat.dense)) / 2)
    return Reference(encoding, solution.beta, ridge, float(solution.totals.weight), one_row)


@dataclass(frozen=True)
class Score:
    distance: float  # Euclidean, between the coefficients of the standardised columns
    worth: float  # in randomly sampled rows
    excess_loss: float  # in mean deviance, on the rows that the table's fit saw
    loss: float  # mean deviance; this and the AUC are on the holdout, if there is one
    auc: float | None


@dataclass(frozen=True)
class _Part:
    is_held: bool
    weight: float
    deviances: Floats  # one for each fit
    ranked: dict[tuple[int, int], Ranked]  # by fit and class


@dataclass(frozen=True)
class _Scorer:
    """The work on one piece: every fit at once."""

    encoding: Encoding
    betas: Sequence[Floats]

    def __call__(self, batch: Batch) -> list[_Part]:
        frame = batch.frame(self.encoding.roles)
        held = np.zeros(frame.size, bool) if batch.is_held is None else batch.is_held
        sides = {side: np.flatnonzero(held == side) for side in (False, True)}
        return [
            self._score(frame.take(at[rows]), side)
            for side, at in sides.items()
            for rows in blocks(len(at), _BLOCK_ROWS)
            if len(at)
        ]

    def _score(self, frame: Frame, is_held: bool) -> _Part:
        encoding = self.encoding
        rows = CountedRows.of(encoding, frame)
        x, y, weights, offset = encoding.matrix(rows.frame), rows.y, rows.weights, rows.offset
        is_ranked = encoding.family.is_binary and is_held == encoding.roles.has_holdout
        deviances, ranked = [], {}
        for place, beta in enumerate(self.betas):
            eta = x @ beta.reshape(encoding.responses, -1).T + offset[:, None]
            deviances.append(weights @ encoding.family.deviance(y, eta))
            for side in (0, 1) if is_ranked else ():
                is_side = y[:, 0] == side
                ranked[place, side] = Ranked.of(
                    eta[is_side, 0].round(_DECIMALS), weights[is_side, None]
                )
        return _Part(is_held, weights.sum(), np.array(deviances), ranked)


def score_fits(reference: Reference, betas: Sequence[Floats], stream: Scan) -> list[Score]:
    """Score the fits in one read of the table. The first score is of the table's own fit."""
    encoding, betas = reference.encoding, [reference.beta, *betas]
    scorer = _Scorer(encoding, betas)
    weight, deviances = np.zeros(2), np.zeros((2, len(betas)))
    rankings: dict[tuple[int, int], Ranking] = collections.defaultdict(Ranking)
    for parts in stream.map(scorer):
        for part in parts:
            weight[int(part.is_held)] += part.weight
            deviances[int(part.is_held)] += part.deviances
            for key, ranked in part.ranked.items():
                rankings[key].add(ranked)
    tested = int(encoding.roles.has_holdout)
    if not weight[tested]:
        raise DataError(f"{stream.table.name}: the holdout has no row with a response.")
    objective = deviances[0] / weight[0] + np.square(betas) @ reference.ridge
    scores = []
    for place, beta in enumerate(betas):
        excess = max(float(objective[place] - objective[0]), 0)
        sides = [rankings[place, side].total() for side in (0, 1) if rankings]
        has_curve = sides and all(len(side.scores) for side in sides)
        scores.append(
            Score(
                distance=float(np.linalg.norm(beta - reference.beta)),
                worth=2 * reference.one_row / excess if excess else np.inf,
                excess_loss=excess,
                loss=float(deviances[tested, place] / weight[tested]),
                auc=roc_curve(*sides).auc if has_curve else None,
            )
        )
    return scores
