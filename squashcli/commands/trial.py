"""The input of `roc` and `evaluate` becomes a trial of their models."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection

from squashcli.columns.assign import assign_roles
from squashcli.columns.roles import Roles
from squashcli.commands.applying import adapted, judging_scan, missing_codes, require_column
from squashcli.commands.inputs import Input
from squashcli.commands.resolving import declare, for_own_files, inherited_roles
from squashcli.errors import DataError, UsageError, quote
from squashcli.evaluation.trial import Trial
from squashcli.files.moments import merge_files
from squashcli.models.model import Model
from squashcli.numerics.families import BINOMIAL
from squashcli.options.stated import stated_roles, with_known_family
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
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
) -> Trial:
    """`free` are further options that need not agree with the models."""
    data: Scan | Moments
    settings = with_known_family(settings, models[0].family if models else None)
    if found.is_moments:
        unusable = (*DIALECT, *HOLDOUT, "split_by", "weights", "scheduler", "where", "derive")
        settings.refuse(unusable, "with a moments file")
        if not models:
            raise DataError(f"{found.name} is a moments file, and a table is needed here.")
        data = merge_files(found.sources, reporter)
        name, columns, weights = found.name, data.pool.rows.column_names, data.roles.weights
        reporter.note(f"the figures are estimates from a weighted pool of {len(data.pool):,} rows.")
    else:
        settings = for_own_files(settings, found)
        table = found.table(settings, reporter, [model.roles for model in models])
        name, columns = table.name, table.schema.names
        settings, weights = _table_weights(found, table, models, settings, reporter)
        data = judging_scan(table, models, settings, reporter, stack)
        if not models:
            return Trial(name, columns, _own_roles(found, table, settings, weights), [], data)
    first = models[0]
    for model in models[1:]:
        if _subject(model) != _subject(first):
            raise UsageError(f"{model.name} and {first.name} differ in their response or family.")
    readers = [adapted(model, settings, columns, name, free) for model in models]
    require_column(str(first.roles.response), columns, name, first.name)
    codes = missing_codes(first.roles, stated_roles(settings, {*columns, *first.roles.missing_in}))
    roles = dataclasses.replace(_bare(first.roles, weights), **codes)
    return Trial(name, columns, roles, readers, data)


def _subject(model: Model) -> tuple[object, ...]:
    """What models must share to be judged side by side."""
    outcome = model.outcome
    return model.roles.response, model.family.name, outcome.classes, outcome.has_rest


def _bare(roles: Roles, weights: str | None) -> Roles:
    return dataclasses.replace(
        roles, predictors=(), match=(), strata=(), exposure=None, weights=weights
    )


def _own_roles(found: Input, table: Table, settings: Settings, weights: str | None) -> Roles:
    """Without a model, the options say what the response is."""
    settings.refuse(_MODEL_OPTIONS, "without --model")
    stated = stated_roles(settings.without(*_MODEL_OPTIONS), table.schema.names)
    if settings.response:
        stated.setdefault("family", BINOMIAL)
    roles, _ = assign_roles(table, declare(found, table, stated, Reporter()), Reporter())
    if roles.response is None:
        raise UsageError("--score needs --response COL, or a --model that names it.")
    return _bare(roles, weights)


def _table_weights(
    found: Input, table: Table, models: list[Model], settings: Settings, reporter: Reporter
) -> tuple[Settings, str | None]:
    """--weights, else a squash's own, else the column by which the model's table was weighted."""
    stated = stated_roles(settings.without_shared("weights"), table.schema.names)
    own = inherited_roles(found, table, stated, reporter).get("weights")
    if own or found.kinds == {"holdout"}:
        settings = settings.without_shared(*HOLDOUT, "split_by")
    if own:
        settings = settings.without_shared("weights")
        settings.refuse(HOLDOUT, "on a squash, as a split within one misleads")
        reporter.note("a squash is no test set for a model that was fitted to it; see --holdout.")
    if weights := settings.weights or own:
        return settings, table.require(weights, "--weights")
    weights = models[0].roles.weights if models else None
    if weights is not None and weights not in table.schema.names:
        reporter.warn(f"{table.name} has no column {quote(weights)}, so its rows weigh the same.")
        weights = None
    return settings, weights
