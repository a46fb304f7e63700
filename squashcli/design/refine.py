"""--refine: a second read of the table, which sums the declared model's score exactly.

The residuals of the pool's fit become further numbers, whose products with the design are known.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.frame import Frame
from squashcli.columns.responses import responses
from squashcli.columns.roles import Roles
from squashcli.design.coded import coded_matrix
from squashcli.design.declared import fit_response
from squashcli.design.known_totals import KnownTotals, class_codes, with_numbers
from squashcli.design.matrix import Block, Design
from squashcli.numerics.arrays import Floats
from squashcli.numerics.coded import CodedMatrix
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan


@dataclass(frozen=True)
class _ScoreSums:
    roles: Roles
    outcome: Outcome
    classes: Names
    design: Design
    beta: Floats  # (p, k), with zeros for the columns that are not the model's

    def residuals(self, frame: Frame, x: CodedMatrix) -> Floats:
        response = responses(frame, self.roles, self.outcome)[0]
        mu = response.family.mean(x.times(self.beta) + response.offset[:, None])
        return response.prior[:, None] * response.family.residual(response.y, mu)

    def __call__(self, batch: Batch) -> Floats:
        """(classes, p, k): each class's sum of x times the residuals."""
        frame = batch.frame(self.roles).take(batch.training)
        x = coded_matrix(self.design, frame)
        residuals = self.residuals(frame, x)
        codes = class_codes(frame, self.roles, self.outcome, self.classes)
        sums = np.zeros((len(self.classes), *self.beta.shape))
        for place in np.unique(codes):
            at = np.flatnonzero(codes == place)
            sums[place] = x.take(at).cross(residuals[at], frame.row_weights[at])
        return sums


def with_exact_score(
    totals: KnownTotals, frame: Frame, weights: Floats, scan: Scan
) -> tuple[KnownTotals, Frame]:
    """The totals and the pool's frame, with the residuals as the foremost pilot."""
    # The table's rows lack the columns of the pass's pilot, which come last.
    design = Design(tuple(b for b in totals.design.blocks if b.number not in totals.sums.pilots))
    x, response = coded_matrix(design, frame), responses(frame, totals.roles, totals.outcome)[0]
    fitted = fit_response(x.select(totals.declared), response, weights, 1e-9, 1e-10)
    if not (count := fitted.shape[1]):
        return totals, frame
    beta = np.zeros((x.width, count))
    beta[totals.declared] = fitted
    work = _ScoreSums(totals.roles, totals.outcome, totals.sums.classes, design, beta)
    scores, width = sum(scan.map(work), np.zeros(())), len(totals.design.names)
    products = np.pad(totals.products, [(0, 0), (0, count), (0, count)], constant_values=np.nan)
    products[:, : x.width, width:], products[:, width:, : x.width] = scores, scores.swapaxes(1, 2)
    numbers = {f"=residual {j}": values for j, values in enumerate(work.residuals(frame, x).T)}
    totals = dataclasses.replace(
        totals,
        design=Design((*totals.design.blocks, *(Block(name, name) for name in numbers))),
        products=products,
        pilots=np.r_[width + np.arange(count), totals.pilots],
    )
    return totals, with_numbers(frame, numbers)
