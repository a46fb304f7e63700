"""A GLM's sums over the rows of a fit, wherever those are held."""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from squashcli.models.rows import Arrays, FitRows
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.families import Family
from squashcli.numerics.glm import Estimate, Totals, derivatives, minimise
from squashcli.numerics.parallel import gram
from squashcli.numerics.separation import remaining_information
from squashcli.numerics.shape import MOST_ROUNDS, next_shape, shape_derivatives

_MOST_READS = 80  # of a table that is not in memory


@dataclass(frozen=True)
class Derivatives:
    """The work on some rows: Newton's sums at `beta`, and those that the errors call for."""

    family: Family
    columns: Ints
    meats: tuple[int, ...] = ()  # for each power, the sum of w^power s s', with s a row's score
    replicates: Floats | None = None

    def at(self, beta: Floats, arrays: Arrays) -> Totals:
        x, y, weights, family = arrays.x[:, self.columns], arrays.y, arrays.weights, self.family
        eta = x @ beta.reshape(y.shape[1], -1).T + arrays.offset[:, None]
        mu = family.mean(eta)
        residual, totals = family.residual(y, mu), derivatives(family, x, y, eta, weights)
        totals["pearson"] = weights @ family.pearson(y, mu)[:, 0]
        row_weights = weights / arrays.trials
        totals["rows"] = row_weights.sum()
        if family.has_shape:
            totals |= shape_derivatives(family, y, mu, weights)
        if not family.is_canonical:
            totals["information"] = gram(x, weights * family.information(mu)[:, 0])
        if self.meats or self.replicates is not None:
            residual = residual * arrays.trials[:, None]
            scores = (residual[:, :, None] * x[:, None, :]).reshape(len(x), len(beta))
            totals |= {f"meat{power}": gram(scores, row_weights**power) for power in self.meats}
            if self.replicates is not None:
                totals["replicates"] = scores.T @ self.replicates[arrays.at]
        return totals

    def remaining(self, found: Estimate, arrays: Arrays) -> Totals:
        """The information in the outcomes that the estimate has not ruled out."""
        x, k = arrays.x[:, self.columns], arrays.y.shape[1]
        eta = x @ found.beta.reshape(k, -1).T + arrays.offset[:, None]
        move = x @ found.step.reshape(k, -1).T
        level = float(np.log(found.totals["response"] / found.totals["weight"] + 1e-300))
        own = remaining_information(self.family, x, arrays.y, eta, move, arrays.weights, level)
        return {"information": own}

    def minimise(self, rows: FitRows, start: Floats, l1: Floats, l2: Floats) -> Estimate:
        def totals_at(beta: Floats) -> Totals:
            return rows.total(functools.partial(self.at, beta))

        most_passes = _MOST_READS if rows.stream else None
        return minimise(self.family, totals_at, start, l1, l2, most_passes=most_passes)

    def minimise_with_shape(
        self, rows: FitRows, start: Floats, l1: Floats, l2: Floats
    ) -> tuple[Family, Estimate]:
        """Also the family, with its shape estimated if it has one."""
        work, passes = self, 0
        for _ in range(MOST_ROUNDS):
            found = work.minimise(rows, start, l1, l2)
            family, start, passes = work.family, found.beta, passes + found.passes
            found = dataclasses.replace(found, passes=passes)
            if not (family.has_shape and found.converged):
                return family, found
            work = dataclasses.replace(work, family=next_shape(family, found.totals))
            if work.family == family:
                return family, found
        return family, dataclasses.replace(found, converged=False)
