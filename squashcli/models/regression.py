"""The weighted GLM: its estimates, what went wrong with them, their errors and tests."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.errors import QualityError, listing
from squashcli.models.advice import warn_if_far
from squashcli.models.aliasing import Columns, choose_columns
from squashcli.models.coefficients import FitResult, coefficient_table, linear_rule, with_ratios
from squashcli.models.derivatives import Derivatives
from squashcli.models.model import Encoding
from squashcli.models.reference import reference_text
from squashcli.models.rows import FitRows
from squashcli.models.uncertainty import (
    Sampling,
    pool_covariance,
    squash_covariance,
    table_covariance,
    wald_test,
)
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import POISSON, Family, NegativeBinomial
from squashcli.numerics.glm import Estimate, Totals, inverse, loss_unit
from squashcli.numerics.separation import undetermined
from squashcli.numerics.shape import LARGEST_THETA, fit_shape
from squashcli.reporting import Reporter

_STATSMODELS_STEPS = 15  # a sound fit needs fewer
_OVERDISPERSED = 2.0  # errors are then 1.4 times too small; claim counts usually stay below it


@dataclass(frozen=True)
class GlmOptions:
    l1: float = 0.0
    l2: float = 0.0
    drop1: bool = False
    settled: Collection[str] = ()  # the columns whose reference level must stay


class SeparatedReference(Exception):
    """Against such a level no other has a finite coefficient, so the fit needs other references."""

    def __init__(self, others: dict[str, str]) -> None:
        chosen = listing([f"{column}={level}" for column, level in others.items()])
        super().__init__(f"a first level is separated, so the fit takes --reference {chosen}.")
        self.others = others


def fit_glm(
    rows: FitRows, sampling: Sampling, options: GlmOptions, reporter: Reporter
) -> FitResult:
    encoding, family = rows.encoding, rows.encoding.family
    is_penalised = bool(options.l1 or options.l2)
    columns = choose_columns(rows, reporter, exact=is_penalised, keep_aliased=options.l2 > 0)
    sd = np.sqrt(np.maximum(np.diag(columns.gram) - columns.gram[0] ** 2, 0))
    sd = np.tile(np.r_[0, sd[1:]], encoding.responses)
    l1, l2 = options.l1 * sd, options.l2 * sd**2
    family, start, reach = _first_fit(rows, columns, is_penalised)
    meats = ((1,) if options.drop1 else ()) + ((2,) if sampling.kind == "upper bound" else ())
    work = Derivatives(family, columns.kept, meats, sampling.all_replicates)
    family, solution = work.minimise_with_shape(rows, start, l1, l2)
    beta, totals = solution.beta, solution.totals
    _check_convergence(encoding, columns, solution, sd)

    is_free = (l1 == 0) | (beta != 0)
    bread, free = np.zeros((len(beta), len(beta))), np.ix_(is_free, is_free)
    bread[free] = inverse((totals["hessian"] + np.diag(l2 * totals["weight"]))[free])
    is_separated = np.zeros(len(beta), bool)
    if not is_penalised:
        is_separated = _separated(rows, work, columns, solution, bread, reach)
    names = _names(encoding, columns, is_separated)
    if others := _sound_references(rows, columns, is_separated, solution, options.settled):
        raise SeparatedReference(others)
    if separated := _culprits(encoding, names):
        reporter.warn(
            f"separation in {listing(separated, 20)}: some rows have one outcome only. The"
            " estimates that run to infinity have no errors, and the others hold. Pass --l2"
            " 0.001, or join levels in a new column:"
            " --derive \"new = if(old in ('a', 'b'), 'a or b', old)\"."
        )
    own, dispersion = table_covariance(family, totals, sampling)
    _check_dispersion(family, dispersion, reporter)
    squash = squash_covariance(totals, sampling, bread)
    is_exact = sampling.kind == "none"
    errors = {
        "std_error": (own, is_separated | is_penalised),
        "squash_error": (squash, (is_separated | ~is_free) & (not is_exact)),
    }
    if sampling.replicates is not None:
        of_pool = {"pool_error": (pool_covariance(totals, sampling, bread), is_separated)}
        far = coefficient_table(encoding, columns, beta, errors | of_pool)
        warn_if_far(encoding, far, sampling.declared, reporter)
    facts: dict[str, Any] = {
        "table_rows": None if is_exact else totals["weight"] * sampling.rows_per_weight,
        "l1": options.l1 or None,
        "l2": options.l2 or None,
        "dispersion": None if family.has_classes else dispersion,
        **_shape_facts(family, totals, sampling, reporter),
        "squash_error": "none: this is the whole table" if is_exact else sampling.kind,
        "newton_passes": solution.passes if rows.stream else None,
        "aliased": [
            encoding.design.names[at] for at in np.flatnonzero(columns.is_shown & ~columns.is_kept)
        ],
        "separated": separated,
    }
    if options.drop1:
        # Weights that do not tell the table's size leave its part at that of so many rows.
        scale = np.nan_to_num(sampling.rows_per_weight, nan=1.0)
        both = bread @ totals["meat1"] @ bread / scale + squash
        facts["drop1"] = _drop1(encoding, columns, beta, both, is_separated)
    table = coefficient_table(encoding, columns, beta, errors)
    if not family.is_linear:
        table = with_ratios(table)
    return FitResult(linear_rule(beta, columns), table, facts, family)


def _check_dispersion(family: Family, dispersion: float, reporter: Reporter) -> None:
    if family == POISSON and dispersion > _OVERDISPERSED:
        reporter.warn(
            f"the response varies {dispersion:,.1f} times as much as the poisson family allows, so"
            f" std_error is {np.sqrt(dispersion):,.1f} times too small. Pass --family quasipoisson,"
            " or negative-binomial for counts, or tweedie for amounts."
        )


def _shape_facts(
    family: Family, totals: Totals, sampling: Sampling, reporter: Reporter
) -> dict[str, float]:
    if not isinstance(family, NegativeBinomial):
        return vars(family)
    information = float(totals["shape_information"]) * sampling.rows_per_weight
    if family.theta > LARGEST_THETA / 2:
        reporter.note("the counts vary no more than Poisson's, so theta has no finite estimate.")
        information = np.nan
    error = information**-0.5 if information > 0 else np.nan
    return {"theta": family.theta, "theta_std_error": error}


def _first_fit(
    rows: FitRows, columns: Columns, is_penalised: bool
) -> tuple[Family, Floats, Floats]:
    """The fit to the rows in memory, and how far each coefficient's column reaches.

    statsmodels fits what it can. Newton's method then finds nothing left to do, or else goes on:
    to the rows that are not in memory, a penalty, a multinomial, or a fit that statsmodels lost.
    """
    family, (sample, is_whole) = rows.encoding.family, rows.sample()
    x = sample.x[:, columns.kept]
    data = sample.y, sample.offset, sample.weights
    family = fit_shape(family, x, *data)
    beta = glm.null_start(family, *data, x.shape[1])
    if is_whole and not is_penalised and (found := _statsmodels_fit(family, x, *data)) is not None:
        beta = found
    elif rows.stream and not is_penalised:
        beta = glm.fit(family, x, *data, ridge=1e-11, tolerance=1e-12).beta
    reach = np.maximum(x.max(0), -x.min(0))
    return family, beta.T.ravel(), np.tile(reach, sample.y.shape[1])


def _statsmodels_fit(
    family: Family, x: Floats, y: Floats, offset: Floats, weights: Floats
) -> Floats | None:
    """(p, 1). None for a family that it lacks, and where its steps, never shortened, run away."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    if (own := family.statsmodels(families)) is None:
        return None
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        model = GLM(y[:, 0], x, own, offset, var_weights=weights / weights.mean(), hasconst=True)
        try:
            found = model.fit(
                maxiter=_STATSMODELS_STEPS, atol=1e-9, rtol=1e-9, tol_criterion="params"
            )
        except ValueError:
            return None
    return found.params[:, None] if found.converged else None


