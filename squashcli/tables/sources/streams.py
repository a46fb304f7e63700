"""Sources that are no files: Python's tables and streams, results, and a DuckDB query."""

from __future__ import annotations

import io
import json
import os
import sys
import tempfile
from typing import Any

import pyarrow as pa

from squashcli.errors import DataError, UsageError
from squashcli.reporting import Result
from squashcli.tables.sources.python_object import Given
from squashcli.tables.sources.source import BytesSource, Source, StreamSource, first_line

QUERY = "the query"
_QUERY_BATCH_ROWS = 1 << 16


def object_source(given: Given) -> Source:
    name, value = str(given), given.value
    if isinstance(value, Result):
        if value._write:
            value._write(file := io.BytesIO())
            data = pa.py_buffer(file.getbuffer())
            return BytesSource(name, "", None, data.size, format="parquet", data=data)
        if value.table is None:
            raise UsageError(f"{name} is a Result that holds no rows. Give the file that it wrote.")
        value = value.table
    try:
        reader = pa.RecordBatchReader.from_stream(value)
    except Exception as error:  # any library's own
        raise DataError(f"cannot read {name}: {first_line(error)}") from error
    if not _is_in_memory(value):
        return StreamSource(name, "", None, open_batches=lambda: reader)
    rows = reader.read_all()
    return StreamSource(name, "", None, rows.nbytes, open_batches=rows.to_reader, rows=rows)


def _is_in_memory(value: object) -> bool:
    frames = [sys.modules[name].DataFrame for name in ("pandas", "polars") if name in sys.modules]
    return isinstance(value, (pa.Table, pa.RecordBatch, *frames))


def query_source(sql: str, threads: int, folder: str | None) -> Source:
    """Statements before the last may set up the session. Relative paths start at `folder`."""
    import duckdb

    def open_batches() -> pa.RecordBatchReader:
        spill = os.path.join(tempfile.gettempdir(), f"squashcli-{os.urandom(6).hex()}")
        database = duckdb.connect(
            config={
                "threads": threads,
                "temp_directory": spill,
                "python_enable_replacements": False,
            }
        )
        try:
            statements = database.extract_statements(sql)
            if not statements or statements[-1].type != duckdb.StatementType.SELECT:
                raise UsageError("--query must end with a SELECT.")
            database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            database.execute("SET arrow_lossless_conversion = false")
            database.execute("SET file_search_path = ?", [folder or ""])
            return database.sql(sql).to_arrow_reader(_QUERY_BATCH_ROWS)
        except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
            cause = " ".join(str(error).partition("\n\nLINE")[0].split())[:400]
            raise UsageError(f"--query: {cause}") from None
        except duckdb.Error as error:
            raise DataError(f"cannot read {QUERY}: {first_line(error)}") from None

    return StreamSource(QUERY, "", None, open_batches=open_batches)


def may_reorder(sql: str) -> bool:
    """Whether DuckDB is free to give the query's rows in another order on another run."""
    import duckdb

    def reorders(node: object) -> bool:
        if not isinstance(node, dict):
            return isinstance(node, list) and any(map(reorders, node))
        modifiers = {modifier["type"] for modifier in node.get("modifiers", ())}
        if "ORDER_MODIFIER" in modifiers:
            return False
        return (
            node.get("type") in ("JOIN", "PIVOT", "RECURSIVE_CTE_NODE")
            or node.get("class") in ("WINDOW", "SUBQUERY")
            or "DISTINCT_MODIFIER" in modifiers
            or node.get("aggregate_handling") == "FORCE_AGGREGATES"  # GROUP BY ALL
            or bool(node.get("group_expressions") or node.get("sample"))
            or ("setop_type" in node and not (node["setop_all"] and "UNION" in node["setop_type"]))
            or reorders(list(node.values()))
        )

    def tree(statement: str) -> list[Any]:
        ((found,),) = duckdb.execute(
            "SELECT json_serialize_sql(?::VARCHAR)", [statement]
        ).fetchall()
        return [part["node"] for part in json.loads(found).get("statements", ())]

    try:
        *earlier, last = duckdb.extract_statements(sql)
    except (duckdb.Error, ValueError):  # running it says why
        return False
    nodes = tree(last.query)
    is_ordered = any(m["type"] == "ORDER_MODIFIER" for node in nodes for m in node["modifiers"])
    makes_tables = any(statement.type == duckdb.StatementType.CREATE for statement in earlier)
    return reorders(nodes) or (makes_tables and not is_ordered)
