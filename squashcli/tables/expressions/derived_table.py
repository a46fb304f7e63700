"""A table with --derive's columns and --where's rows. The work is done where a piece is read."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, UsageError, nearest, quote
from squashcli.numerics.arrays import Ints, Mask
from squashcli.reporting import Reporter
from squashcli.tables.expressions.operands import Operand, operand_of
from squashcli.tables.expressions.parser import Expression
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.inference import Column, Missing, describe
from squashcli.tables.sources.source import Source
from squashcli.tables.table import Piece, Selection, Table, load

_MOST_READINGS = 256  # of one expression's columns, whose types the head leaves open


@dataclass(frozen=True)
class _Step:
    """An expression, bound to a table's columns."""

    expression: Expression
    name: str | None  # of its column; None for a condition
    operands: dict[str, Operand]
    kind: pa.DataType

    def run(self, rows: pa.Table, dialect: Dialect) -> pa.ChunkedArray:
        inputs = {
            name: operand.read(rows[name], dialect) for name, operand in self.operands.items()
        }
        for name, cells in inputs.items():
            is_widened = self.operands[name].may_widen and pa.types.is_floating(cells.type)
            if is_widened and "//" in self.expression.text:
                row = pc.index(pc.equal(cells, pc.floor(cells)), False).as_py()
                problem = "// rounds only whole numbers, and this is none. Write floor(a / b)."
                raise RowError(row, name, f"{self.expression}: {problem}")
        return self.expression.evaluate(inputs, rows.num_rows).cast(self.kind, safe=False)

    def holds(self, rows: pa.Table, dialect: Dialect) -> Mask:
        return self.run(rows, dialect).fill_null(False).to_numpy()


@dataclass(frozen=True)
class Derivation:
    steps: tuple[_Step, ...]  # in the order in which they run
    holdout: _Step | None
    dialect: Dialect

    @property
    def inputs(self) -> set[str]:
        return {name for step in (*self.steps, self.holdout) if step for name in step.operands}

    def apply(self, stored: pa.Table) -> tuple[pa.Table, Selection]:
        """A RowError names the row by its place in `stored`."""
        rows, selection = stored, Selection(stored)
        try:
            for step in self.steps:
                if step.name is not None:
                    rows = _with_column(rows, step.name, step.run(rows, self.dialect))
                elif not (is_kept := step.holds(rows, self.dialect)).all():
                    kept = np.flatnonzero(is_kept)
                    rows = pc.take(rows, kept, boundscheck=False)
                    selection = Selection(stored, _places(selection)[kept])
            is_marked = self.holdout.holds(rows, self.dialect) if self.holdout else None
        except RowError as error:
            raise selection.located(error) from None
        return rows, dataclasses.replace(selection, is_marked=is_marked)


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

    def describe(self, missing: Missing) -> dict[str, Column]:
        """Stored columns by all of the head, as a filter may leave none of it."""
        columns = self.stored.describe(missing)
        for name, origins in self.origins.items():
            column = describe(name, self.head[name], missing.get(name, ()), TYPED)
            columns[name] = dataclasses.replace(column, derived_from=origins)
        return columns

    def _hint(self, name: str) -> str:
        return nearest(name, self.schema.names) or self.stored._hint(name)


def derive_table(
    table: Table,
    derive: Mapping[str, Expression],
    where: Sequence[Expression],
    holdout_where: Expression | None,
    missing: Missing,
) -> DerivedTable:
    """A condition runs as early as it can, so that no column is derived for a row that it drops."""
    binder = _Binder(table, missing)
    columns = {name: binder.bind(expression, name) for name, expression in derive.items()}
    steps: list[_Step] = []
    for condition in (binder.bind(expression, None) for expression in where):
        needed = binder.origins_of(condition.operands)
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
        table.sources,
        table.dialect,
        schema,
        head,
        table,
        derivation,
        binder.origins,
        lacking={name: own for name, own in table.lacking.items() if name not in derive},
    )


class _Binder:
    """Finds each expression's columns and the type of its result, before any row is read."""

    def __init__(self, table: Table, missing: Missing) -> None:
        self.table, self.missing = table, missing
        self.blank = table.blank
        self.origins: dict[str, frozenset[str]] = {}

    @functools.cached_property
    def _columns(self) -> dict[str, Column]:
        return self.table.describe(self.missing)

    def origins_of(self, names: Collection[str]) -> frozenset[str]:
        return frozenset(names).union(*(self.origins.get(name, ()) for name in names))

    def bind(self, expression: Expression, name: str | None) -> _Step:
        names = find_columns(expression, self.blank.column_names, self.table.name)
        operands, kind = self._first_fitting(expression, [self._operand(own) for own in names])
        if pa.types.is_integer(kind) and any(own.may_widen for own in operands.values()):
            kind = pa.float64()
        if name is None and kind != pa.bool_():
            raise UsageError(f"{expression} must be true or false for a row, and is a {kind}.")
        if name is not None:
            self.origins[name] = self.origins_of(names)
            self.blank = _with_column(self.blank, name, pa.chunked_array([], kind))
        return _Step(expression, name, operands, kind)

    def _first_fitting(
        self, expression: Expression, operands: list[Operand]
    ) -> tuple[dict[str, Operand], pa.DataType]:
        errors = []
        readings = itertools.product(*(operand.readings() for operand in operands))
        for reading in itertools.islice(readings, _MOST_READINGS):
            named = {operand.name: operand for operand in reading}
            try:
                return named, self._result(expression, named)
            except UsageError as error:
                errors.append(error)
        raise errors[0]

    def _operand(self, name: str) -> Operand:
        codes = self.missing.get(name, ())
        if name in self.origins:
            return Operand(name, codes)
        head = self.table.head[name] if self.table.head.num_rows else self.blank[name]
        return operand_of(name, self._columns[name], head, codes, self.table.dialect)

    def _result(self, expression: Expression, operands: dict[str, Operand]) -> pa.DataType:
        dialect = self.table.dialect
        inputs = {name: own.read(self.blank[name], dialect) for name, own in operands.items()}
        return expression.evaluate(inputs, 0).type


def matching(reference: str, names: Collection[str]) -> list[str]:
    """SQL does not tell upper from lower case."""
    if reference in names:
        return [reference]
    return [name for name in names if name.lower() == reference.lower()]


def find_columns(expression: Expression, names: Collection[str], table: str) -> list[str]:
    found = []
    for reference in expression.references:
        dotted = ".".join(reference)
        if matches := matching(reference[0], names):
            found += matches
        elif dotted in names:
            raise UsageError(f'{expression}: a name with a dot goes in double quotes: "{dotted}".')
        else:
            hint = nearest(dotted, names) or " Text goes in single quotes, and names in double."
            raise UsageError(f"{expression}: {table} has no column {quote(dotted)}.{hint}")
    found = list(dict.fromkeys(found))
    if len({name.lower() for name in found}) < len(found):
        raise UsageError(f"{expression}: SQL cannot tell apart columns that differ only in case.")
    return found
