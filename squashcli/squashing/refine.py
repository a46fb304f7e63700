"""--refine: a second read of the table, which sums the pilot model's score exactly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.roles import Roles
from squashcli.design.matrix import Design
from squashcli.numerics.arrays import Floats
from squashcli.numerics.parallel import blocks
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan
from squashcli.squashing.engine.population import Population, class_codes


@dataclass(frozen=True)
class _ScoreSums:
    roles: Roles
    outcome: Outcome
    classes: Names
    design: Design
    beta: Floats
    y_scale: tuple[float, float]

    def __call__(self, batch: Batch) -> tuple[Floats, float]:
        whole, family = batch.frame(self.roles).take(batch.training), self.outcome.family
        assert family
        sums = np.zeros((len(self.classes), len(self.design.names), self.beta.shape[1]))
        for part in blocks(whole.size):
            frame = whole.take(part)
            v, y = self.design.matrix(frame), self.outcome.targets(frame, self.roles)
            eta = v[:, : len(self.beta)] @ self.beta
            offset = frame.offset(self.roles)[:, None]
            if family.is_linear:
                y, offset = (y - offset - self.y_scale[0]) / self.y_scale[1], 0 * offset
            residual = np.nan_to_num(family.residual(y, family.mean(eta + offset)))
            if frame.weights is not None:
                residual *= frame.weights[:, None]
            codes = class_codes(frame, self.roles, self.outcome, self.classes)
            for place in np.unique(codes):
                sums[place] += v.T @ (residual * (codes == place)[:, None])
        return sums, whole.size if whole.weights is None else float(whole.weights.sum())


def exact_score(
    over: Scan,
    population: Population,
    beta: Floats,
) -> Floats:
    """(classes, columns, k): each class's share of the table's mean of v times the residual."""
    p = population
    work = _ScoreSums(p.roles, p.outcome, p.classes, p.design, beta, p.y_scale)
    total, weight = np.zeros(()), 0.0
    for sums, own_weight in over.map(work):
        total, weight = total + sums, weight + own_weight
    return total / weight
