"""The one place where a table is opened, with its stated roles and its expressions."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from squashcli.columns.roles import WEIGHT_COLUMN, Roles, operand_meaning
from squashcli.errors import DataError, UsageError, listing, quote
from squashcli.options.dialect import dialect_of
from squashcli.options.stated import StatedRoles, derived_columns, split_names, stated_roles
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input
from squashcli.scan.holdout import Holdout
from squashcli.scan.pieces import Scan
from squashcli.scan.workers import start_workers
from squashcli.tables.opening import FORMATS, open_table
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.kinds import Schema
from squashcli.tables.table import Table

if TYPE_CHECKING:
    from squashcli.tables.expressions.parser import Expression


@dataclass(frozen=True)
class OpenInput:
    found: Input
    table: Table
    stated: StatedRoles
    weight_column: str | None  # a squash's own; None for any other table

    @property
    def columns(self) -> list[str]:
        return self.table.schema.names


def open_input(
    found: Input,
    settings: Settings,
    reporter: Reporter,
    models: Sequence[Roles] = (),
    skipped: Collection[str] = (),
    holdout_where: str | None = None,
) -> OpenInput:
    """The table has the filters and derived columns of the options, and those of `models`.

    `skipped` are options that are not meant for this input. `holdout_where` is a model's.
    """
    if found.is_moments:
        raise DataError(f"{found.name} is a moments file, and a table is needed here.")
    is_step_output = _is_among(found, [settings.steps.squash, *settings.steps.holdouts])
    if is_step_output:  # the top of a config describes its table, not what its steps write
        skipped = {*skipped} | (settings.shared & {*DIALECT, *HOLDOUT, "split_by"})
    stored = _open_stored(found, settings, reporter, skipped)
    stored.require_everywhere([*(n for roles in models for n in roles.columns), *settings.score])
    files = [*models, *filter(None, [found.made_with])]
    schema = functools.reduce(Schema.merge, (Schema(r.schema.binding) for r in files), Schema())
    stored.stored_kinds = schema.kinds
    derived = {} if "derive" in skipped else derived_columns(settings.derive)
    known = {*stored.schema.names, *derived, *_brought(derived, files)}
    known |= {name for roles in models for name in roles.missing_in}
    stated = stated_roles(settings, known, skipped)
    column = _weight_column(found, stored, settings, stated)
    is_ours = is_step_output or column is not None or found.kinds <= {"squash", "holdout"}
    if is_ours:
        stated = stated.without_config("holdout_where")
    if holdout_where is not None:
        stated = stated.stating(holdout_where=holdout_where)
    table = _with_expressions(stored, stated, settings, reporter, found.made_with, is_ours, models)
    return OpenInput(found, table, stated, column)


def open_scan(
    table: Table, roles: Roles, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> Scan:
    """The scan has the holdout of these roles. The stack keeps the workers."""
    holdout = None
    if roles.holdout_where is not None:
        holdout = Holdout(0.0, 0, where=roles.holdout_where)
    elif roles.holdout:
        holdout = Holdout(roles.holdout, settings.seed, roles.split_by)
    workers = stack.enter_context(start_workers(settings.threads, settings.scheduler))
    return Scan(table, workers, reporter, holdout)


def _open_stored(
    found: Input, settings: Settings, reporter: Reporter, skipped: Collection[str]
) -> Table:
    dialect = dialect_of(settings, skipped) if found.is_csv else TYPED
    if not found.is_csv:
        reason = f"with {found.name}, which is {FORMATS[found.sources[0].format]}"
        settings.refuse([name for name in DIALECT if name not in skipped], reason)
    if dialect not in found.tables:
        found.tables[dialect] = open_table(found.sources, dialect, reporter)
    return copy.copy(found.tables[dialect])


def _is_among(found: Input, paths: Iterable[str | None]) -> bool:
    """A CSV file does not say who wrote it, but the config does."""
    among = {os.path.realpath(path) for path in paths if path}
    return all(os.path.realpath(source.path) in among for source in found.sources)


def _weight_column(
    found: Input, table: Table, settings: Settings, stated: StatedRoles
) -> str | None:
    if record := next(iter(found.squashes.values()), None):
        return record.weight_column
    name, is_step = settings.steps.weight_column, _is_among(found, [settings.steps.squash])
    if name is not None and (is_step or stated.roles.weights == name):
        return name
    return WEIGHT_COLUMN if WEIGHT_COLUMN in table.schema.names else None


def _with_expressions(
    table: Table,
    stated: StatedRoles,
    settings: Settings,
    reporter: Reporter,
    made_with: Roles | None,
    is_ours: bool,
    models: Sequence[Roles],
) -> Table:
    """A file that squashcli wrote (`is_ours`) holds its derived columns and only its kept rows.

    `made_with` are a squash's roles. Of the `models`' columns only those are derived that they or
    the options name, so `predict` needs no column from which the response came.
    """
    names = table.schema.names
    asked = (stated.without_config("where") if is_ours else stated).roles
    where = [text for roles in (*models, asked) for text in roles.where]
    where = [text for text in where if not (made_with and text in made_with.where)]
    brought = _brought(asked.derive, [*models, *filter(None, [made_with])])
    if not (where or asked.holdout_where is not None or asked.derive or (brought and models)):
        return table
    # Only now, as DuckDB takes a while to load.
    from squashcli.tables.expressions.binding import matching
    from squashcli.tables.expressions.derived_table import derive_table
    from squashcli.tables.expressions.parser import parse_expression

    for name in asked.derive:
        if (taken := matching(name, names)) and not is_ours and name not in brought:
            raise UsageError(
                f"--derive: {table.name} has a column {quote(taken[0])} already. Choose a new name."
            )
    conditions = [parse_expression(text, "--where") for text in dict.fromkeys(where)]
    holdout = None
    if asked.holdout_where is not None:
        holdout = parse_expression(asked.holdout_where, "--holdout-where")
    derive = {
        name: parse_expression(text, f"--derive {quote(name)} =")
        for name, text in (brought | asked.derive).items()
        if not (is_ours and name in names)
    }
    for name in [name for name in derive if name in names]:
        if not all(matching(parts[0], [*names, *derive]) for parts in derive[name].references):
            del derive[name]  # the table has the column, and not what it is made from
    wanted = [*asked.derive] if "derive" in stated.by_flag or not models else []
    wanted += [name for roles in models for name in roles.columns]
    wanted += split_names(settings.score, [*names, *derive])
    wanted += [name for name in derive if any(name in text for text in settings.by)]
    wanted += filter(None, [asked.weights, asked.split_by])
    derive = _needed(derive, wanted, [*conditions, *filter(None, [holdout])])
    for name in derive.keys() & {*names}:
        reporter.note(f"{quote(name)} is derived as the model has it, in place of the table's own.")
    readers = [asked, *models, *filter(None, [made_with])]
    derived = derive_table(
        table, derive, conditions, holdout, lambda n: operand_meaning(n, readers)
    )
    for name in sorted(derived.derivation.inputs):
        if len(kinds := {roles.schema.binding.get(name) for roles in models} - {None}) > 1:
            raise UsageError(
                f"an expression reads {quote(name)}, which these models take for"
                f" {' and for '.join(sorted(map(str, kinds)))}. Give one model at a time."
            )
    for bound in derived.derivation.expressions:
        for warning in bound.warnings:
            reporter.warn(warning)
    for name in sorted(derived.derivation.inputs & table.lacking.keys()):
        reporter.warn(f"an expression reads {quote(name)}, which {table.lacking[name].file} lacks.")
    return derived


def feasible(roles: Roles, columns: Sequence[str], reporter: Reporter) -> Roles:
    """Drop the expressions that need other columns, as new rows lack an outcome."""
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
    """List the wanted columns, and all from which they or the conditions are made, in order."""
    needed = {name.lower() for name in wanted}
    needed |= {parts[0].lower() for condition in conditions for parts in condition.references}
    for name, expression in reversed([*derive.items()]):
        if name.lower() in needed:
            needed |= {parts[0].lower() for parts in expression.references}
    return {name: expression for name, expression in derive.items() if name.lower() in needed}
