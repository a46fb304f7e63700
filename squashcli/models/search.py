"""The rounds of a GLM's fit, from its first reading to its optimum.

After each read, Newton's method minimises its surrogate (numerics/surrogate.py), which also bounds
its own error. The table is read again, at that minimum, only while a bound is too wide.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from squashcli.errors import QualityError, listing
from squashcli.models.aliasing import TOLERANCE, Columns
from squashcli.models.layout import Layout
from squashcli.models.optimum import Estimand, Optimum, stated_penalty
from squashcli.models.reading import Reading, next_reading
from squashcli.models.rows import CountedRows, FitRows, Fitting
from squashcli.models.tally import Responses, pins
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import Family
from squashcli.numerics.gram import Gram, Inverse
from squashcli.numerics.newton import Estimate, Penalty, Totals, direction, minimise
from squashcli.numerics.separation import remaining_information, undetermined
from squashcli.numerics.shape import MOST_ROUNDS, next_shape
from squashcli.numerics.shrinkage import best_loading, freedom
from squashcli.numerics.surrogate import ErrorBounds

ENOUGH = ErrorBounds(distance=0.05, deviance=1.0, variance=0.02)
_MOST_READS = 40
_SURROGATE_PASSES = 16  # one that needs more is too far from its table to be worth them
_FAR = 2.0  # a move in a level's effect, beyond which no quadratic holds
_FLAT = 1e-4  # a coefficient's curvature, beside its first, below which it may be separated


class Search:
    """The state of a fit between reads."""

    def __init__(
        self, rows: FitRows, estimand: Estimand, reading: Reading, gram: Gram, columns: Columns
    ) -> None:
        self.rows, self.estimand, self.gram, self.columns = rows, estimand, gram, columns
        layout = reading.layout
        self.observed = None if rows.stream else layout.observe(rows.counted)
        self.is_kept = layout.for_classes(columns.is_kept)
        self.sizes = reading.totals.hessian.diagonal()
        self.first_hessian = reading.totals.hessian
        # A penalty keeps every estimate finite.
        self.pins = pins(layout, reading.tally) * (not estimand.is_penalised)
        self.is_pinned = self.pins != 0
        self.reading = dataclasses.replace(reading, anchor=self._folded(reading.anchor))
        self.beta = np.where(self.is_pinned, self.pins, self.reading.anchor)
        self.stated = stated_penalty(layout, reading.tally, estimand)
        self.groups = layout.shrunk()
        self.shrinking = np.zeros(len(self.beta))  # its part of the loading
        for at in self.groups.values():
            self.shrinking[at] = self.sizes[at].mean()
        self.dispersions = np.ones(len(self.groups))
        self.is_flat = np.zeros(len(self.beta), bool)
        self.bounds, self.reads = ErrorBounds(), int(bool(rows.stream))
        self.found: Estimate

    @property
    def family(self) -> Family:
        return self.reading.layout.encoding.family

    @property
    def is_free(self) -> Mask:
        return self.is_kept & ~self.is_pinned & ~self.is_flat

    @property
    def penalty(self) -> Penalty:
        l2 = self.stated.l2 + self.shrinking / self.reading.tally.weight
        return Penalty(l2, self.stated.l1, self.is_free)

    def _folded(self, beta: Floats) -> Floats:
        """Express the same linear predictor in the kept columns alone."""
        if not (dropped := beta * ~self.is_kept).any():
            return beta
        sums = np.array([self.gram @ part for part in dropped.reshape(-1, self.gram.width)])
        return beta - dropped + self._basis_inverse.solve(sums.T).T.ravel()

    @functools.cached_property
    def _basis_inverse(self) -> Inverse:
        return self.gram.inverse(0.0, self.columns.is_basis)

    def run(self) -> Fitting[None]:
        best: Reading | None = None
        for _ in range(_MOST_READS):
            is_near = self._held_round(self.observed) if self.observed else self._streamed_round()
            family = self._next_family()
            if is_near and family == self.family:
                return
            layout = self.reading.layout
            if family != self.family:
                layout = dataclasses.replace(layout, encoding=layout.encoding.with_family(family))
                best = None
            if self.observed:
                responses = Responses(layout.encoding, self.rows.counted)
                self.reading = Reading.of(layout, responses, self.observed, self.beta)
                continue
            yield from self._read(layout)
            while (
                best and self._value(self.reading) > self._value(best) and self.reads < _MOST_READS
            ):
                self.beta = best.anchor + (self.beta - best.anchor) / 4
                yield from self._read(layout)
            best = self.reading
        raise self._no_convergence(
            f"{self.reads or _MOST_READS} {'reads' if self.reads else 'rounds'}"
        )

    def _read(self, layout: Layout) -> Fitting[None]:
        moves, rows = self.beta - self.reading.anchor, self.reading.counts.rows
        self.reading = yield from next_reading(layout, self.beta, rows, moves, self.is_pinned)
        self.reads += 1

    def _value(self, reading: Reading) -> float:
        """The penalised loss at its anchor, to a hundredth of a unit."""
        totals = reading.totals
        value = totals.loss + totals.weight * self.penalty.value(reading.anchor)
        return round(value / self._dispersion(self.found.totals), 2)

    def _held_round(self, rows: glm.Observations) -> bool:
        self._minimise(functools.partial(glm.totals, self.family, rows), 1e-12, None)
        self._check_classes_overlap()
        if not self.found.converged:
            raise self._no_convergence(f"{self.found.passes} steps")
        return True

    def _streamed_round(self) -> bool:
        """Minimise the reading's surrogate, and tell whether that is near enough."""
        reading = self.reading
        tolerance = 1e-5 / max(reading.counts.rows, 1)
        if self.family.is_linear:
            self._minimise(
                lambda beta: reading.totals.moved(beta - reading.anchor), tolerance, None
            )
            return True
        surrogate = reading.surrogate(self.is_pinned)
        self._minimise(surrogate.totals, tolerance, _SURROGATE_PASSES)
        totals, penalty = self.found.totals, self.penalty
        if self.reads > 1:
            self._check_classes_overlap()
        if not self.found.converged:
            self.beta = self._cautious_step()
            return False
        # Noise in the first surrogate can make a column look flat.
        if self.reads == 1 and self.is_flat.any():
            return False
        bread = penalty.bread(totals)
        is_judged = self.is_free & ~self._suspects(bread)
        self.bounds = bounds = surrogate.bounds(
            self.beta, bread, self._dispersion(totals), is_judged
        )
        return all(value <= vars(ENOUGH)[name] for name, value in vars(bounds).items())

    def _cautious_step(self) -> Floats:
        """Trust the quadratic alone, as too few check rows can send a thin level far off.

        Only levels are held back: numbers that nearly repeat each other need long steps.
        """
        reading, layout = self.reading, self.reading.layout
        start = np.where(self.is_pinned, self.beta, reading.anchor)
        step = direction(reading.totals, start, self.penalty)[0]
        return start + np.where(layout.for_classes(layout.is_level), step.clip(-_FAR, _FAR), step)

    def _minimise(
        self, totals_at: Callable[[Floats], Totals], tolerance: float, most_passes: int | None
    ) -> None:
        """Newton's method, in turns with the spread of any shrunk labels."""
        totals_at = _remembering(totals_at)
        if self.is_pinned.any():
            candidates = self.is_kept & ~self.is_pinned
            hessian = totals_at(self.beta).hessian.plus_diagonal(self.shrinking)
            self.is_flat = candidates & ~self._independent(hessian, candidates)
        for _ in range(MOST_ROUNDS):
            found = minimise(
                self.family, totals_at, self.beta, self.penalty, tolerance, most_passes
            )
            self.found, self.beta = found, found.beta
            if not (self.groups and found.converged):
                return
            before = self.shrinking
            weight, totals = found.totals.weight, found.totals.moved(found.step)
            self.dispersions = self._shrunk_dispersions(totals)
            stated = self.stated.l2 * weight
            groups = [*self.groups.values()]
            loading = best_loading(
                totals, self.beta, stated + before, self.is_free, groups, self.dispersions
            )
            if np.allclose(loading, stated + before, 1e-4, 0):
                return
            self.shrinking = loading - stated

    def _independent(self, hessian: Gram, candidates: Mask) -> Mask:
        width = self.gram.width
        order = np.r_[
            self.columns.order, np.flatnonzero(self.columns.is_kept & ~self.columns.is_basis)
        ]
        order = (np.arange(0, len(candidates), width)[:, None] + order).ravel()
        return hessian.independent(order[candidates[order]], TOLERANCE * self.sizes)

    def _dispersion(self, totals: Totals) -> float:
        """The variance of a coefficient over its entry in the inverse Hessian, or nearly."""
        tally, family = self.reading.tally, self.family
        if family.has_dispersion:
            pearson = 2 * totals.loss if family.is_linear else totals.pearson
            return max(pearson / tally.observations, 1e-300)
        if self.reading.layout.encoding.roles.weight_kind == "survey":
            counts = tally.precisions
            return float(np.average(np.exp(counts.points), weights=counts.sums[:, 0]))
        return 1.0

    def _shrunk_dispersions(self, totals: Totals) -> Floats:
        """A squash's error in a level's score adds to its noise, or it would pass for signal."""
        sampling, tally = self.estimand.sampling, self.reading.tally
        noise = self._dispersion(totals) / sampling.scale
        if self.family.has_dispersion:
            variances = self.penalty.bread(totals).covariance().variances
            used = freedom(variances, self.shrinking)[self.is_kept].sum()
            count = tally.observations * sampling.scale
            noise *= count / max(count - used, 1)
        squashed = np.zeros(len(self.beta))
        if self.observed and sampling.kind != "none":
            squashed = sampling.score_variances(
                self.family, self.rows.counted, self.observed, self.beta
            )
        curvature = totals.hessian.diagonal()
        return noise + np.array(
            [squashed[at].sum() / curvature[at].sum() for at in self.groups.values()]
        )

    def _next_family(self) -> Family:
        """Step to the next shape, unless that is no better than this one."""
        family, shape = self.family, self.found.totals.shape
        if shape is None:
            return family
        moved = next_shape(family, shape)
        is_near = self.reads and shape[1] > 0 and abs(shape[0]) < ENOUGH.distance * shape[1] ** 0.5
        return family if is_near else moved

    def _suspects(self, bread: Inverse) -> Mask:
        """The coefficients that have lost nearly all their curvature."""
        if self.family.is_continuous or self.estimand.is_penalised:
            return np.zeros(len(self.beta), bool)
        first = self.first_hessian.inverse(self.shrinking, self.penalty.is_free)
        return first.covariance().variances < _FLAT * bread.covariance().variances

    def _leading(self, values: Floats) -> str:
        layout = self.reading.layout
        sd = layout.for_classes(self.reading.tally.sd())
        sizes = np.nan_to_num(np.abs(values), nan=1e100) * sd
        is_leading = (sizes >= sizes.max() / 4).reshape(-1, self.gram.width).any(0)
        return listing(np.array(layout.columns.names, object)[is_leading].tolist())

    def _check_classes_overlap(self) -> None:
        totals = self.found.totals
        if self.family.has_classes and abs(totals.loss) < 1e-9 * totals.weight:
            raise QualityError(
                f"complete separation: {self._leading(self.beta)} can tell the classes apart"
                " without an error, so no finite estimates exist. Leave out what gives the response"
                " away, or pass --l2 0.001."
            )

    def _no_convergence(self, effort: str) -> QualityError:
        return QualityError(
            f"the fit did not converge in {effort}: {self._leading(self.found.step)} kept moving."
            " Leave out or transform those terms, or pass --l2 0.001."
        )

    def optimum(self) -> Fitting[Optimum]:
        found, penalty, layout = self.found, self.penalty, self.reading.layout
        is_free, totals = self.is_free, found.totals
        if self.family.is_linear or np.abs(found.step).max() < 2:  # that step was taken
            totals = totals.moved(found.step)
        if self.family.is_linear:
            totals = dataclasses.replace(totals, pearson=max(2 * totals.loss, 0))
        information, is_basis = totals.hessian, is_free
        if self._suspects(penalty.bread(totals)).any():  # only a further sum can tell
            step = self.beta - self.reading.anchor if self.reads else found.step
            level = float(np.log(totals.response / totals.weight))
            work = functools.partial(_remaining, layout, self.beta, step, level)
            information = yield from self.rows.summed(work)
            information *= self.sizes[0] / totals.weight  # to the scale of `sizes`
            self.reads += bool(self.reads)
            is_basis = self._independent(information.plus_diagonal(self.shrinking), is_free)
        is_lost = self.is_kept & ~self.is_pinned & ~is_basis
        information = information.plus_diagonal(self.shrinking)
        is_separated = undetermined(information, is_basis, is_lost, self.sizes) | self.is_pinned
        beta = self._folded(self.beta)
        is_separated |= np.abs(beta - self.beta) > 1e-3
        spreads = zip(self.groups.items(), self.dispersions, strict=True)
        return Optimum(
            reading=self.reading,
            columns=self.columns,
            beta=beta,
            totals=totals,
            loading=penalty.l2 * totals.weight,
            is_free=is_free if penalty.l1 is None else is_free & ((penalty.l1 == 0) | (beta != 0)),
            is_separated=is_separated,
            level_sd={term: float(np.sqrt(d / self.shrinking[at[0]])) for (term, at), d in spreads},
            distance=self.bounds.distance,
            reads=self.reads,
        )


def _remaining(layout: Layout, beta: Floats, step: Floats, level: float, rows: CountedRows) -> Gram:
    return remaining_information(layout.encoding.family, layout.observe(rows), beta, step, level)


def _remembering(totals_at: Callable[[Floats], Totals]) -> Callable[[Floats], Totals]:
    """Asked twice running for the same coefficients, it sums once."""
    last = functools.lru_cache(1)(lambda key: totals_at(np.frombuffer(key)))
    return lambda beta: last(beta.tobytes())
