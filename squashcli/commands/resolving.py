"""The values that a command's options resolve to on its input."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from typing import Any

from squashcli.columns.assign import Declaration
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.commands.inputs import Input
from squashcli.errors import DataError, quote
from squashcli.files.results import holdout_writer
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.scan.holdout import Holdout
from squashcli.scan.pieces import Scan
from squashcli.scan.workers import start_workers
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments
from squashcli.tables.table import Table


def declare(found: Input, table: Table, stated: dict[str, Any], reporter: Reporter) -> Declaration:
    """The stated roles, over those that squashes among the input were made with."""
    first = found.squashes.get(found.name)
    inherited = inherited_roles(found, table, stated, reporter)
    if first:  # its rows met its conditions, and it holds its derived columns
        where = dict.fromkeys([*first.roles.where, *stated.get("where", ())])
        stated = stated | {
            "where": (*where,),
            "derive": first.roles.derive | stated.get("derive", {}),
        }
    return Declaration(Roles(**inherited | stated), first.roles if first else None)


def inherited_roles(
    found: Input, table: Table, stated: dict[str, Any], reporter: Reporter
) -> dict[str, Any]:
    if not found.squashes:
        if WEIGHT_COLUMN in table.schema.names and not stated.get("weights"):
            reporter.note(f"the column {quote(WEIGHT_COLUMN)} gives the rows' weights.")
            return {"weights": WEIGHT_COLUMN}
        return {}
    if len(found.sources) > 1:
        require_totals(found, stated)
    record = next(iter(found.squashes.values()))
    roles, keep = record.roles, ["categorical", "missing", "missing_in", "fold_case", "knots"]
    inherited = {
        "weights": record.weight_column,
        "ignore": tuple(filter(None, [roles.weights])),
    }
    if stated.get("response") in (None, roles.response):
        keep += [
            "response",
            "exposure",
            "trials",
            "also",
            "match",
            "strata",
            "max_missing",
            "power",
            "impute",
        ]
        if stated.get("family") in (None, roles.family):
            keep += ["family", "positive"]
        inherited = {"weights": record.weight_column, "predictors": roles.predictors}
    return {name: getattr(roles, name) for name in keep} | inherited


def require_totals(found: Input, stated: dict[str, Any]) -> None:
    """Squashes can be stacked or squashed again only while their weights count rows."""
    for name, record in found.squashes.items():
        if record.has_unit_mean and not stated.get("weights"):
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
        if steps.weight_column and settings.weights is None:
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


def read_once(over: Scan, declared: Declaration, settings: Settings, pool_size: int) -> Moments:
    """The pass, with the seed and the holdout's output that the options state."""
    path = settings.holdout_output
    writer = functools.partial(holdout_writer, path) if path else None
    given = None
    if settings.pilot:
        from squashcli.commands.piloting import given_pilot
        from squashcli.files.model import read_model

        model = read_model(settings.pilot, over.reporter)
        given = functools.partial(given_pilot, model, over.table.schema.names)
    return take_moments(over, declared, settings.seed, pool_size, writer, given)