def _names(encoding: Encoding, columns: Columns, chosen: Mask) -> list[str]:
    """Of the columns chosen in any class. The intercept only follows the others."""
    names = encoding.design.names
    at = columns.kept[chosen.reshape(encoding.responses, -1).any(0)]
    return [names[place] for place in (at[at > 0] if at.any() else at)]


def _culprits(encoding: Encoding, names: list[str]) -> list[str]:
    """Where all the levels of a term run off together, it is its reference level that does."""
    for block in encoding.design.blocks:
        if block.reference and len(block.names) > 1 and {*block.names} <= {*names}:
            reference = dataclasses.replace(block, levels=block.reference).names
            names = [name for name in names if name not in block.names] + reference
    return names


def _check_convergence(
    encoding: Encoding, columns: Columns, solution: Estimate, sd: Floats
) -> None:
    def leading(values: Floats) -> str:
        sizes = np.nan_to_num(np.abs(values), nan=1e100) * sd
        return listing(_names(encoding, columns, sizes >= sizes.max() / 4))

    totals = solution.totals
    if encoding.outcome.classes and totals["loss"] < 1e-9 * totals["weight"]:
        raise QualityError(
            f"complete separation: {leading(solution.beta)} can tell the classes apart without an"
            " error, so no finite estimates exist. Leave out what gives the response away, or pass"
            " --l2 0.001."
        )
    if not solution.converged:
        raise QualityError(
            f"the fit did not converge in {solution.passes} steps: {leading(solution.step)} kept"
            " moving. Leave out or transform those terms, or pass --l2 0.001."
        )


