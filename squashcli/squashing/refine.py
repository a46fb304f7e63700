"""--refine: a second read of the table, which sums the pilot model's score exactly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.design.matrix import Design
from squashcli.numerics.arrays import Floats
from squashcli.numerics.parallel import blocks
from squashcli.reporting import Reporter
from squashcli.scan.identity import held_out
from squashcli.scan.pieces import Batch, scan
from squashcli.scan.workers import Workers
from squashcli.squashing.engine.population import Population, class_codes
from squashcli.tables.dialect import Dialect
from squashcli.tables.table import Table


@dataclass(frozen=True)
class _ScoreSums:
    roles: Roles
    outcome: Outcome
    classes: Names
    design: Design
    beta: Floats
    y_scale: tuple[float, float]
    seed: int
    dialect: Dialect | None

    def __call__(self, batch: Batch) -> tuple[Floats, float]:
        held = held_out(batch, self.roles, self.seed, self.dialect)
        rows = batch.rows if held is None else batch.rows.filter(~held)
        whole, family = read_frame(rows, self.roles, self.dialect), self.outcome.family
        assert family
        sums = np.zeros((len(self.classes), len(self.design.names), self.beta.shape[1]))
        for part in blocks(whole.size):
            frame = whole.take(part)
            v, y = self.design.matrix(frame), self.outcome.targets(frame, self.roles)
            eta = v[:, : len(self.beta)] @ self.beta
            offset = (
                np.log(frame.numbers[self.roles.exposure])[:, None] if self.roles.exposure else 0
            )
            if family.is_linear:
                y, offset = (y - offset - self.y_scale[0]) / self.y_scale[1], 0
            residual = np.nan_to_num(family.residual(y, family.mean(eta + offset)))
            if frame.weights is not None:
                residual *= frame.weights[:, None]
            codes = class_codes(frame, self.roles, self.outcome, self.classes)
            for place in np.unique(codes):
                sums[place] += v.T @ (residual * (codes == place)[:, None])
        return sums, whole.size if whole.weights is None else float(whole.weights.sum())


def exact_score(
    table: Table,
    seed: int,
    workers: Workers,
    reporter: Reporter,
    population: Population,
    beta: Floats,
) -> Floats:
    """(classes, columns, k): each class's share of the table's mean of v times the residual."""
    p = population
    work = _ScoreSums(p.roles, p.outcome, p.classes, p.design, beta, p.y_scale, seed, table.dialect)
    total, weight = np.zeros(()), 0.0
    for done in scan(table, lambda: work, workers, reporter):
        total, weight = total + done.value[0], weight + done.value[1]
    return total / weight
