"""The input of `roc` and `evaluate` becomes a trial of their models."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection
from typing import Any

from squashcli.columns.assign import assign_roles
from squashcli.columns.roles import Roles, weighted_by
from squashcli.errors import DataError, UsageError, listing, nearest, quote
from squashcli.evaluation.trial import Trial
from squashcli.files.moments import merge_files
from squashcli.models.model import Model
from squashcli.numerics.families import BINOMIAL, Family
from squashcli.options.stated import split_names, stated_roles, with_known_family
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.requests.models import adapted, judging_scan, missing_codes, require_column
from squashcli.requests.roles import (
    declare,
    for_own_files,
    require_totals,
    row_weights,
    squash_weight_column,
)
from squashcli.scan.pieces import Scan
from squashcli.sums.moments import Moments
from squashcli.tables.table import Table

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
    data: Scan | Moments
    settings = with_known_family(settings, models[0].family if models else None)
    if found.is_moments:
        unusable = (*DIALECT, *HOLDOUT, "split_by", "weights", "scheduler", "where", "derive")
        settings.refuse(unusable, "with a moments file")
        if not models:
            raise DataError(f"{found.name} is a moments file, and a table is needed here.")
        data = merge_files(found.sources, reporter)
        name, columns = found.name, data.pool.rows.column_names
        wanted = _wanted_weights(models, settings.without("weights"), columns, name, reporter)
        weights = weighted_by(*data.roles.weight_columns, *wanted)
        reporter.note(f"the figures are estimates from a weighted pool of {len(data.pool):,} rows.")
    else:
        settings = for_own_files(settings, found)
        table = found.table(settings, reporter, [model.roles for model in models])
        name, columns = table.name, table.schema.names
        settings, weights = _table_weights(found, table, models, settings, reporter)
        data = judging_scan(table, models, settings, reporter, stack)
        if not models:
            roles = _own_roles(found, table, settings, family)
            return Trial(name, columns, dataclasses.replace(roles.bare(), **weights), [], data)
    first = models[0]
    for model in models[1:]:
        if _subject(model) != _subject(first):
            raise UsageError(f"{model.name} and {first.name} differ in their response or family.")
    readers = [adapted(model, settings, columns, name, free) for model in models]
    for column in filter(None, [first.roles.response, first.roles.trials]):
        require_column(column, columns, name, first.name)
    stated = stated_roles(settings, {*columns, *first.roles.missing_in})
    changes = weights | missing_codes(first.roles, stated)
    changes["categorical"] = (*first.roles.categorical, *stated.get("categorical", ()))
    roles = dataclasses.replace(first.roles.bare(), exposure=None, **changes)
    return Trial(name, columns, roles, readers, data)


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


def _own_roles(found: Input, table: Table, settings: Settings, family: Family | None) -> Roles:
    """Without a model, the options say what the response is."""
    unusable = [
        name for name in _MODEL_OPTIONS if family or name not in ("exposure", "categorical")
    ]
    settings.refuse(unusable, "without --model")
    stated = stated_roles(settings.without(*unusable), table.schema.names)
    if settings.response and family:
        stated.setdefault("family", family)
    roles, _ = assign_roles(table, declare(found, table, stated, Reporter()), Reporter())
    if roles.response is None:
        raise UsageError("--score needs --response COL, or a --model that names it.")
    return roles


def score_columns(trial: Trial, settings: Settings) -> tuple[str, ...]:
    columns = split_names(settings.score, trial.columns)
    for name in (name for name in columns if name not in trial.columns):
        hint = nearest(name, trial.columns)
        raise UsageError(f"--score: {trial.name} has no column {quote(name)}.{hint}")
    return columns


def _table_weights(
    found: Input, table: Table, models: list[Model], settings: Settings, reporter: Reporter
) -> tuple[Settings, dict[str, Any]]:
    """--weights, else those by which the model's rows were weighted; times a squash's."""
    is_squash = squash_weight_column(found, table) is not None
    if is_squash or found.kinds == {"holdout"}:
        settings = settings.without_shared(*HOLDOUT, "split_by")
    if is_squash:
        settings = settings.without_shared("weights")
        settings.refuse(HOLDOUT, "on a squash, as a split within one misleads")
        reporter.note("a squash is no test set for a model that was fitted to it; see --holdout.")
    if len(found.sources) > 1:
        require_totals(found, {"weights": settings.weights})
    wanted = _wanted_weights(models, settings, table.schema.names, table.name, reporter)
    if wanted and is_squash and not (found.squashes or settings.weights):
        reporter.note(f"the squash's weights are taken to hold {listing(wanted)} already.")
        wanted = []
    return settings, row_weights(found, table, wanted, reporter)


def _wanted_weights(
    models: list[Model], settings: Settings, columns: list[str], name: str, reporter: Reporter
) -> list[str]:
    """A config's shared weights are the table's, and a further model has its own beside them."""
    stated = [] if settings.weights is None else [settings.weights]
    if "weights" in settings.explicit or not models:
        return stated
    wanted = models[0].roles.weight_columns
    if any(model.roles.weight_columns != wanted for model in models):
        reporter.note(f"so that they compare, all models take the weights of {models[0].name}.")
    for column in (column for column in wanted if column not in columns):
        reporter.warn(f"{name} has no column {quote(column)}, so its rows are not weighted by it.")
    return [*stated, *(column for column in wanted if column in columns)]
