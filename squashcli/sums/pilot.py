"""The pilot: the declared models, fitted roughly, so that the pass can sum their scores exactly.

Each row's residual under the pilot is summed as one more number, and each row of the pool keeps
its value. A pool that is calibrated to those sums errs only on the difference between the pilot's
residual and the final fit's. That holds for any function of the row, so pieces, shards and days
may use different pilots and still merge.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.frame import Frame
from squashcli.columns.responses import responses
from squashcli.columns.roles import Roles
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family
from squashcli.numerics.kernel.rows import linear
from squashcli.numerics.response import Response
from squashcli.scan.batch import Batch
from squashcli.sums.exact import PILOT

GIVEN = PILOT + "given "  # starts the keys of --pilot's columns
# The residuals of a model that the user gives, by key. For Dask it must pickle.
GivenPilot = Callable[[Batch, Frame], dict[str, Floats]]


@dataclass(frozen=True)
class LinearPredictor:
    """eta of a model of main effects, with k columns."""

    intercept: Floats  # (k,)
    numbers: tuple[str, ...]
    centre: Floats  # (q,)
    slopes: Floats  # (q, k)
    if_missing: Floats  # (q, k)
    effects: dict[str, tuple[Names, Floats]]  # (levels + 1, k); the last is for any other level

    def __call__(self, frame: Frame) -> Floats:
        """(rows, k)"""
        # A merge may have given up a column since the fit.
        at = [place for place, name in enumerate(self.numbers) if name in frame.numbers]
        numbers = [frame.numbers[self.numbers[place]] for place in at]
        labels = [name for name in self.effects if name in frame.labels]
        codes = [frame.labels[name].codes for name in labels]
        effects = [
            self.effects[name][1][frame.labels[name].places(self.effects[name][0])]
            for name in labels
        ]
        columns = []
        for k, intercept in enumerate(self.intercept):
            terms = np.c_[self.centre, self.slopes[:, k], self.if_missing[:, k]][at]
            by_level = [own[:, k] for own in effects]
            columns.append(linear(frame.size, intercept, numbers, terms, codes, by_level))
        return np.stack(columns, 1)


@dataclass(frozen=True)
class PilotModel:
    place: int  # among the declared models: that of --response, then those of --also
    family: Family
    predictor: LinearPredictor
    bounds: tuple[float, float]  # on eta, so that no wild row swamps the sums

    @property
    def keys(self) -> list[str]:
        return column_keys(PILOT, self.place, len(self.predictor.intercept))


@dataclass(frozen=True)
class Pilot:
    outcome: Outcome  # as far as the rows so far tell
    models: tuple[PilotModel, ...] = ()

    def residuals(self, frame: Frame, roles: Roles) -> dict[str, Floats]:
        found = responses(frame, roles, self.outcome) if self.models else []
        columns: dict[str, Floats] = {}
        for model in self.models:
            response = found[model.place]
            if response.y.shape[1] == len(model.keys):  # a piece may lack a class of --also
                eta = np.clip(model.predictor(frame), *model.bounds)
                values = weighted_residuals(model.family, response, eta)
                columns |= zip(model.keys, values.T, strict=True)
        return columns


def column_keys(prefix: str, place: int, count: int) -> list[str]:
    return [f"{prefix}{place} {column}" for column in range(count)]


def weighted_residuals(family: Family, response: Response, eta: Floats) -> Floats:
    """(rows, k): what multiplies x in the row's score."""
    mu = family.mean(eta + response.offset[:, None])
    return family.residual(response.y, mu) * response.prior[:, None]
