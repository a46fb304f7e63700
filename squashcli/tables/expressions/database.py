"""The DuckDB that expressions run in. It can open nothing, as they may come from a stranger."""

from __future__ import annotations

import functools
from typing import Any

import duckdb

_CLOSED = {
    "enable_external_access": False,
    "autoload_known_extensions": False,
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "memory_limit": "2GB",
    "temp_directory": "",
}


@functools.cache
def closed_database(zone: str = "UTC") -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config=_CLOSED)  # type: ignore[arg-type]
    database.execute(f"SET GLOBAL TimeZone = {text(zone)}; SET lock_configuration = true")
    return database


def ask(query: str, *parameters: object) -> list[Any]:
    with closed_database().cursor() as cursor:
        return cursor.execute(query, parameters).fetchall()


def cause(error: Exception) -> str:
    line = str(error).partition("\n")[0].rpartition(" Error: ")[2]
    return line.partition(" Use TRY(")[0][:200].rstrip(".") + "."


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def real(value: float) -> str:
    """Spell a number with an exponent, or DuckDB would take it for a decimal."""
    spelled = repr(float(value)).replace("inf", "1e999")
    spelled += "" if "e" in spelled else "e0"
    return f"({spelled})" if spelled.startswith("-") else spelled
