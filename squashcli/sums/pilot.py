"""The pilot: the declared models, fitted roughly, so that the pass can sum their scores exactly.

Each row's residual under the pilot is summed as one more number, and each row of the pool keeps
its value. A pool that is calibrated to those sums errs only on the difference between the pilot's
residual and the final fit's. That holds for any function of the row, so pieces, shards and days
may use different pilots and still merge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.frame import Frame
from squashcli.columns.responses import responses
from squashcli.columns.roles import Roles
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Family
from squashcli.numerics.kernel.labels import sum_of_terms
from squashcli.numerics.kernel.products import Grouping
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

    def coefficients(self, names: Sequence[str]) -> Floats:
        """Return (k, names, 3) for `survey_with_linear`. A merge may have given up a column."""
        places = {name: place for place, name in enumerate(self.numbers)}
        terms = np.stack(np.broadcast_arrays(self.centre, self.slopes.T, self.if_missing.T), -1)
        terms = np.concatenate([terms, np.zeros((len(terms), 1, 3))], 1)
        return terms[:, [places.get(name, -1) for name in names]]

    def completed(self, linear: Floats, frame: Frame) -> Floats:
        """Return eta, (rows, k), from the numbers' part of it, (k, rows)."""
        groupings, tables = [], []
        for name, (levels, effects) in self.effects.items():
            if label := frame.labels.get(name):
                groupings.append(Grouping(label.codes, len(label.names)))
                tables.append(effects[label.places(levels)])

        def eta(place: int) -> Floats:
            numbers = self.intercept[place], [linear[place]], np.ones(1)
            return sum_of_terms(frame.size, *numbers, groupings, [t[:, place] for t in tables])

        return np.array([*map(eta, range(len(linear)))]).T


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

    def coefficients(self, names: Sequence[str]) -> Floats:
        """Return those of these numbers in all the models, one after another."""
        by_model = (model.predictor.coefficients(names) for model in self.models)
        return np.concatenate([np.zeros((0, len(names), 3)), *by_model])

    def residuals(self, frame: Frame, roles: Roles, linear: Floats) -> dict[str, Floats]:
        """`linear` is what the frame's numbers give with the `coefficients`."""
        found = responses(frame, roles, self.outcome) if self.models else []
        columns: dict[str, Floats] = {}
        for model in self.models:
            response, k = found[model.place], len(model.keys)
            if response.y.shape[1] == k:  # a piece may lack a class of --also
                eta = np.clip(model.predictor.completed(linear[:k], frame), *model.bounds)
                values = weighted_residuals(model.family, response, eta)
                columns |= zip(model.keys, np.ascontiguousarray(values.T), strict=True)
            linear = linear[k:]
        return columns


def column_keys(prefix: str, place: int, count: int) -> list[str]:
    return [f"{prefix}{place} {column}" for column in range(count)]


def weighted_residuals(family: Family, response: Response, eta: Floats) -> Floats:
    """(rows, k): what multiplies x in the row's score."""
    mu = family.mean(eta + response.offset[:, None])
    return family.residual(response.y, mu) * response.prior[:, None]
