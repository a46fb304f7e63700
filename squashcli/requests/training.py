"""What `fit` and `compare` read of their input: all that the formula needs."""

from __future__ import annotations

import contextlib
import functools

from squashcli.columns.assign import Declaration, assign_roles
from squashcli.columns.formula import (
    expand,
    named_columns,
    shrunk_columns,
    split_response,
    uses_predictors,
)
from squashcli.errors import UsageError, flag, quote
from squashcli.files.results import holdout_writer
from squashcli.models.origin import Origin
from squashcli.models.training import TrainingRequest
from squashcli.models.uncertainty import with_kept_rows
from squashcli.options.stated import StatedRoles
from squashcli.options.table import HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.roles import declare, for_one_model
from squashcli.requests.table import OpenInput, open_scan


def training_request(
    opened: OpenInput,
    stated: StatedRoles,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
) -> TrainingRequest:
    """The stack keeps what later passes need."""
    origin, stated = find_origin(opened), usable_roles(opened, stated, settings)
    declared, formula = _with_formula(opened, stated, settings, reporter)
    asked = None if origin.is_squash and "pool" in settings.shared else settings.pool
    pool_size = asked
    if (record := origin.only_record) and record.replicates:
        # The replicates go with the rows in order, so all of them must be held.
        pool_size = max(record.rows, asked or 100)
    scan = open_scan(opened.table, declared.roles, settings, reporter, stack)
    path = settings.holdout_output
    return TrainingRequest(
        scan=scan,
        declared=declared,
        formula=formula,
        origin=origin,
        seed=settings.seed,
        pool_size=pool_size,
        held_writer=functools.partial(holdout_writer, path) if path and scan.holdout else None,
    )


def find_origin(opened: OpenInput) -> Origin:
    found = opened.found
    if opened.weight_column is None:
        return Origin()
    records = tuple(found.squashes.values()) if found.kinds == {"squash"} else ()
    origin = Origin(True, records, found.made_with)
    return with_kept_rows(origin, opened.table) if opened.stated.roles.where else origin


def usable_roles(opened: OpenInput, stated: StatedRoles, settings: Settings) -> StatedRoles:
    """Drop the roles that only serve to make a squash. As flags, those are refused."""
    advice = {
        "match": "Give the model's terms with --formula.",
        "strata": "It is an option of `moments` and `squash`.",
    }
    if opened.weight_column is not None:
        split = "A split within a squash misleads: give it to `moments` or `squash`."
        advice |= dict.fromkeys([*HOLDOUT, "split_by"], split)
    elif opened.found.kinds == {"holdout"}:
        stated = stated.without_config(*HOLDOUT)
    for name in (name for name in advice if name in stated.by_flag):
        if getattr(stated.roles, name) != getattr(opened.found.made_with, name, None):
            raise UsageError(f"{flag(name)} cannot be used with this fit. {advice[name]}")
    stated = stated.without(*advice)
    if "split_by" in stated.by_flag and stated.roles.holdout is None:
        raise UsageError("--split-by needs --holdout, on a table that is not a squash.")
    if "holdout_output" in settings.explicit and not stated.roles.has_holdout:
        raise UsageError("--holdout-output needs --holdout, on a table that is not a squash.")
    return stated


def _with_formula(
    opened: OpenInput, stated: StatedRoles, settings: Settings, reporter: Reporter
) -> tuple[Declaration, str]:
    """Roles under which the pass reads all that the formula needs, and the formula's terms."""
    table, names, made_with = opened.table, opened.columns, opened.found.made_with
    response, formula = split_response(settings.formula or ".", names)
    if response is not None:
        if "response" in stated.by_flag and stated.roles.response != response:
            raise UsageError(f"--formula predicts {quote(response)}, which is not the --response.")
        stated = stated.stating(response=table.require(response, "--formula"))
    stated = for_one_model(opened, stated, settings)
    if made_with and not stated.roles.predictors:  # those of the squash, also for another response
        taken = stated.roles.only("response", "exposure", "trials", "weights").columns
        taken += stated.further.columns if stated.further else ()
        stated = stated.stating(predictors=tuple(n for n in made_with.predictors if n not in taken))
    roles, _ = assign_roles(table, declare(opened, stated, Reporter()), Reporter())
    if roles.response is None:
        lost = "CSV keeps no roles. " if roles.weights and table.dialect.is_untyped else ""
        raise UsageError(f"{table.name} has no response to predict. {lost}Pass --response COL.")
    for name in named_columns(formula, names):
        table.require(name, "--formula")
    if numbers := [name for name in shrunk_columns(formula, names) if name not in roles.labels]:
        stated = stated.stating(categorical=(*roles.categorical, *numbers))
    terms = expand(formula, roles.predictors, names)
    for name in {factor.column: None for term in terms for factor in term.factors}:
        if table.require(name, "--formula") in (roles.response, roles.weights):
            role = "response" if name == roles.response else "weight"
            raise UsageError(f"--formula: {quote(name)} is the {role}, so it cannot be a term.")
    predictors = roles.predictors
    if not uses_predictors(formula, names):
        predictors = tuple(term.column for term in terms if term.column is not None)
        stated = stated.stating(predictors=predictors, ignore=())
    match = tuple(str(term) for term in terms if term.column not in predictors)
    return declare(opened, stated.stating(match=match), reporter), formula