def _separated(
    rows: FitRows,
    work: Derivatives,
    columns: Columns,
    solution: Estimate,
    bread: Floats,
    reach: Floats,
) -> Mask:
    """A suspect takes whole steps though the loss is flat, or has no curvature left.

    Only then does it take a further sum over the rows to tell.
    """
    family, totals = work.family, solution.totals
    if family.is_continuous:
        return np.zeros(len(reach), bool)
    plain = np.resize(np.diag(inverse(columns.gram)), len(reach))
    curvature = plain / (np.diag(bread) * totals["weight"] * loss_unit(family, totals))
    is_suspect = (np.abs(solution.step) * reach > 0.3) & (curvature < 1e-4) | (curvature < 1e-10)
    if not is_suspect.any():
        return is_suspect
    return undetermined(rows.total(functools.partial(work.remaining, solution))["information"])


def _sound_references(
    rows: FitRows,
    columns: Columns,
    is_separated: Mask,
    solution: Estimate,
    settled: Collection[str],
) -> dict[str, str]:
    """For each label whose reference is separated, the level that has the most information."""
    encoding, others = rows.encoding, {}
    is_lost, information = np.zeros((2, len(columns.is_kept)))
    is_lost[columns.kept] = is_separated.reshape(encoding.responses, -1).any(0)
    information[columns.kept] = (
        np.diag(solution.totals["hessian"]).reshape(encoding.responses, -1).min(0)
    )
    factors = {t.name: t.factors[0] for t in encoding.roles.terms if len(t.factors) == 1}
    for block, span in encoding.design.spans():
        factor = factors.get(block.term)
        is_culprit = block.reference and is_lost[0] and is_lost[span].all()
        if is_culprit and factor and factor.column not in settled and information[span].any():
            others[factor.column] = reference_text(factor, block.levels[information[span].argmax()])
    return others


def _drop1(
    encoding: Encoding, columns: Columns, beta: Floats, covariance: Floats, is_separated: Mask
) -> list[dict[str, Any]]:
    owners = np.tile(np.array(encoding.design.owners, object)[columns.kept], encoding.responses)
    return [
        {"term": term} | wald_test(beta, covariance, (owners == term) & ~is_separated)
        for term in dict.fromkeys(block.owner for block in encoding.design.blocks)
    ]
