"""Which expressions run on a command's table: those stated, and those that its models bring."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.errors import UsageError, listing, quote
from squashcli.options.stated import derived_columns, split_names, stated_roles
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.tables.table import Table

if TYPE_CHECKING:
    from squashcli.tables.expressions.parser import Expression


def with_expressions(
    table: Table,
    settings: Settings,
    reporter: Reporter,
    made_with: Roles | None,
    is_ours: bool,
    models: Sequence[Roles] = (),
) -> Table:
    """A file that squashcli wrote (`is_ours`) holds its derived columns and only its kept rows.

    `made_with` are a squash's roles. Of the `models`' columns only those are derived that they or
    the options name, so `predict` needs no column from which the response came.
    """
    names = table.schema.names
    is_ours = is_ours or WEIGHT_COLUMN in names or _is_step_output(table, settings)
    stated = derived_columns(settings.derive)
    if is_ours:
        settings = settings.without_shared("where", "holdout_where")
    where = [text for roles in models for text in roles.where] + [*settings.where]
    where = [text for text in where if not (made_with and text in made_with.where)]
    brought = _brought(stated, [*models, *filter(None, [made_with])])
    if not (where or settings.holdout_where is not None or stated or (brought and models)):
        return table
    # Only now, as DuckDB takes a while to load.
    from squashcli.tables.expressions.derived_table import derive_table, matching
    from squashcli.tables.expressions.parser import parse_expression

    for name in stated:
        if (taken := matching(name, names)) and not is_ours and name not in brought:
            raise UsageError(
                f"--derive: {table.name} has a column {quote(taken[0])} already. Choose a new name."
            )
    conditions = [parse_expression(text, "--where") for text in dict.fromkeys(where)]
    holdout = None
    if settings.holdout_where is not None:
        holdout = parse_expression(settings.holdout_where, "--holdout-where")
    derive = {
        name: parse_expression(text, f"--derive {quote(name)} =")
        for name, text in (brought | stated).items()
        if not (is_ours and name in names)
    }
    for name in [name for name in derive if name in names]:
        if not all(matching(parts[0], [*names, *derive]) for parts in derive[name].references):
            del derive[name]  # the table has the column, and not what it is made from
    wanted = [*stated] if "derive" in settings.explicit or not models else []
    wanted += [name for roles in models for name in roles.columns]
    wanted += split_names(settings.score, [*names, *derive])
    wanted += [name for name in derive if any(name in text for text in settings.by)]
    wanted += filter(None, [settings.weights, settings.split_by])
    derive = _needed(derive, wanted, [*conditions, *filter(None, [holdout])])
    for name in derive.keys() & {*names}:
        reporter.note(f"{quote(name)} is derived as the model has it, in place of the table's own.")
    columns = [*names, *derive]
    codes = stated_roles(settings, {*columns, *stated, *brought, *_coded(models)})
    readers = [Roles(missing=codes.get("missing", ()), missing_in=codes.get("missing_in", {}))]
    missing = {name: sum((r.codes(name) for r in (*readers, *models)), ()) for name in columns}
    derived = derive_table(table, derive, conditions, holdout, missing)
    for name in sorted(derived.derivation.inputs & table.lacking.keys()):
        reporter.warn(f"an expression reads {quote(name)}, which {table.lacking[name].file} lacks.")
    return derived


def feasible(roles: Roles, columns: Sequence[str], reporter: Reporter) -> Roles:
    """Without the expressions that need other columns, as new rows lack an outcome."""
    from squashcli.tables.expressions.parser import parse_expression

    known, derive = {name.lower() for name in columns}, {}

    def can_run(text: str, option: str) -> bool:
        used = {parts[0].lower() for parts in parse_expression(text, option).references}
        if lacking := sorted(used - known):
            reporter.note(f"{option} {quote(text)} is not applied: it needs {listing(lacking)}.")
        return not lacking

    for name, text in roles.derive.items():
        if can_run(text, f"--derive {quote(name)} ="):
            derive[name] = text
            known.add(name.lower())
    where = tuple(text for text in roles.where if can_run(text, "--where"))
    return dataclasses.replace(roles, where=where, derive=derive)


def _coded(models: Sequence[Roles]) -> list[str]:
    return [name for roles in models for name in roles.missing_in]


def _is_step_output(table: Table, settings: Settings) -> bool:
    """A CSV file does not say who wrote it, but the config does."""
    outputs = filter(None, [settings.steps.squash, *settings.steps.holdouts])
    paths = {os.path.realpath(source.path) for source in table.sources}
    return paths <= set(map(os.path.realpath, outputs))


def _brought(stated: Mapping[str, str], files: Iterable[Roles]) -> dict[str, str]:
    brought: dict[str, str] = {}
    for name, text in (item for roles in files for item in roles.derive.items()):
        for other in (brought.setdefault(name, text), stated.get(name, text)):
            if other != text:
                raise UsageError(
                    f"--derive: {quote(name)} is both {quote(text)} and {quote(other)} in these"
                    " files and options. Give one of them another name."
                )
    return brought


def _needed(
    derive: Mapping[str, Expression], wanted: Iterable[str], conditions: Iterable[Expression]
) -> dict[str, Expression]:
    """Those that are wanted, and all from which they or the conditions are made, in order."""
    needed = {name.lower() for name in wanted}
    needed |= {parts[0].lower() for condition in conditions for parts in condition.references}
    for name, expression in reversed([*derive.items()]):
        if name.lower() in needed:
            needed |= {parts[0].lower() for parts in expression.references}
    return {name: expression for name, expression in derive.items() if name.lower() in needed}
