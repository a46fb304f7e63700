"""Exported SQL is run on made-up rows, in DuckDB and in SQLite, and held against `predict`.

The rows lie where the two could part: on each level, cut, knot, constant and missing code, with
padding, at zero and at NULL. Each is tried in wide types, in narrow ones and as text.
"""

from __future__ import annotations

import contextlib
import itertools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from squashcli.columns.frame import cell_levels, read_frame
from squashcli.errors import RowError, UsageError, listing
from squashcli.models.model import Model, with_first_class
from squashcli.models.sql_columns import STORAGE, SqlColumns
from squashcli.numerics.arrays import Mask
from squashcli.reporting import Reporter
from squashcli.tables.expressions.database import cause, closed_database, identifier
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.kinds import MOMENTS
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.storage.arrow_types import nearest_floats

_MOST_LEVELS, _ROWS_A_TERM = 40, 40
_NUMBERS = (0, 1, 2, 3, -1, -7, 10, 25, 100, 0.1, 2.5, 1234.5)
_TEXTS = ("", "1", "12.5", "007", "a", "True", "Never seen")
_DATES = ("1965-03-01", "2020-02-29", "2021-07-01", "2024-12-31")
_FAR_ZONE = "America/St_Johns"  # behind UTC, and not by whole hours
_VAST = 1e80  # `predict` caps a mean beyond this, where SQL overflows
_SECONDS_A_DAY = 86_400
_Run = Callable[[str, pa.Table], list[Any]]


def prove(sql: str, model: Model, columns: SqlColumns, reporter: Reporter) -> None:
    """Refuse SQL that differs from `predict` in DuckDB. Warn where only another setting does."""
    model = model.with_roles(
        response=None, trials=None, weights=None, further_weights=(), also=(), strata=()
    )
    rows, varied = _rows(model, columns)
    rows, kept, expected = _predicted(model, columns, rows)
    varied = [varied[at] for at in kept]

    def fault(run: _Run, tables: Sequence[pa.Table]) -> str | None:
        for table in tables:
            try:
                is_off = _differs(run(sql, table), expected)
            except (duckdb.Error, sqlite3.Error) as error:
                return f"fails for {listing(_failing(run, table, columns))}: {cause(error)}"
            if is_off.any():
                terms = [varied[at] for at in np.flatnonzero(is_off)]
                names = min(terms, key=len) or [*columns.derived] or [*columns.stored]
                return f"differs from `predict` for some values of {listing(names)}."
        return None

    stored = [rows, _narrow(rows), _as_text(rows)]
    if problem := fault(_in_duckdb("UTC"), stored):
        raise UsageError(f"--as sql: the SQL {problem} Derive that another way, or use `predict`.")
    has_zones = any(meaning.kind == "instant" for meaning in columns.stored.values())
    if has_zones and (problem := fault(_in_duckdb(_FAR_ZONE), [rows])):
        reporter.warn(f"unless the session's time zone is UTC, the SQL {problem}")
    if problem := fault(_in_sqlite, stored):
        reporter.warn(f"in SQLite, the SQL {problem} It is right in DuckDB.")


def _rows(model: Model, columns: SqlColumns) -> tuple[pa.Table, list[tuple[str, ...]]]:
    """Rows in which one term's columns vary and the others are NULL, and those columns."""
    rng, roles = np.random.default_rng(0), model.roles
    cells = {name: _cells(model, columns, meaning) for name, meaning in columns.stored.items()}
    exposure = columns.inputs(roles.exposure) if roles.exposure else []
    base = dict.fromkeys(cells) | {n: 1.0 for n in exposure if cells[n].type == pa.float64()}
    terms = [tuple(dict.fromkeys(f.column for f in term.factors)) for term in roles.terms]
    rows: list[dict[str, Any]] = [base]
    varied: list[tuple[str, ...]] = [()]
    for term in dict.fromkeys([*terms, *([(roles.exposure,)] if roles.exposure else [])]):
        names = list(dict.fromkeys(name for column in term for name in columns.inputs(column)))
        values = [cells[name].to_pylist() for name in names]
        count = max(map(len, values), default=0) + _ROWS_A_TERM * (len(names) - 1)
        places = [rng.permutation(count) % len(column) for column in values]
        for row in zip(*places, strict=True):
            rows.append(base | {n: v[at] for n, v, at in zip(names, values, row, strict=True)})
            varied.append(tuple(dict.fromkeys([*term, *names])))
    schema = pa.schema([(name, values.type) for name, values in cells.items()] or [("_", "int8")])
    return pa.Table.from_pylist(rows, schema), varied


