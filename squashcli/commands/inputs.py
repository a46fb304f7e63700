"""A command's input, and the values that its options resolve to on it."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from dataclasses import dataclass
from typing import Any

from squashcli.columns.assign import Declaration
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.commands.outputs import check_outputs
from squashcli.errors import DataError, UsageError, quote
from squashcli.files.metadata import read_footer
from squashcli.files.results import holdout_writer
from squashcli.files.squash import read_squash_record
from squashcli.options.stated import dialect_of
from squashcli.options.table import DIALECT, Settings
from squashcli.reporting import Reporter
from squashcli.scan.identity import Holdout
from squashcli.scan.pieces import Scan
from squashcli.scan.workers import start_workers
from squashcli.squashing.record import SquashRecord
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments
from squashcli.tables.opening import open_table
from squashcli.tables.output import TABLE_SUFFIXES
from squashcli.tables.sources import Source, find_sources, spooled
from squashcli.tables.table import Table

_TABLES = {None, "moments", "squash", "holdout", "predictions"}  # the kinds that hold rows


@dataclass(frozen=True)
class Input:
    sources: list[Source]
    kinds: frozenset[str | None]  # of the files; None for one that squashcli did not write
    squashes: dict[str, SquashRecord]  # by the file's name

    @property
    def name(self) -> str:
        return self.sources[0].name

    @property
    def is_moments(self) -> bool:
        return "moments" in self.kinds

    def table(self, settings: Settings, reporter: Reporter) -> Table:
        if self.is_moments:
            raise DataError(f"{self.name} is a moments file, and a table is needed here.")
        if all(source.is_parquet for source in self.sources):
            settings.refuse(DIALECT, "with Parquet files")
            settings = settings.without(*DIALECT)
        return open_table(self.sources, dialect_of(settings), reporter)

    def rereadable(self, stack: contextlib.ExitStack) -> Input:
        sources = [s if s.filesystem else spooled(s, stack) for s in self.sources]
        return dataclasses.replace(self, sources=sources)

    def declare(self, table: Table, stated: dict[str, Any], reporter: Reporter) -> Declaration:
        """The stated roles, over those that squashes among the input were made with."""
        first = self.squashes.get(self.name)
        inherited = self.inherited(table, stated, reporter)
        return Declaration(Roles(**inherited | stated), first.roles if first else None)

    def inherited(self, table: Table, stated: dict[str, Any], reporter: Reporter) -> dict[str, Any]:
        if not self.squashes:
            if WEIGHT_COLUMN in table.schema.names and not stated.get("weights"):
                reporter.note(f"the column {quote(WEIGHT_COLUMN)} gives the rows' weights.")
                return {"weights": WEIGHT_COLUMN}
            return {}
        if len(self.sources) > 1:
            self.require_totals(stated)
        record = next(iter(self.squashes.values()))
        roles, keep = record.roles, ["categorical", "missing", "missing_in", "fold_case"]
        inherited = {
            "weights": record.weight_column,
            "ignore": tuple(filter(None, [roles.weights])),
        }
        if stated.get("response") in (None, roles.response):
            keep += ["response", "exposure", "match", "strata", "max_missing", "power", "impute"]
            if stated.get("family") in (None, roles.family):
                keep += ["family", "positive"]
            inherited = {"weights": record.weight_column, "predictors": roles.predictors}
        return {name: getattr(roles, name) for name in keep} | inherited

    def require_totals(self, stated: dict[str, Any]) -> None:
        """Squashes can be stacked or squashed again only while their weights count rows."""
        for name, record in self.squashes.items():
            if record.has_unit_mean and not stated.get("weights"):
                raise DataError(
                    f"{name} has weights of mean 1, which no longer say how many rows it stands"
                    f" for. To use them anyway, pass --weights {record.weight_column}."
                )


def find_input(
    settings: Settings, reporter: Reporter, suffixes: tuple[str, ...] = TABLE_SUFFIXES
) -> Input:
    """Also checks the outputs. A mix of moments files and tables is refused."""
    sources = find_sources(settings.input, reporter)
    check_outputs(settings, sources, suffixes)
    kinds, squashes = {}, {}
    for source in sources:
        footer = read_footer(source)
        kinds[footer.kind if footer else None] = source.name
        if footer and footer.kind == "squash":
            squashes[source.name] = read_squash_record(footer)
    if "moments" in kinds and len(kinds) > 1:
        other = next(name for kind, name in kinds.items() if kind != "moments")
        raise UsageError(f"{kinds['moments']} is a moments file and {other} is not. Give one kind.")
    for kind in kinds.keys() - _TABLES:
        raise DataError(f"{kinds[kind]} is a {kind} file, not a table or a moments file.")
    return Input(sources, frozenset(kinds), squashes)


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
    return settings.without_shared(*DIALECT, "holdout", "holdout_output", "split_by")


def open_scan(
    table: Table, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> Scan:
    """With the holdout that the options state. The stack keeps the workers."""
    holdout = None
    if settings.holdout:
        holdout = Holdout(settings.holdout, settings.seed, settings.split_by)
    workers = stack.enter_context(start_workers(settings.threads, settings.scheduler))
    return Scan(table, workers, reporter, holdout)


def read_once(over: Scan, declared: Declaration, settings: Settings, pool_size: int) -> Moments:
    """The pass, with the seed and the holdout's output that the options state."""
    path = settings.holdout_output
    writer = functools.partial(holdout_writer, path) if path else None
    return take_moments(over, declared, settings.seed, pool_size, writer)
