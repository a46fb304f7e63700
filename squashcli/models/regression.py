"""The weighted GLM: from its estimate to its errors, its figures and its model."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.columns.warnings import warn_of_labels
from squashcli.errors import listing
from squashcli.models.advice import warn_if_far
from squashcli.models.coefficients import FitResult, coefficient_table, with_intervals, with_ratios
from squashcli.models.estimation import estimate
from squashcli.models.model import Encoding, Linear, Model
from squashcli.models.optimum import Estimand, Optimum
from squashcli.models.rows import FitRows, Fitting
from squashcli.models.standard_errors import (
    TableErrors,
    clustered_errors,
    model_errors,
    pearson_dispersion,
    robust_errors,
    squash_errors,
)
from squashcli.models.uncertainty import Sampling
from squashcli.models.volumes import histograms, level_shares, level_volumes
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.covariance import Covariance
from squashcli.numerics.distributions import chi_square_p
from squashcli.numerics.families import POISSON, NegativeBinomial
from squashcli.numerics.glm import inverse
from squashcli.numerics.shape import LARGEST_THETA
from squashcli.reporting import Reporter

_OVERDISPERSED = 2.0  # errors are then 1.4 times too small; claim counts usually stay below it
_MOST_JOINT = 1000  # coefficients whose whole covariance a model file holds


@dataclass(frozen=True, kw_only=True)
class Inference:
    """Which errors and tests are asked for."""

    errors: str | None = None  # model or robust; None leaves it to the kind of the weights
    cluster: str | None = None
    drop1: bool = False


@dataclass(frozen=True)
class GlmFit:
    result: FitResult
    optimum: Optimum
    errors: TableErrors
    rows: FitRows


def fit_glm(
    rows: FitRows, estimand: Estimand, inference: Inference, reporter: Reporter
) -> Fitting[GlmFit]:
    optimum = yield from estimate(rows, estimand, reporter)
    layout, family, sampling = optimum.layout, optimum.family, estimand.sampling
    errors = yield from _table_errors(rows, optimum, sampling, inference, reporter)
    of_squash, of_pool = yield from squash_errors(rows, optimum, sampling)
    is_exact, is_void = sampling.kind == "none", optimum.is_separated
    has_errors = not (estimand.is_penalised or np.isnan(sampling.rows_per_weight))

    at = np.flatnonzero(layout.for_classes(layout.in_design))

    def in_design(covariance: Covariance, is_void: Mask) -> Covariance:
        return covariance.without(is_void).select(at, np.ones(len(at), bool))

    encoding = dataclasses.replace(
        layout.encoding, design=layout.design, shares=level_shares(optimum, rows.counted)
    )
    columns, beta = optimum.columns.among(layout.in_design), optimum.beta[at]
    of_table = in_design(errors.covariance, is_void) if has_errors else None
    is_unmoved = layout.for_classes(optimum.columns.is_kept) & ~optimum.is_free
    of_squash = of_squash and in_design(of_squash, (is_void | is_unmoved) & (not is_exact))
    table = coefficient_table(
        encoding, columns, beta, {"std_error": of_table, "squash_error": of_squash}
    )
    table = with_intervals(table if family.is_linear else with_ratios(table), errors.freedom)
    if of_table and of_squash and sampling.replicates is not None:
        pool = of_pool.variances[at] if of_pool else 0 * beta
        variances = np.array([of_table.variances, of_squash.variances, pool])
        warn_if_far(encoding, variances, sampling.declared, reporter)
    labels = {block.label: (*block.reference, *block.levels) for block in encoding.design.blocks}
    warn_of_labels(encoding.roles, (), {k: v for k, v in labels.items() if k}, reporter)

    separated = _separated_names(optimum, sampling, reporter)
    facts: dict[str, Any] = {
        "table_rows": None if is_exact else optimum.totals.weight * sampling.rows_per_weight,
        "l1": estimand.l1 or None,
        "l2": estimand.l2 or None,
        **_likelihood_facts(optimum, estimand),
        "dispersion": _dispersion(optimum, sampling, errors, reporter),
        **_shape_facts(optimum, sampling, reporter),
        "level_sd": optimum.level_sd,
        "errors": errors.kind if has_errors else None,
        "clusters": errors.clusters,
        "squash_error": "none: this is the whole table" if is_exact else sampling.kind,
        "newton_passes": optimum.reads or None,
        "distance_bound": optimum.distance if optimum.reads else None,
        "aliased": np.array(encoding.design.names, object)[columns.is_aliased].tolist(),
        "separated": separated,
    }
    if inference.drop1:
        tested = errors
        if errors.kind == "model" and not inference.errors:
            tested = yield from robust_errors(rows, optimum, sampling)
        both = in_design(tested.covariance, is_void)
        both = both + of_squash if of_squash else both * np.nan
        is_tested = np.tile(columns.is_kept, encoding.responses) & ~is_void[at]
        facts["drop1_errors"] = tested.kind
        facts["drop1"] = _drop1(encoding, beta, both, is_tested, tested.freedom, reporter)
    model = Model(
        "glm",
        encoding,
        Linear(beta.reshape(encoding.responses, -1).T),
        l1=estimand.l1,
        l2=estimand.l2,
        volume=float(optimum.reading.tally.volumes[0]) * sampling.scale,
        volumes=level_volumes(optimum, rows.counted, sampling.scale),
        histograms=histograms(optimum, rows, sampling.scale),
        separated=tuple(separated),
        errors=facts["errors"],
        covariance=of_table and _stored(encoding, of_table + of_squash if of_squash else of_table),
        freedom=errors.freedom,
    )
    return GlmFit(FitResult(model, table, facts), optimum, errors, rows)


def _table_errors(
    rows: FitRows, optimum: Optimum, sampling: Sampling, inference: Inference, reporter: Reporter
) -> Fitting[TableErrors]:
    if inference.cluster:
        return (yield from clustered_errors(rows, optimum, inference.cluster, reporter))
    if inference.errors == "robust" or rows.encoding.roles.weight_kind == "survey":
        return (yield from robust_errors(rows, optimum, sampling))
    return model_errors(optimum, sampling)


def _stored(encoding: Encoding, covariance: Covariance) -> Covariance:
    """A curve's interval needs the covariance of the numbers; a level's, only its variance."""
    is_joint = np.ones(encoding.design.width, bool)
    for block, span in encoding.design.spans():
        is_joint[span] = block.number is not None
    is_joint = np.tile(is_joint, encoding.responses)
    is_joint &= is_joint.sum() <= _MOST_JOINT
    return covariance.select(np.arange(len(is_joint)), is_joint)


def _likelihood_facts(optimum: Optimum, estimand: Estimand) -> dict[str, float | None]:
    tally, family, sampling = optimum.reading.tally, optimum.family, estimand.sampling
    loss, parameters = optimum.totals.loss, optimum.parameters
    if estimand.l1:
        parameters = int(optimum.is_free.sum())
    deviance = max(2 * (loss - tally.least_loss), 0)
    dispersion, likelihood = pearson_dispersion(optimum, sampling), math.nan
    is_survey = optimum.layout.encoding.roles.weight_kind == "survey"
    if sampling.kind == "none" and not (is_survey or estimand.is_penalised):
        likelihood = tally.log_constant
        likelihood += family.log_likelihood(loss, deviance, dispersion, tally.precisions)
    count = parameters + family.has_shape
    return {
        "deviance": deviance * sampling.scale,
        "null_deviance": tally.null_deviance(family) * sampling.scale,
        "parameters": parameters,
        "log_likelihood": likelihood,
        "aic": 2 * count - 2 * likelihood,
        "bic": math.log(tally.observations) * count - 2 * likelihood,
    }


def _dispersion(
    optimum: Optimum, sampling: Sampling, errors: TableErrors, reporter: Reporter
) -> float | None:
    dispersion = pearson_dispersion(optimum, sampling)
    if optimum.family == POISSON and dispersion > _OVERDISPERSED and errors.kind == "model":
        reporter.warn(
            f"the response varies {dispersion:,.1f} times as much as the poisson family allows, so"
            f" std_error is {np.sqrt(dispersion):,.1f} times too small. Pass --family quasipoisson,"
            " or negative-binomial for counts, or tweedie for amounts."
        )
    return None if optimum.family.has_classes else dispersion


def _shape_facts(optimum: Optimum, sampling: Sampling, reporter: Reporter) -> dict[str, float]:
    family, shape = optimum.family, optimum.totals.shape
    if shape is None or not isinstance(family, NegativeBinomial):
        return vars(family)
    information = float(shape[1]) * sampling.rows_per_weight
    if family.theta > LARGEST_THETA / 2:
        reporter.note("the counts vary no more than Poisson's, so theta has no finite estimate.")
        information = np.nan
    error = information**-0.5 if information > 0 else np.nan
    return {"theta": family.theta, "theta_std_error": error}


def _separated_names(optimum: Optimum, sampling: Sampling, reporter: Reporter) -> list[str]:
    """Warns of them. The intercept only follows the others, as do the levels beside a reference."""
    layout = optimum.layout
    is_named = optimum.is_separated.reshape(-1, layout.columns.width).sum(0) > 0
    is_lacking = optimum.reading.tally.outcomes.min(1) == 0
    for block, span in layout.spans():
        if block.reference and block.width and is_named[span][1:].all():
            is_named[span] = is_lacking[span] if is_lacking[span.start] else is_named[span]
        if block.term in layout.idle:
            is_named[span] = False
    is_named[0] &= not is_named[1:].any()
    if not is_named.any():
        return []
    names = np.array(layout.columns.names, object)[is_named].tolist()
    where = (
        "some rows have one outcome only."
        if sampling.kind == "none"
        else "some rows have one outcome only, perhaps in the squash alone: `refit` would tell."
    )
    reporter.warn(
        f"separation in {listing(names, 20)}: {where} The estimates that run to infinity have no"
        " errors, and the others hold. Use shrink(COL) in --formula, pass --l2 0.001, or join"
        " levels in a new column: --derive \"new = if(old in ('a', 'b'), 'a or b', old)\"."
    )
    return names


def wald_test(estimates: Floats, covariance: Floats, freedom: float) -> tuple[float, float]:
    """Return the statistic and the p-value; NaN without a covariance of enough clusters."""
    if not (0 < len(estimates) <= freedom and np.isfinite(covariance).all()):
        return np.nan, np.nan
    statistic = float(estimates @ inverse(covariance) @ estimates)
    return statistic, chi_square_p(statistic, len(estimates), freedom)


def _drop1(
    encoding: Encoding,
    beta: Floats,
    covariance: Covariance,
    is_tested: Mask,
    freedom: float,
    reporter: Reporter,
) -> list[dict[str, Any]]:
    owners, tests = np.tile(np.array(encoding.design.owners, object), encoding.responses), []
    for term, block in {block.owner: block for block in encoding.design.blocks}.items():
        at = np.flatnonzero((owners == term) & is_tested)
        statistic = p_value = np.nan
        if block.is_shrunk or not np.isin(at, covariance.columns).all():
            reporter.note("--drop1 tests no long or shrunk label. `refit` compares models by AIC.")
        else:
            statistic, p_value = wald_test(beta[at], covariance.among(at), freedom)
        tests.append({"term": term, "df": len(at), "chi_square": statistic, "p_value": p_value})
    return tests
