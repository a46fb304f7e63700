"""DuckDB SQL on one row. An expression may come from a stranger, so it is vetted before it runs."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from squashcli.errors import UsageError, nearest, quote
from squashcli.tables.expressions.database import ask

Syntax = dict[str, Any]  # a node as DuckDB's parser gives it

_PLAIN_NODES = {
    "BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT",
    "FUNCTION", "LAMBDA", "OPERATOR", "TYPE",
}  # fmt: skip
_REFUSED_NODES = {"SUBQUERY": "a subquery", "WINDOW": "a window", "STAR": "a star"}
# DuckDB lists these as repeatable, though they read the clock, its own state or further SQL.
_UNREPEATABLE = ("current_", "getvariable", "version", "json_serialize_", "json_deserialize_")
_CLOCKS = {"current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}


@dataclass(frozen=True)
class Expression:
    text: str
    option: str  # how a message names it
    references: tuple[tuple[str, ...], ...]  # the columns that it reads, as dotted names
    syntax: Syntax = field(default_factory=dict, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.option} {quote(self.text, 80)}"


class _Refused(Exception):
    """Says what an expression holds that it must not."""


def parse_expression(text: str, option: str) -> Expression:
    """Refuses all but a repeatable function of one row."""
    expression = Expression(text, option, ())
    try:
        syntax = _tree(text)
        references = tuple(dict.fromkeys(_references(syntax, frozenset())))
    except _Refused as error:
        raise UsageError(f"{expression}: {error}") from None
    except (RecursionError, duckdb.Error, UnicodeError):
        raise UsageError(f"{expression} cannot be read as an expression.") from None
    return Expression(text, option, references, syntax)


def spell(nodes: Sequence[Syntax]) -> list[str]:
    """Return each node as SQL."""
    selects = (_plain_select() | {"select_list": [node | {"alias": ""}]} for node in nodes)
    queries = [json.dumps({"error": False, "statements": [{"node": node}]}) for node in selects]
    rows = ask("SELECT json_deserialize_sql(unnest(?::VARCHAR[])::JSON)", queries) if nodes else []
    return [sql.removeprefix("SELECT ") for (sql,) in rows]


@functools.cache
def _plain_select() -> Syntax:
    return _select("1")


def _select(text: str) -> Syntax:
    def unplaced(node: Syntax) -> Syntax:
        return {key: value for key, value in node.items() if not key.startswith("query_location")}

    ((serialised,),) = ask("SELECT json_serialize_sql(?::VARCHAR)", f"SELECT (\n{text}\n)")
    parsed = json.loads(serialised, object_hook=unplaced)
    if parsed["error"]:
        raise _Refused(parsed["error_message"].partition("\n")[0][:200] + ".")
    if len(parsed["statements"]) != 1:
        raise _Refused("it must be one expression.")
    return parsed["statements"][0]["node"]


def _tree(text: str) -> Syntax:
    """The text must not break out of its brackets, so all around it is as in `SELECT (1)`."""
    select, plain = _select(text), _plain_select()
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
    for name, *overload in ask(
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
