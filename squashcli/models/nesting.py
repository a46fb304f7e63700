"""Which of some fits are nested in others, and the tests of those pairs.

One model is nested in another if the other's columns can make each of its own. So `age` is nested
in `spline(age, 4)`, and coarse bands in finer ones.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from squashcli.columns.frame import read_frame
from squashcli.errors import listing
from squashcli.models.regression import GlmFit, wald_test
from squashcli.models.rows import CountedRows
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.distributions import chi_square_p
from squashcli.numerics.glm import Observations
from squashcli.numerics.gram import Inverse
from squashcli.reporting import Reporter

_RESIDUAL = 1e-10  # of a sum of squares, that rounding may leave
_MOST_REPLACED = 1000  # of the smaller model's columns, that a Wald test expresses in the larger's
_READING = ("response", "exposure", "trials", "weight_columns", "weight_kind")


def nested_tests(fits: Mapping[str, GlmFit], reporter: Reporter) -> list[dict[str, Any]]:
    tests, (first, *others) = [], fits
    if unlike := [name for name in others if not _are_alike(fits[first], fits[name])]:
        reporter.warn(
            f"{listing(unlike)} and {listing([first])} differ in their rows, response, weights or"
            " family, so their figures do not compare, and they are not tested against each other."
        )
    for name, larger in fits.items():
        span = _Span(larger)
        for against, smaller in fits.items():
            if _is_testable(larger, smaller) and (pair := _Pair.of(span, smaller)):
                tests.append({"model": name, "against": against} | pair.test(reporter))
    return tests


def _are_alike(a: GlmFit, b: GlmFit) -> bool:
    """Rows that have the same totals are taken for the same."""

    def facts(fit: GlmFit) -> list[Any]:
        model, family = fit.result.model, fit.optimum.family
        reading = [getattr(model.roles, name) for name in _READING]
        return [*reading, model.outcome.classes, family.name if family.has_shape else family]

    def totals(fit: GlmFit) -> Floats:
        return fit.optimum.reading.tally.margins[0]

    return facts(a) == facts(b) and np.allclose(totals(a), totals(b), 1e-12, 0)


def _is_testable(larger: GlmFit, smaller: GlmFit) -> bool:
    """No test holds for a penalised estimate."""
    is_plain = not any(
        fit.optimum.loading.any() or fit.result.facts["l1"] for fit in (larger, smaller)
    )
    is_larger = larger.optimum.parameters > smaller.optimum.parameters
    return is_plain and is_larger and _are_alike(larger, smaller)


@dataclasses.dataclass(frozen=True)
class _Span:
    """What a model's columns can express, on its rows in memory."""

    fit: GlmFit

    @functools.cached_property
    def rows(self) -> Observations:
        return self.fit.optimum.layout.observe(self.fit.rows.counted)

    @functools.cached_property
    def _inverse(self) -> Inverse:
        gram, columns = self.rows.gram(np.ones(len(self.rows))), self.fit.optimum.columns
        order = columns.order[columns.is_kept[columns.order]]
        return gram.inverse(0.0, gram.independent(order, 1e-11 * gram.diagonal()))

    def coefficients(self, values: Floats) -> Floats:
        return self._inverse.solve(self.rows.cross(values))

    def holds(self, values: Floats) -> bool:
        left = values - self.rows.x.times(self.coefficients(values))
        return bool((left**2).sum() <= _RESIDUAL * (values**2).sum())


@dataclasses.dataclass(frozen=True)
class _Pair:
    larger: GlmFit
    smaller: GlmFit
    added: Ints  # the larger's columns that the smaller lacks
    replaced: Floats | None  # (added, m): their part in each of the smaller's other columns

    @classmethod
    def of(cls, span: _Span, smaller: GlmFit) -> _Pair | None:
        """Return None unless the smaller is nested in the larger, on the rows in memory."""
        larger = span.fit
        rows, big, small = larger.rows, larger.optimum.layout, smaller.optimum.layout
        assert rows.cells is not None
        roles = small.encoding.roles
        if not {*roles.columns} <= {*rows.cells.column_names} and smaller.rows.cells is not None:
            if len(smaller.rows.cells) != len(rows.cells):
                return None
            frame = smaller.rows.frame
        else:
            frame = read_frame(rows.cells, roles, rows.dialect)
        theirs = small.observe(CountedRows.of(small.encoding, frame))
        if len(theirs) != len(span.rows):
            return None
        is_kept = larger.optimum.columns.is_kept
        kept = smaller.optimum.columns.kept
        mixture = np.zeros((small.columns.width, 1))
        mixture[kept, 0] = np.random.default_rng(0).normal(size=len(kept))
        if not span.holds(theirs.x.times(mixture)):
            return None
        names, shared = np.array(big.columns.names, object), np.array(small.columns.names, object)
        in_larger, in_smaller = {*names[is_kept]}, {*shared[kept]}
        added = np.flatnonzero(is_kept & np.array([name not in in_smaller for name in names]))
        others = [at for at in kept if shared[at] not in in_larger]
        if larger.errors.kind == "model" or len(others) > _MOST_REPLACED:
            return cls(larger, smaller, added, None)
        units = np.arange(small.columns.width)[:, None] == others
        parts = [
            span.coefficients(theirs.x.times(unit[:, None] * 1.0))[added, 0] for unit in units.T
        ]
        return cls(larger, smaller, added, np.reshape(parts, (len(others), len(added))).T)

    def test(self, reporter: Reporter) -> dict[str, Any]:
        larger, smaller, errors = (
            self.larger.result.facts,
            self.smaller.result.facts,
            self.larger.errors,
        )
        count, family = larger["parameters"] - smaller["parameters"], self.larger.optimum.family
        gain = max(smaller["deviance"] - larger["deviance"], 0)
        if errors.kind != "model":
            kind, (statistic, p_value) = f"Wald, {errors.kind}", self._wald(count)
            if math.isnan(statistic):
                reporter.note(
                    "a Wald test needs more clusters than terms, and no long label added."
                )
        elif family.has_dispersion:
            kind, statistic = "F", gain / count / (larger["dispersion"] or math.nan)
            p_value = chi_square_p(statistic * count, count, errors.freedom)
        else:
            if family.has_shape:  # each has a shape of its own, so their deviances do not compare
                gain = 2 * (larger["log_likelihood"] - smaller["log_likelihood"])
            kind, statistic, p_value = "likelihood ratio", gain, chi_square_p(max(gain, 0), count)
        return {"test": kind, "statistic": statistic, "df": count, "p_value": p_value}

    def _wald(self, count: int) -> tuple[float, float]:
        """Test the added coefficients, less those combinations that the smaller model has."""
        optimum, errors = self.larger.optimum, self.larger.errors
        k, width = optimum.layout.encoding.responses, optimum.layout.columns.width
        at = (np.arange(k)[:, None] * width + self.added).ravel()
        if self.replaced is None or not np.isin(at, errors.covariance.columns).all():
            return math.nan, math.nan
        directions = (
            np.linalg.svd(self.replaced)[0] if self.replaced.size else np.eye(len(self.added))
        )
        contrasts = np.kron(np.eye(k), directions[:, -(count // k) :].T)
        covariance = errors.covariance.without(optimum.is_separated).among(at)
        return wald_test(
            contrasts @ optimum.beta[at], contrasts @ covariance @ contrasts.T, errors.freedom
        )
