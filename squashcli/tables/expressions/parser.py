"""DuckDB SQL on one row. An expression may come from a stranger, so it is vetted before it runs."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import duckdb
import pyarrow as pa

from squashcli.errors import RowError, UsageError, nearest, quote

# The second guard, behind `parse_expression`: the database itself can open nothing.
_CLOSED = {
    "enable_external_access": False,
    "autoload_known_extensions": False,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "memory_limit": "2GB",
    "temp_directory": "",
}
_PLAIN_NODES = {
    "BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT",
    "FUNCTION", "LAMBDA", "OPERATOR", "TYPE",
}  # fmt: skip
_REFUSED_NODES = {"SUBQUERY": "a subquery", "WINDOW": "a window", "STAR": "a star"}
# DuckDB lists these as repeatable, though they read the clock, its own state or further SQL.
_UNREPEATABLE = ("current_", "getvariable", "version", "json_serialize_", "json_deserialize_")
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
# Kinds of result that are no plain numbers in Arrow. An interval is its days, as a date is.
_AS_NUMBER = {"interval": "epoch(v) / 86400"} | dict.fromkeys(
    ("decimal", "hugeint", "uhugeint"), "v::DOUBLE"
)


@dataclass(frozen=True)
class Expression:
    text: str
    option: str  # how a message names it
    references: tuple[tuple[str, ...], ...]  # the columns that it reads, as dotted names

    def __str__(self) -> str:
        return f"{self.option} {quote(self.text, 80)}"

    def evaluate(self, inputs: Mapping[str, pa.ChunkedArray], size: int) -> pa.ChunkedArray:
        """Raises UsageError where the types do not fit, and RowError where a value does not."""
        rows = pa.table(dict(inputs) or {"_": pa.nulls(size, pa.int8())})
        try:
            return self._run(rows)
        except (duckdb.BinderException, duckdb.CatalogException, duckdb.ParserException) as error:
            raise UsageError(f"{self}: {_cause(error)}") from None
        except duckdb.Error as error:
            if not size or self._fails(rows.take(pa.nulls(1, pa.int32()))):  # whatever the values
                raise UsageError(f"{self}: {_cause(error)}") from None
            row, cause = self._first_failure(rows, error)
            hint = "TRY(...) around it gives a missing value there."
            raise RowError(row, None, f"{self} fails: {cause}\n{hint}") from None

    def _run(self, rows: pa.Table) -> pa.ChunkedArray:
        with _database().cursor() as cursor:
            values = cursor.from_arrow(rows.__arrow_c_stream__()).project(f"(\n{self.text}\n) AS v")
            if as_number := _AS_NUMBER.get(values.types[0].id):
                values = values.project(as_number)
            return values.to_arrow_table().column(0)

    def _fails(self, rows: pa.Table) -> Exception | None:
        try:
            self._run(rows)
        except duckdb.Error as error:
            return error
        return None

    def _first_failure(self, rows: pa.Table, error: Exception) -> tuple[int, str]:
        low, high = 0, rows.num_rows
        while high - low > 1:
            middle = (low + high) // 2
            if earlier := self._fails(rows[low:middle]):
                high, error = middle, earlier
            else:
                low = middle
        return low, _cause(error)


def _cause(error: Exception) -> str:
    line = str(error).partition("\n")[0].rpartition(" Error: ")[2]
    return line.partition(" Use TRY(")[0][:200].rstrip(".") + "."


@functools.cache
def _database() -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_CLOSED)  # type: ignore[arg-type]
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")
    return database


def _ask(query: str, *parameters: str) -> list[Any]:
    with _database().cursor() as cursor:
        return cursor.execute(query, parameters).fetchall()


class _Refused(Exception):
    """Says what an expression holds that it must not."""


def parse_expression(text: str, option: str) -> Expression:
    """Refuses all but a repeatable function of one row."""
    expression = Expression(text, option, ())
    try:
        references = tuple(dict.fromkeys(_references(_tree(text), frozenset())))
    except _Refused as error:
        raise UsageError(f"{expression}: {error}") from None
    except (RecursionError, duckdb.Error, UnicodeError):
        raise UsageError(f"{expression} cannot be read as an expression.") from None
    return Expression(text, option, references)


def _select(text: str) -> dict[str, Any]:
    def unplaced(node: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in node.items() if not key.startswith("query_location")}

    ((serialised,),) = _ask("SELECT json_serialize_sql(?::VARCHAR)", f"SELECT (\n{text}\n)")
    parsed = json.loads(serialised, object_hook=unplaced)
    if parsed["error"]:
        raise _Refused(parsed["error_message"].partition("\n")[0][:200] + ".")
    if len(parsed["statements"]) != 1:
        raise _Refused("it must be one expression.")
    return parsed["statements"][0]["node"]


def _tree(text: str) -> dict[str, Any]:
    """The text must not break out of its brackets, so all around it is as in `SELECT (1)`."""
    select, plain = _select(text), _select("1")
    items = select.get("select_list", [])
    if (
        not text.strip()
        or len(items) != 1
        or select | {"select_list": plain["select_list"]} != plain
    ):
        raise _Refused("it must be one expression.")
    return items[0]


def _references(node: Any, bound: frozenset[str]) -> Iterator[tuple[str, ...]]:
    """Vets each node on the way. `bound` are the parameters of the lambdas and macros around it."""
    if not isinstance(node, dict):
        for item in node if isinstance(node, list) else ():
            yield from _references(item, bound)
        return
    kind = node.get("class")
    if kind is not None and kind not in _PLAIN_NODES:
        held = _REFUSED_NODES.get(kind, f"a {kind.lower().replace('_', ' ')}")
        raise _Refused(f"it holds {held}, and may only look at one row. For more, use --query.")
    if kind == "COLUMN_REF":
        names = tuple(node["column_names"])
        if names[-1].lower() in _CLOCKS:
            raise _Refused(f"{names[-1]} is not the same in every run. Write the date out.")
        if names[0].lower() not in bound:
            yield names
    elif kind == "FUNCTION":
        arguments = node.get("arguments") or node.get("children", [])  # in DuckDB 2, and in 1
        _vet_function(node["function_name"].lower(), len(arguments))
        if node.get("schema") not in (None, "", "main"):  # x.lower() is lower(x)
            yield (node["schema"],)
    elif kind == "LAMBDA" and node.get("syntax_type") == "LAMBDA_KEYWORD":
        bound |= {names[0].lower() for names in _references(node["lhs"], bound)}
    yield from _references(list(node.values()), bound)


@functools.cache
def _functions() -> dict[str, list[tuple[str, str | None, str | None, list[str]]]]:
    functions: dict[str, list[Any]] = {}
    for name, *overload in _ask(
        "SELECT function_name, function_type, stability, macro_definition, parameters"
        " FROM duckdb_functions() WHERE schema_name = 'main'"
    ):
        functions.setdefault(name, []).append(overload)
    return functions


@functools.cache
def _vet_function(name: str, arguments: int) -> None:
    overloads = _functions().get(name)
    if overloads is None:
        raise _Refused(f"there is no function {quote(name)}.{nearest(name, _functions())}")
    scalars = [stability for kind, stability, *_ in overloads if kind == "scalar"]
    macros = [(body, names) for kind, _, body, names in overloads if kind == "macro"]
    if not scalars and not macros:
        raise _Refused(f"{name}() is no function of one row. For more, use --query.")
    is_repeatable = not name.startswith(_UNREPEATABLE) and (name, arguments) != ("age", 1)
    if not is_repeatable or (scalars and "CONSISTENT" not in scalars):
        raise _Refused(f"{name}() is not the same in every run.")
    for body, names in macros:
        if list(_references(_tree(str(body)), frozenset(map(str.lower, names)))):
            raise _Refused(f"{name}() is not the same in every run.")
