"""The input of `roc` and `evaluate` becomes a trial of their models."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection

from squashcli.columns.assign import assign_roles
from squashcli.columns.roles import Roles, WeightKinds
from squashcli.errors import DataError, UsageError, nearest, quote
from squashcli.evaluation.differences import SquashDraw
from squashcli.evaluation.trial import Trial, pool_draw
from squashcli.files.moments import merge_files
from squashcli.models.model import Model
from squashcli.models.training import Origin
from squashcli.models.uncertainty import with_kept_rows
from squashcli.numerics.families import BINOMIAL, Family
from squashcli.options.stated import StatedRoles, split_names, stated_roles
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.requests.models import adapted, judging_scan, require_column, with_further_codes
from squashcli.requests.roles import declare
from squashcli.requests.table import OpenInput, open_input
from squashcli.requests.weights import (
    require_totals,
    stated_weights,
    warn_of_weights,
    with_row_weights,
)

_MODEL_OPTIONS = (
    "predictors", "ignore", "categorical", "exposure", "match", "strata", "max_missing", "power",
    "impute",
)  # fmt: skip


def open_trial(
    found: Input,
    models: list[Model],
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
    free: Collection[str] = (),
    family: Family | None = BINOMIAL,
) -> Trial:
    """`free` are further options that need not agree with the models.

    `family` is taken where there is no model, and no option names one.
    """
    if found.is_moments:
        trial, stated = _pool_trial(found, models, settings, reporter)
    else:
        opened = open_input(found, settings, reporter, [model.roles for model in models])
        trial, stated = _table_trial(opened, models, settings, reporter, stack, family)
    if not models:
        return trial
    first = models[0]
    for model in models[1:]:
        if _subject(model) != _subject(first):
            raise UsageError(f"{model.name} and {first.name} differ in their response or family.")
    readers = [adapted(model, stated, trial.columns, trial.name, free) for model in models]
    for column in filter(None, [first.roles.response, first.roles.trials]):
        require_column(column, trial.columns, trial.name, first.name)
    roles = dataclasses.replace(
        with_further_codes(trial.roles, stated.roles),
        exposure=None,
        categorical=(*first.roles.categorical, *stated.roles.categorical),
    )
    return dataclasses.replace(trial, roles=roles, models=readers)


def _pool_trial(
    found: Input, models: list[Model], settings: Settings, reporter: Reporter
) -> tuple[Trial, StatedRoles]:
    unusable = (*DIALECT, *HOLDOUT, "split_by", "weights", "scheduler", "where", "derive")
    settings.refuse(unusable, "with a moments file")
    if not models:
        raise DataError(f"{found.name} is a moments file, and a table is needed here.")
    moments = merge_files(found.sources, reporter)
    columns = moments.pool.rows.column_names
    known = {*columns, *(name for model in models for name in model.roles.missing_in)}
    stated = stated_roles(settings, known, unusable)
    wanted = _wanted_weights(models, stated, columns, found.name, reporter)
    weights = [*moments.roles.weight_columns, *wanted]
    roles = models[0].roles.bare().with_weights(weights, {**moments.roles.weight_kinds, **wanted})
    reporter.note(f"the figures are estimates from a weighted pool of {len(moments.pool):,} rows.")
    return Trial(found.name, columns, roles, [], moments, pool_draw(moments)), stated


def _table_trial(
    opened: OpenInput,
    models: list[Model],
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
    family: Family | None,
) -> tuple[Trial, StatedRoles]:
    table, stated, is_squash = opened.table, opened.stated, opened.weight_column is not None
    if is_squash or opened.found.kinds == {"holdout"}:
        stated = stated.without_config(*HOLDOUT, "split_by")
    if is_squash:
        settings.refuse(HOLDOUT, "on a squash, as a split within one misleads")
        reporter.note("a squash is no test set for a model that was fitted to it; see --holdout.")
    if len(opened.found.sources) > 1:
        require_totals(opened)
    wanted = _wanted_weights(models, stated, opened.columns, table.name, reporter)
    presumed = () if "weights" in stated.by_flag else wanted
    roles = models[0].roles if models else _roles_of_scores(opened, stated, settings, family)
    roles = with_row_weights(roles.bare(), opened, stated, wanted, reporter, presumed)
    if len(models) > 1 and family is None:  # their differences have errors
        warn_of_weights(opened, roles, reporter)
    scan = judging_scan(table, models, stated, settings, reporter, stack)
    draw = _draw(opened) if is_squash else None
    return Trial(table.name, opened.columns, roles, [], scan, draw), stated


def _draw(opened: OpenInput) -> SquashDraw:
    records = tuple(opened.found.squashes.values()) if opened.found.kinds == {"squash"} else ()
    if not (record := with_kept_rows(Origin(True, records), opened.table).only_record):
        return SquashDraw()
    scale = record.table_weight / record.rows if record.has_unit_mean else 1.0
    return SquashDraw(scale, record.replicates.relative if record.replicates else None)


def _subject(model: Model) -> tuple[object, ...]:
    """What models must share to be judged side by side."""
    outcome = model.outcome
    return (
        model.roles.response,
        model.roles.trials,
        model.family.name,
        outcome.classes,
        outcome.has_rest,
    )


def _roles_of_scores(
    opened: OpenInput, stated: StatedRoles, settings: Settings, family: Family | None
) -> Roles:
    """Without a model, the options say what the response is."""
    unusable = [
        name for name in _MODEL_OPTIONS if family or name not in ("exposure", "categorical")
    ]
    settings.refuse(unusable, "without --model")
    stated = stated.without(*unusable)
    if family and "response" in stated and "family" not in stated:
        stated = stated.stating(family=family)
    roles, _ = assign_roles(opened.table, declare(opened, stated, Reporter()), Reporter())
    if roles.response is None:
        raise UsageError("--score needs --response COL, or a --model that names it.")
    return roles


def score_columns(trial: Trial, settings: Settings) -> tuple[str, ...]:
    columns = split_names(settings.score, trial.columns)
    for name in (name for name in columns if name not in trial.columns):
        hint = nearest(name, trial.columns)
        raise UsageError(f"--score: {trial.name} has no column {quote(name)}.{hint}")
    return columns


def _wanted_weights(
    models: list[Model], stated: StatedRoles, columns: list[str], name: str, reporter: Reporter
) -> WeightKinds:
    """--weights, else the first model's beside the config's, as a further model has its own."""
    stored = models[0].roles.weight_kinds if models else {}
    if "weights" in stated.by_flag or not models:
        return stated_weights(stated, stored)
    if any(model.roles.weight_columns != models[0].roles.weight_columns for model in models):
        reporter.note(f"so that they compare, all models take the weights of {models[0].name}.")
    for column in (column for column in stored if column not in columns):
        reporter.warn(f"{name} has no column {quote(column)}, so its rows are not weighted by it.")
    stored = {column: kind for column, kind in stored.items() if column in columns}
    of_model = stated_weights(stated.without_config("weights", "weight_kind"), stored)
    of_config = stated_weights(stated, {})
    return {**of_config, **{c: kind or of_config.get(c) for c, kind in of_model.items()}}
