"""The values that a command's options resolve to on its input."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

from squashcli.columns.assign import Declaration
from squashcli.columns.roles import WEIGHT_COLUMN, Roles, weighted_by
from squashcli.errors import DataError, quote
from squashcli.files.results import holdout_writer
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.scan.holdout import Holdout
from squashcli.scan.pieces import Scan
from squashcli.scan.workers import start_workers
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments
from squashcli.tables.table import Table


def declare(found: Input, table: Table, stated: dict[str, Any], reporter: Reporter) -> Declaration:
    """The stated roles, over those that squashes among the input were made with."""
    first = found.squashes.get(found.name)
    if first:  # its rows met its conditions, and it holds its derived columns
        where = tuple(dict.fromkeys([*first.roles.where, *stated.get("where", ())]))
        stated = stated | {"where": where, "derive": first.roles.derive | stated.get("derive", {})}
    if len(found.sources) > 1:
        require_totals(found, stated)
    wanted = (stated.get("weights"), *stated.get("further_weights", ()))
    weights = row_weights(found, table, wanted, reporter)
    roles = Roles(**_inherited_roles(found, stated) | stated | weights)
    # As in the table, a column of weights is no predictor unless it is named as one.
    if not stated.get("predictors"):
        kept = tuple(name for name in roles.predictors if name not in roles.further_weights)
        ignore = (*roles.ignore, *roles.further_weights)
        roles = dataclasses.replace(roles, predictors=kept, ignore=ignore)
    return Declaration(roles, first.roles if first else None)


def squash_weight_column(found: Input, table: Table) -> str | None:
    """None unless the input is squashes."""
    if record := next(iter(found.squashes.values()), None):
        return record.weight_column
    return WEIGHT_COLUMN if WEIGHT_COLUMN in table.schema.names else None


def row_weights(
    found: Input, table: Table, wanted: Sequence[str | None], reporter: Reporter
) -> dict[str, Any]:
    """The fields of Roles for the wanted weights. A squash's are never dropped for them."""
    names = [table.require(name, "--weights") for name in wanted if name is not None]
    if (column := squash_weight_column(found, table)) is None:
        return weighted_by(*names)
    record = next(iter(found.squashes.values()), None)
    included = record.roles.weight_columns if record else ()
    if not (record or names):
        reporter.note(f"the column {quote(column)} gives the rows' weights.")
    for name in (name for name in names if name != column):
        if name in included:
            reporter.note(f"the squash's weights hold {quote(name)} already.")
        elif record:
            reporter.note(f"the squash's weights are multiplied by {quote(name)}.")
        else:
            reporter.warn(
                f"{quote(column)} is multiplied by {quote(name)}. If the squash was made with those"
                " weights, it holds them already: leave --weights out."
            )
    return weighted_by(column, *(name for name in names if name not in included))


def _inherited_roles(found: Input, stated: dict[str, Any]) -> dict[str, Any]:
    if not found.squashes:
        return {}
    roles = next(iter(found.squashes.values())).roles
    keep = ["categorical", "missing", "missing_in", "fold_case", "knots"]
    if stated.get("response") not in (None, roles.response):
        ignore = tuple(name for name in roles.weight_columns if name != WEIGHT_COLUMN)
        return {name: getattr(roles, name) for name in keep} | {"ignore": ignore}
    keep += ["response", "predictors", "exposure", "trials", "also", "match", "strata"]
    keep += ["max_missing", "power", "impute"]
    if stated.get("family") in (None, roles.family):
        keep += ["family", "positive"]
    return {name: getattr(roles, name) for name in keep}


def require_totals(found: Input, stated: dict[str, Any]) -> None:
    """Squashes can be stacked or squashed again only while their weights count rows."""
    for name, record in found.squashes.items():
        if record.has_unit_mean and stated.get("weights") != record.weight_column:
            raise DataError(
                f"{name} has weights of mean 1, which no longer say how many rows it stands"
                f" for. To use them anyway, pass --weights {record.weight_column}."
            )


def for_own_files(settings: Settings, found: Input) -> Settings:
    """A config's dialect and holdout describe its table, not the files that its steps write."""
    paths, steps = {os.path.realpath(source.path) for source in found.sources}, settings.steps

    def is_input(path: str | None) -> bool:
        return path is not None and paths == {os.path.realpath(path)}

    if is_input(steps.squash):
        settings = settings.without_shared(*DIALECT, "weights")
        if steps.weight_column not in (None, WEIGHT_COLUMN) and not found.squashes:
            if settings.weights != steps.weight_column:
                settings.refuse(("weights",), "on a CSV squash with a --weight-column")
            given = settings.given | {"weights"}
            settings = dataclasses.replace(settings, weights=steps.weight_column, given=given)
    elif not any(map(is_input, steps.holdouts)):
        return settings
    return settings.without_shared(*DIALECT, *HOLDOUT, "holdout_output", "split_by")


def open_scan(
    table: Table, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> Scan:
    """With the holdout that the options state. The stack keeps the workers."""
    holdout = None
    if settings.holdout_where is not None:
        holdout = Holdout(0.0, 0, where=settings.holdout_where)
    elif settings.holdout:
        holdout = Holdout(settings.holdout, settings.seed, settings.split_by)
    workers = stack.enter_context(start_workers(settings.threads, settings.scheduler))
    return Scan(table, workers, reporter, holdout)


def read_once(
    over: Scan,
    declared: Declaration,
    settings: Settings,
    pool_size: int,
    with_pilot: bool = True,
    with_bands: bool = True,
) -> Moments:
    """The pass, with the seed and the holdout's output that the options state."""
    path = settings.holdout_output
    writer = functools.partial(holdout_writer, path) if path else None
    given = None
    if settings.pilot:
        from squashcli.files.model import read_model
        from squashcli.models.given_pilot import given_pilot

        model = read_model(settings.pilot, over.reporter)
        given = functools.partial(given_pilot, model, over.table.schema.names)
    return take_moments(
        over, declared, settings.seed, pool_size, writer, given, with_pilot, with_bands
    )
