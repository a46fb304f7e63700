"""The rows on which `roc` and `evaluate` try models: a table, its holdout, or a pool."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from squashcli.columns.assign import assign_roles, inherited_roles, stated_roles
from squashcli.columns.classes import class_places, classify
from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, RowError, UsageError, quote
from squashcli.files.metadata import read_stamp
from squashcli.models.applying import Holdout, adapted, find_holdout, missing_codes, require_column
from squashcli.models.model import Model
from squashcli.models.origin import for_own_files, with_options, without_options, without_shared
from squashcli.numerics.arrays import Floats, Ints
from squashcli.options.resolve import refuse
from squashcli.options.table import DIALECT, Settings
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Batch, scan
from squashcli.scan.workers import start_workers
from squashcli.sums.merging import merge_files
from squashcli.sums.moments import Moments
from squashcli.tables.dialect import Dialect
from squashcli.tables.sources import Source
from squashcli.tables.table import Table, open_table

T = TypeVar("T")
_MODEL_OPTIONS = (
    "predictors", "ignore", "categorical", "exposure", "match", "strata", "max_missing", "power",
    "impute",
)  # fmt: skip


@dataclass(frozen=True)
class Cases:
    """Some rows of the trial."""

    rows: pa.Table  # the whole piece, so that an error names the right row
    dialect: Dialect | None
    at: Ints | slice
    pool_weights: Floats | None = None

    def frame(self, roles: Roles) -> Frame:
        return read_frame(self.rows, roles, self.dialect).take(self.at)

    def weights(self, frame: Frame) -> Floats:
        weights = np.ones(frame.size) if frame.weights is None else frame.weights
        return weights if self.pool_weights is None else weights * self.pool_weights


@dataclass(frozen=True)
class _OnPiece(Generic[T]):
    work: Callable[[Cases], T]
    holdout: Holdout

    def __call__(self, batch: Batch) -> T:
        held = self.holdout.rows(batch)
        at = slice(None) if held is None else np.flatnonzero(held)
        return self.work(Cases(batch.rows, self.holdout.dialect, at))


@dataclass(frozen=True)
class Trial:
    name: str
    columns: list[str]
    roles: Roles  # the response, the weights and the missing codes
    models: list[Model]  # each reads its predictors and its exposure
    data: tuple[Table, Holdout] | Moments

    def parts(
        self, work: Callable[[Cases], T], settings: Settings, reporter: Reporter
    ) -> Iterator[T]:
        if isinstance(self.data, Moments):
            try:
                yield work(Cases(self.data.pool.rows, None, slice(None), _pool_weights(self.data)))
            except RowError as error:
                raise error.within(self.name) from None
            return
        table, holdout = self.data
        task = _OnPiece(work, holdout)
        with start_workers(settings) as workers:
            yield from (done.value for done in scan(table, lambda: task, workers, reporter))

    def describe(self) -> dict[str, Any]:
        holdout = None if isinstance(self.data, Moments) else self.data[1].roles.holdout
        return {"response": self.roles.response, "weights": self.roles.weights, "holdout": holdout}


def _pool_weights(moments: Moments) -> Floats:
    """One over each row's chance, scaled to each class's exact weight."""
    frame, sums = read_frame(moments.pool.rows, moments.roles), moments.sums
    places = class_places(classify(frame, moments.roles), sums.classes)
    own = 1 if frame.weights is None else frame.weights
    found = np.bincount(places, own / moments.pool.chance, len(sums.classes))
    return (sums.weight / np.where(found > 0, found, 1))[places] / moments.pool.chance


def open_trial(
    sources: list[Source],
    is_moments: bool,
    models: list[Model],
    settings: Settings,
    reporter: Reporter,
    free: Collection[str] = (),
) -> Trial:
    """`free` are further options that need not agree with the models."""
    data: tuple[Table, Holdout] | Moments
    if is_moments:
        unusable = (*DIALECT, "holdout", "split_by", "weights", "scheduler")
        refuse(settings, unusable, "with a moments file")
        if not models:
            raise DataError(f"{sources[0].name} is a moments file, and a table is needed here.")
        data = merge_files(sources, reporter)
        name, columns, weights = sources[0].name, data.pool.rows.column_names, data.roles.weights
        reporter.note(f"the figures are estimates from a weighted pool of {len(data.pool):,} rows.")
    else:
        settings = for_own_files(settings, sources)
        table = open_table(sources, settings, reporter)
        name, columns = table.name, table.schema.names
        settings, weights = _table_weights(table, models, settings, reporter)
        data = table, find_holdout(table, models, settings, reporter)
        if not models:
            return Trial(name, columns, _own_roles(table, settings, weights), [], data)
    first = models[0]
    for model in models[1:]:
        if (model.roles.response, model.outcome) != (first.roles.response, first.outcome):
            raise UsageError(f"{model.name} and {first.name} differ in their response or family.")
    readers = [adapted(model, settings, columns, name, free) for model in models]
    require_column(str(first.roles.response), columns, name, first.name)
    codes = missing_codes(first.roles, stated_roles(settings, {*columns, *first.roles.missing_in}))
    roles = dataclasses.replace(_bare(first.roles, weights), **codes)
    return Trial(name, columns, roles, readers, data)


def _bare(roles: Roles, weights: str | None) -> Roles:
    return dataclasses.replace(
        roles, predictors=(), match=(), strata=(), exposure=None, weights=weights
    )


def _own_roles(table: Table, settings: Settings, weights: str | None) -> Roles:
    """Without a model, the options say what the response is."""
    refuse(settings, _MODEL_OPTIONS, "without --model")
    settings = without_options(settings, *_MODEL_OPTIONS)
    if settings.response and not settings.family:
        settings = with_options(settings, family="binomial")
    roles, _ = assign_roles(table, settings, Reporter())
    if roles.response is None:
        raise UsageError("--score needs --response COL, or a --model that names it.")
    return _bare(roles, weights)


def _table_weights(
    table: Table, models: list[Model], settings: Settings, reporter: Reporter
) -> tuple[Settings, str | None]:
    """--weights, else a squash's own, else the column by which the model's table was weighted."""
    kinds = {(read_stamp(source) or {}).get("kind") for source in table.sources}
    own = inherited_roles(table, without_shared(settings, "weights"), reporter).get("weights")
    if own or kinds == {"holdout"}:
        settings = without_shared(settings, "holdout", "split_by", *["weights"] * bool(own))
    if own:
        refuse(settings, ("holdout",), "on a squash, as a split within one misleads")
        reporter.note("a squash is no test set for a model that was fitted to it; see --holdout.")
    if weights := settings.weights or own:
        return settings, table.require(weights, "--weights")
    weights = models[0].roles.weights if models else None
    if weights is not None and weights not in table.schema.names:
        reporter.warn(f"{table.name} has no column {quote(weights)}, so its rows weigh the same.")
        weights = None
    return settings, weights
