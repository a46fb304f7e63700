"""A table with --derive's columns and --where's rows. The work is done where a piece is read."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, UsageError, nearest
from squashcli.numerics.arrays import Ints, Mask
from squashcli.reporting import Reporter
from squashcli.tables.expressions.binding import BoundExpression, bind, find_columns
from squashcli.tables.expressions.parser import Expression
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.inference import HeadColumn, describe, is_unmarked_text, kind_of_type
from squashcli.tables.schema.kinds import Kind
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.sources.source import Source
from squashcli.tables.storage.arrow_types import is_bytes
from squashcli.tables.table import Piece, Selection, Table, load


@dataclass(frozen=True)
class _Step:
    bound: BoundExpression
    name: str | None  # of its column; None for a condition


@dataclass(frozen=True)
class Derivation:
    steps: tuple[_Step, ...]  # in the order in which they run
    holdout: _Step | None
    dialect: Dialect

    @property
    def expressions(self) -> list[BoundExpression]:
        return [step.bound for step in (*self.steps, self.holdout) if step]

    @property
    def inputs(self) -> set[str]:
        return {name for bound in self.expressions for name in bound.meanings}

    def apply(self, stored: pa.Table) -> tuple[pa.Table, Selection]:
        """A RowError names the row by its place in `stored`."""
        rows, selection = stored, Selection(stored)
        warnings: list[str] = []

        def run(step: _Step) -> pa.ChunkedArray:
            values, found = step.bound.evaluate(rows, self.dialect)
            warnings.extend(found)
            return values

        def holds(step: _Step) -> Mask:
            return run(step).fill_null(False).to_numpy()

        try:
            for step in self.steps:
                if step.name is not None:
                    rows = _with_column(rows, step.name, run(step))
                elif not (is_kept := holds(step)).all():
                    kept = np.flatnonzero(is_kept)
                    rows = pc.take(rows, kept, boundscheck=False)
                    selection = Selection(stored, _places(selection)[kept])
            is_marked = holds(self.holdout) if self.holdout else None
        except RowError as error:
            raise selection.located(error) from None
        return rows, dataclasses.replace(selection, is_marked=is_marked, warnings=tuple(warnings))


def _places(selection: Selection) -> Ints:
    return np.arange(selection.stored.num_rows)[selection.kept]


def _with_column(rows: pa.Table, name: str, values: pa.ChunkedArray) -> pa.Table:
    if name in rows.column_names:
        return rows.set_column(rows.column_names.index(name), name, values)
    return rows.append_column(name, values)


@dataclass(frozen=True)
class DerivedPiece:
    stored: Piece
    stored_schema: pa.Schema
    derivation: Derivation

    @property
    def source(self) -> Source:
        return self.stored.source

    @property
    def index(self) -> int:
        return self.stored.index

    @property
    def size(self) -> int:
        return self.stored.size

    @property
    def decoded_size(self) -> int:
        return 2 * self.stored.decoded_size  # the rows as stored, and those that are kept

    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        rows, _, skipped = self.select(columns)
        return rows, skipped

    def select(self, columns: Sequence[str] | None) -> tuple[pa.Table, Selection, int]:
        wanted = {*(self.stored_schema.names if columns is None else columns)}
        wanted |= self.derivation.inputs
        schema = pa.schema([field for field in self.stored_schema if field.name in wanted])
        stored, skipped = load(self.stored, schema)
        return *self.derivation.apply(stored), skipped


@dataclass
class DerivedTable(Table):
    stored: Table
    derivation: Derivation
    origins: dict[str, frozenset[str]]  # for each derived column, all that it is made from

    @property
    def name(self) -> str:
        return self.stored.name

    @property
    def can_reread(self) -> bool:
        return self.stored.can_reread

    @property
    def size(self) -> int | None:
        return self.stored.size

    @property
    def stored_names(self) -> list[str]:
        return self.stored.schema.names

    def pieces(self, reporter: Reporter) -> Iterator[Piece]:
        return map(self._derived, self.stored.pieces(reporter))

    def spread(self, rows: int, share: float) -> list[Piece]:
        return list(map(self._derived, self.stored.spread(rows, share)))

    def _derived(self, piece: Piece) -> Piece:
        return DerivedPiece(piece, self.stored.schema, self.derivation)

    def _describe(self, name: str, codes: tuple[str, ...]) -> HeadColumn:
        """A stored column is judged by all of the head, as a filter may leave none of it."""
        if name not in self.origins:
            return self.stored._describe(name, codes)
        column = describe(name, self.head[name], codes, TYPED)
        return dataclasses.replace(column, derived_from=self.origins[name])

    def _hint(self, name: str) -> str:
        return nearest(name, self.schema.names) or self.stored._hint(name)


def derive_table(
    table: Table,
    derive: Mapping[str, Expression],
    where: Sequence[Expression],
    holdout_where: Expression | None,
    meaning: Callable[[str], Meaning],
) -> DerivedTable:
    """A condition runs as early as it can, so that no column is derived for a row that it drops.

    `meaning` gives what the options say of a column, and the table gives its kind.
    """
    binder = _Binder(table, meaning)
    columns = {name: binder.bind(expression, name) for name, expression in derive.items()}
    steps: list[_Step] = []
    for condition in (binder.bind(expression, None) for expression in where):
        needed = binder.origins_of(condition.bound.meanings)
        steps += [*(columns.pop(name) for name in list(columns) if name in needed), condition]
    holdout = binder.bind(holdout_where, None) if holdout_where else None
    derivation = Derivation((*steps, *columns.values()), holdout, table.dialect)
    try:
        head = derivation.apply(table.head if table.head.num_rows else table.blank)[0]
    except RowError as error:
        raise error.within(table.sources[0].name) from None
    schema = binder.blank.schema
    head = head.select(schema.names)
    return DerivedTable(
        sources=table.sources,
        dialect=table.dialect,
        schema=schema,
        head=head,
        stored=table,
        derivation=derivation,
        origins=binder.origins,
        lacking={name: lack for name, lack in table.lacking.items() if name not in derive},
        stored_kinds=table.stored_kinds,
    )


class _Binder:
    """Finds each expression's columns and the type of its result, before any row is read."""

    def __init__(self, table: Table, meaning: Callable[[str], Meaning]) -> None:
        self.table, self.meaning = table, meaning
        self.blank = table.blank
        self.origins: dict[str, frozenset[str]] = {}

    def origins_of(self, names: Collection[str]) -> frozenset[str]:
        return frozenset(names).union(*(self.origins.get(name, ()) for name in names))

    def bind(self, expression: Expression, name: str | None) -> _Step:
        names = find_columns(expression, self.blank.column_names, self.table.name)
        bound = bind(expression, [self._with_kind(column) for column in names], self.blank)
        if name is None and bound.type != pa.bool_():
            raise UsageError(f"{expression} must be true or false for a row, not a {bound.type}.")
        if name is not None:
            self.origins[name] = self.origins_of(names)
            self.blank = _with_column(self.blank, name, pa.chunked_array([], bound.type))
        return _Step(bound, name)

    def _with_kind(self, name: str) -> Meaning:
        meaning = self.meaning(name)
        if name in self.origins:
            kind = derived_kind(self.blank[name].type, self.table.stored_kinds.get(name))
            return dataclasses.replace(meaning, kind=kind)
        kind, head = self.table.head_column(name, meaning.codes).kind, self.table.head[name]
        if head.type == pa.uuid() or (is_bytes(head.type) and not is_unmarked_text(head)):
            kind = "nested"  # which stays as it is stored
        return dataclasses.replace(meaning, kind=kind)


def derived_kind(result: pa.DataType, stored: Kind | None) -> Kind:
    """A later expression takes a derived column by its type, whatever its values look like."""
    return "float" if stored == "float" else kind_of_type(result)
