"""A table's loss from one read: a quadratic for all its rows, corrected on a sample of them.

Each row's loss is expanded to second order about the eta that it had when it was read, and the
quadratics add up (Luo and Song 2020). What that leaves out, the remainder, is of third order in the
coefficients' later moves. The check rows estimate it, as a control variate:

    loss(b) = sum_all quadratic_i(b) + sum_checks (loss_i(b) - quadratic_i(b)) / chance_i.

So the only error is the sampling error of a small term, and the check rows measure that too.
"""

from __future__ import annotations

import dataclasses
import functools
from dataclasses import dataclass

import numpy as np

from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.families import Family
from squashcli.numerics.gram import Inverse
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.newton import Totals
from squashcli.numerics.row_terms import expanded

_DEVIATIONS = 3  # of the check rows' sampling error, that a bound allows for


def check_emphasis(y: Floats, weights: Floats) -> Floats:
    """What a row's chance owes to its response: the curvature is greatest where the events are."""
    return weights * (y[:, 0] + mean) if (mean := y[:, 0].mean()) > 0 else weights


def draw_checks(
    rows: glm.Observations,
    emphasis: Floats,
    squares: Floats,
    count: float,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Draw about so many rows, and give their chances. `squares` is the diagonal of X'WX.

    Each column gets an equal share, so a rare level or a far value keeps all its rows. The others
    lie end to end, and are hit by a Poisson process, which takes no random number for each row.
    """
    if count >= len(rows):
        return np.arange(len(rows)), np.ones(len(rows))
    shares = np.divide(1, squares, out=np.zeros(len(squares)), where=squares > 0)
    parts = [*rows.each(lambda _, x: x.x.linear(shares, is_squared=True))]
    sizes = parts[0] if len(parts) == 1 else np.concatenate(parts)
    total, at = float(sizes.dot(emphasis)), np.empty(len(rows), np.int64)
    points = np.append(np.sort(rng.random(rng.poisson(count))) * total, np.inf)
    lengths = len(rows), sizes, np.ascontiguousarray(emphasis), total / count
    at = at[: call("glm_loops.hit_rows", *lengths, len(points) - 1, points, at)].copy()
    hits = sizes[at] * emphasis[at] / (total / count)
    return at, np.where(hits >= 1, 1, -np.expm1(-hits))


def calibrated(
    family: Family, checks: glm.Observations, chances: Floats, about: Floats, quadratic: Totals
) -> glm.Observations:
    """Scale the weights so that each level of the longest label has its exact curvature.

    A thin level has few check rows. With too much weight, they would outweigh its quadratic, and
    leave its loss without a minimum. The unlikeliest rows change most, as the error is theirs: the
    first pieces are well sampled, and have most of the remainder.
    """
    labels = [label for label in checks.x.labels if label.factor is None]
    if not labels or checks.y.shape[1] > 1:
        return checks
    label, odds = max(labels, key=lambda label: len(label.columns)), 1 / chances - 1
    curvature = checks.weights * family.curvature(checks.y, family.mean(about))[:, 0]
    drawn, room = (
        np.bincount(label.codes, values, len(label.columns) + 1)[:-1]
        for values in (curvature, curvature * odds)
    )
    gaps = quadratic.hessian.diagonal()[label.columns] - drawn
    slopes = np.r_[np.divide(gaps, room, out=np.zeros(len(gaps)), where=room > 0), 0]
    weights = checks.weights * np.maximum(1 + slopes[label.codes] * odds, 0)
    return dataclasses.replace(checks, weights=weights)


@dataclass(frozen=True)
class ErrorBounds:
    """Bounds on how far a surrogate's fit is from the table's."""

    distance: float = 0.0  # of the worst coefficient, in its standard errors
    deviance: float = 0.0  # in units of the dispersion
    variance: float = 0.0  # of the worst coefficient, as a share


@dataclass(frozen=True, kw_only=True)
class Surrogate:
    family: Family
    quadratic: Totals  # of all rows, at the anchor
    anchor: Floats
    checks: glm.Observations  # with their weights divided by their chances
    chances: Floats
    about: Floats  # the eta at which each was read
    # These coefficients are far off, where no quadratic holds, and their rows add next to nothing.
    is_pinned: Mask

    @functools.cached_property
    def _unchecked(self) -> Totals:
        return self.quadratic + glm.totals(self.family, self.checks, self.anchor, self.about) * -1

    def _step(self, beta: Floats) -> Floats:
        return np.where(self.is_pinned, 0, beta - self.anchor)

    def totals(self, beta: Floats) -> Totals:
        return self._unchecked.moved(self._step(beta)) + glm.totals(self.family, self.checks, beta)

    def bounds(
        self, beta: Floats, bread: Inverse, dispersion: float, is_judged: Mask
    ) -> ErrorBounds:
        """`bread` is the inverse Hessian at `beta`."""
        at = np.flatnonzero(self.chances < 1)
        rows, about, family = self.checks.take(at), self.about[at], self.family
        rows = dataclasses.replace(rows, weights=rows.weights * np.sqrt(1 - self.chances[at]))
        y, weights, eta = rows.y, rows.weights, rows.eta(beta)
        mu, variances = family.mean(eta), bread.covariance().variances[is_judged]
        if not (variances > 0).all():
            return ErrorBounds(np.inf)
        loss, residual = expanded(family, y, about, rows.eta(self.anchor + self._step(beta)))
        moves = bread.sandwich(rows.outer(family.residual(y, mu) - residual, weights**2))
        # One draw of the Hessian's error will do, as the worst of many coefficients is taken.
        bends = np.abs(family.curvature(y, mu) - family.curvature(y, family.mean(about))).max(1)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(rows))
        bent = bread.sandwich(rows.by_class(rows.gram(signs * weights * bends)))
        squared = (moves.variances[is_judged] / variances).max(initial=0) / dispersion
        loss_error = float(np.linalg.norm(weights * (family.loss(y, eta) - loss)))
        return ErrorBounds(
            distance=_DEVIATIONS * float(np.sqrt(squared)),
            deviance=_DEVIATIONS * 2 * loss_error / dispersion,
            variance=float(np.abs(bent.variances[is_judged] / variances).max(initial=0)),
        )