def _cells(model: Model, columns: SqlColumns, meaning: Meaning) -> pa.Array:
    """The values to try in one stored column, in the wide type of its kind."""
    name, storage = meaning.name, STORAGE.get(meaning.kind, pa.string())
    trees = [bound.tree for n, bound in columns.derived.items() if name in columns.inputs(n)]
    constants = [node.value for tree in trees for node in tree.walk() if node.value is not None]
    spelled = [*meaning.codes, *_levels(model, name), *(c for c in constants if isinstance(c, str))]
    numbers = [constant for constant in constants if isinstance(constant, float)]
    for factor in (f for term in model.roles.terms for f in term.factors if f.column == name):
        numbers += [*factor.cuts, *factor.knots]
    blocks = model.encoding.design.blocks
    numbers += [block.centre for block in blocks if block.number == name]
    if storage == pa.string() and (trees or name in model.roles.labels):
        spelled += [text.strip("%_") for text in spelled] + [
            text.swapcase() for text in spelled[:4]
        ]
        padded = [f" {text}\t" for text in spelled[:4]]
        return pa.array([None, *dict.fromkeys([*spelled, *padded, *_TEXTS])], storage)
    if storage == pa.bool_():
        return pa.array([None, True, False])
    plain = Meaning(name, "timestamp") if meaning.kind in MOMENTS else Meaning(name, "number")
    for text in [*spelled, *_DATES]:
        with contextlib.suppress(RowError):
            numbers += plain.numbers(pa.chunked_array([[text]])).tolist()
    values = np.array([*numbers, *(number + 1 for number in numbers), *_NUMBERS], float)
    values = np.unique(values[np.isfinite(values)])
    if pa.types.is_temporal(storage):
        days = values[np.abs(values) < 2.9e6]  # until the year 9999
        days = days[days > -7e5] if storage != pa.date32() else np.floor(days[days > -7e5])
        ticks = pa.array((days * _SECONDS_A_DAY).round().astype(np.int64) * 10**6)
        moments = ticks.cast(storage if pa.types.is_duration(storage) else pa.timestamp("us"))
        return pa.concat_arrays([pa.nulls(1, storage), moments.cast(storage)])
    return pa.array([None, *values]).cast(storage)


def _levels(model: Model, name: str) -> Iterator[str]:
    terms = {term.name: term for term in model.roles.terms}
    for block in model.encoding.design.blocks:
        crossed = terms[block.term].parts(model.roles.labels)[1]
        levels = (*block.reference, *block.levels, *block.pooled)
        for at, factor in enumerate(crossed.factors if crossed else ()):
            if crossed and factor.column == name and not factor.cuts:
                some = levels[:: len(levels) // _MOST_LEVELS + 1]
                yield from filter(None, (cell_levels(c, len(crossed.factors))[at] for c in some))


def _predicted(
    model: Model, columns: SqlColumns, rows: pa.Table
) -> tuple[pa.Table, list[int], list[Any]]:
    """The rows that `predict` takes, their places, and its predictions."""
    kept = list(range(rows.num_rows))
    while True:
        taken = rows.take(pa.array(kept, pa.int64()))
        try:
            full = taken
            for name, bound in columns.derived.items():
                full = full.append_column(name, bound.evaluate(full, TYPED)[0])
            with np.errstate(all="ignore"):
                mean = model.mean(read_frame(full, model.roles))
            break
        except RowError as error:
            del kept[error.row]
    if model.family.is_multiclass:
        return taken, kept, [model.outcome.classes[at] for at in with_first_class(mean).argmax(1)]
    return taken, kept, mean[:, 0].tolist()


def _narrow(rows: pa.Table) -> pa.Table:
    """Each column of floats in the narrowest type that holds what it means."""

    def narrow(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        for kind in (pa.int32(), pa.float32()) if cells.type == pa.float64() else ():
            with contextlib.suppress(pa.ArrowInvalid):
                stored = cells.cast(kind)
                if nearest_floats(stored).equals(cells):
                    return stored
        return cells

    return pa.table(list(map(narrow, rows.columns)), rows.column_names)


def _as_text(rows: pa.Table) -> pa.Table:
    """Store the rows as a database holds a CSV file whose types it was not told."""
    columns = [c if pa.types.is_duration(c.type) else c.cast(pa.string()) for c in rows.columns]
    return pa.table(columns, rows.column_names)


def _differs(found: list[Any], expected: list[Any]) -> Mask:
    if expected and isinstance(expected[0], str):
        return np.array(found) != np.array(expected)
    got, wanted = np.array(found, float), np.array(expected, float)
    scale = np.median(np.abs(wanted[np.isfinite(wanted)])) if np.isfinite(wanted).any() else 0
    is_close = np.isclose(got, wanted, rtol=1e-7, atol=1e-9 * scale, equal_nan=True)
    return ~is_close & ~(np.minimum(got, wanted) > _VAST)


def _failing(run: _Run, table: pa.Table, columns: SqlColumns) -> list[str]:
    """The columns whose SQL fails on its own."""
    roles, failing = columns.roles, []
    for name in roles.term_columns:
        try:
            run(columns.label(name) if name in roles.labels else columns.number(name), table)
        except (duckdb.Error, sqlite3.Error):
            failing.append(name)
    return failing or ["the model"]


def _in_duckdb(zone: str) -> _Run:
    def run(sql: str, rows: pa.Table) -> list[Any]:
        with closed_database(zone).cursor() as cursor:
            return cursor.from_arrow(rows).project(f"{sql} AS v").to_arrow_table()[0].to_pylist()

    return run


def _in_sqlite(sql: str, rows: pa.Table) -> list[Any]:
    cells = [c.cast(pa.string()) if pa.types.is_temporal(c.type) else c for c in rows.columns]
    cells = [nearest_floats(c) if c.type == pa.float32() else c for c in cells]  # it has none
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(identifier, rows.column_names))})")
        marks = ", ".join(itertools.repeat("?", len(cells)))
        values = zip(*(column.to_pylist() for column in cells), strict=True)
        database.executemany(f"INSERT INTO t VALUES ({marks})", values)
        return [value for (value,) in database.execute(f"SELECT {sql} FROM t")]
