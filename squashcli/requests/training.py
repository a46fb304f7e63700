"""The input of `fit` and `compare` is read, as far as their formula needs it."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from squashcli.columns.assign import Declaration, assign_roles
from squashcli.columns.formula import expand, split_response, uses_predictors
from squashcli.columns.frame import read_frame
from squashcli.columns.knots import unfixed_factors, with_knots
from squashcli.columns.roles import FurtherModel, weighted_by
from squashcli.errors import UsageError, flag, quote
from squashcli.models.training import Origin, Training, build_training, check_width
from squashcli.models.uncertainty import with_kept_rows
from squashcli.options.stated import further_models, stated_roles, with_known_family
from squashcli.options.table import HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.requests.roles import declare, open_scan, read_once, squash_weight_column
from squashcli.sums.pool import DEFAULT_SIZE
from squashcli.sums.single_pass import take_moments
from squashcli.tables.table import Table


def open_training(
    found: Input, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> Training:
    """Reads the input once, or twice for knots. The stack keeps what later passes need."""
    table = found.table(settings, reporter)
    origin, settings = find_origin(found, table, settings)
    declared, formula = _with_formula(found, table, origin, settings, reporter)
    pool_size = settings.pool or DEFAULT_SIZE
    if (record := origin.only_record) and record.replicates:
        # The replicates go with the rows in order, so all of them must be held.
        pool_size = max(record.rows, settings.pool or 100)
    over = open_scan(table, settings, reporter, stack)
    moments = read_once(over, declared, settings, pool_size, with_pilot=False, with_bands=False)
    if unfixed_factors(moments.roles):
        pool = moments.pool
        weights = pool.design_weights(read_frame(pool.rows, moments.roles))
        knots = with_knots(moments.roles, pool.rows, weights, reporter=reporter).knots
        declared = replace(declared, roles=replace(declared.roles, knots=knots))
        moments = take_moments(
            over, declared, settings.seed, pool_size, with_pilot=False, with_bands=False
        )
    training = build_training(over, moments, formula, origin)
    if settings.learner != "trees":
        check_width(training.rows.encoding)
    return training


def find_origin(found: Input, table: Table, settings: Settings) -> tuple[Origin, Settings]:
    """Also the options, less those that were meant for the table that a squash came from."""
    records = tuple(found.squashes.values())
    roles = records[0].roles if records else None
    is_squash = squash_weight_column(found, table) is not None
    if is_squash:
        settings = settings.without_shared("weights", "holdout_output", "pool")
    elif settings.weights is not None:  # the CSV that a config's squash step wrote
        is_squash = settings.weights == settings.steps.weight_column
    advice = {
        "match": "Give the model's terms with --formula.",
        "strata": "It is an option of `moments` and `squash`.",
    }
    if is_squash:
        split = "A split within a squash misleads: give it to `moments` or `squash`."
        advice |= dict.fromkeys([*HOLDOUT, "split_by"], split)
    elif found.kinds == {"holdout"}:
        settings = settings.without_shared(*HOLDOUT, "holdout_output")
    stated = stated_roles(settings.without("variance_power"), table.schema.names)
    for name in advice:
        if name in settings.explicit and stated[name] != getattr(roles, name, None):
            raise UsageError(f"{flag(name)} cannot be used with this fit. {advice[name]}")
    settings = settings.without(*advice)
    needs_holdout = {"split_by"} if settings.holdout_where else {"split_by", "holdout_output"}
    if settings.holdout is None:
        for name in settings.explicit & needs_holdout:
            raise UsageError(f"{flag(name)} needs --holdout, on a table that is not a squash.")
    if not is_squash:
        return Origin(), settings
    origin = Origin(True, records if found.kinds == {"squash"} else (), roles)
    return with_kept_rows(origin, table) if settings.where else origin, settings


def _with_formula(
    found: Input, table: Table, origin: Origin, settings: Settings, reporter: Reporter
) -> tuple[Declaration, str]:
    """Roles under which the pass reads all that the formula needs, and the formula's terms."""
    names = table.schema.names
    response, formula = split_response(settings.formula or ".", names)
    if response is not None:
        if "response" in settings.explicit and settings.response != response:
            raise UsageError(f"--formula predicts {quote(response)}, which is not the --response.")
        table.require(response, "--formula")
        settings = replace(settings, response=response, given=settings.given | {"response"})
    stated = model_roles(settings, origin, names)
    if origin.roles and not settings.predictors:  # those of the squash, also for another response
        taken = [stated.get(role) for role in ("response", "exposure", "trials", "weights")]
        stated["predictors"] = tuple(name for name in origin.roles.predictors if name not in taken)
    roles, _ = assign_roles(table, declare(found, table, stated, Reporter()), Reporter())
    if roles.response is None:
        lost = "CSV keeps no roles. " if roles.weights and table.dialect.is_untyped else ""
        raise UsageError(f"{table.name} has no response to predict. {lost}Pass --response COL.")
    terms = expand(formula, roles.predictors, names)
    for name in {factor.column: None for term in terms for factor in term.factors}:
        if table.require(name, "--formula") in (roles.response, roles.weights):
            role = "response" if name == roles.response else "weight"
            raise UsageError(f"--formula: {quote(name)} is the {role}, so it cannot be a term.")
    predictors = roles.predictors
    if not uses_predictors(formula, names):
        reason = "with a --formula that names all its terms. Add `+ .` to it for the predictors"
        settings.refuse(("predictors", "ignore"), reason)
        predictors = tuple(term.column for term in terms if term.column is not None)
        stated |= {"predictors": predictors, "ignore": ()}
    stated["match"] = tuple(str(term) for term in terms if term.column not in predictors)
    return declare(found, table, stated, reporter), formula


def model_roles(settings: Settings, origin: Origin, columns: list[str]) -> dict[str, Any]:
    """Those that the options state, over those of the --also that has this response."""
    declared = (*further_models(settings), *(origin.roles.also if origin.roles else ()))
    taken = tuple(name for model in declared for name in model.columns if name in columns)
    further = next((model for model in declared if model.response == settings.response), None)
    if further is None:
        known = origin.roles.family if origin.roles else None
        stated = stated_roles(with_known_family(settings, known), columns)
    else:
        stated = _further_roles(further, settings, origin, columns)
        taken += tuple(name for name in settings.steps.declared if name in columns)
    if not (origin.roles or settings.predictors):
        stated["ignore"] = (*stated.get("ignore", ()), *taken)
    return stated | {"also": ()}


def _further_roles(
    model: FurtherModel, settings: Settings, origin: Origin, columns: list[str]
) -> dict[str, Any]:
    """What a config shares among its commands describes its first model."""
    first = ("family", "variance_power", "positive", "exposure", "trials", "power", "impute")
    settings = with_known_family(settings.without_shared(*first).without("also"), model.family)
    stated = {"family": model.family, "exposure": model.exposure} | stated_roles(settings, columns)
    if origin.roles and settings.weights:
        return stated
    return stated | weighted_by(settings.weights, model.weights)
