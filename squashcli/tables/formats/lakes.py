"""Delta Lake, Iceberg and Hudi keep dead rows among their files. Only their logs tell the live."""

from __future__ import annotations

import contextlib
import os
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import pyarrow as pa
from pyarrow import fs

from squashcli.errors import DataError, UsageError
from squashcli.tables.sources.source import Source, StreamSource, first_line

MARKS = {"_delta_log": "Delta Lake", "metadata": "Iceberg", ".hoodie": "Hudi"}
_WAYS = {
    "Delta Lake": "Name that folder alone, and pick rows with --where.",
    "Iceberg": "Read it with --query \"FROM iceberg_scan('{}')\", or in Python pass pyiceberg's"
    " table.scan().to_arrow_batch_reader().",
    "Hudi": "Export a snapshot to plain Parquet, or in Python pass the Arrow table that Hudi's own"
    " reader gives.",
}
# With no others, the live rows are all the rows of the live files.
_PLAIN_FEATURES = {
    "columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck",
}  # fmt: skip


def lake_at(filesystem: fs.FileSystem, folder: str) -> str | None:
    """The kind of table whose root this folder is."""
    with contextlib.suppress(OSError):  # keys may not reach the folders above their own
        marks = filesystem.get_file_info([f"{folder}/{mark}" for mark in MARKS])
        for info, kind in zip(marks, MARKS.values(), strict=True):
            if info.type == fs.FileType.Directory and (
                kind != "Iceberg" or _has_snapshots(filesystem, info.path)
            ):
                return kind
    return None


def _has_snapshots(filesystem: fs.FileSystem, folder: str) -> bool:
    names = (info.base_name for info in filesystem.get_file_info(fs.FileSelector(folder)))
    return any(name.endswith((".metadata.json", ".metadata.json.gz")) for name in names)


def refuse_lake(filesystem: fs.FileSystem, folder: str, shown: str) -> None:
    if kind := lake_at(filesystem, folder):
        shown = shown.rstrip("/")
        raise UsageError(
            f"{shown} is a table of {kind}, whose files may hold deleted and older rows too."
            f" {_WAYS[kind].format(shown)}"
        )


def delta_sources(
    filesystem: fs.FileSystem, root: str, shown: str, url: str | None
) -> list[Source]:
    """The live files. Where those are not plain, the library reads them."""
    try:
        import deltalake
    except ImportError:
        raise UsageError(
            f"{shown} is a Delta Lake table: install squashcli with its delta extra."
        ) from None
    try:
        is_local = isinstance(filesystem, fs.LocalFileSystem)
        place = root if is_local else shown
        table = deltalake.DeltaTable(place, storage_options=_storage_options(url or ""))
        files = pa.table(table.get_add_actions())
        schema = pa.schema(table.schema().to_arrow())
        if not _is_plain(table, files):
            rows = _scan(table)
            return [StreamSource(shown, root, None, open_batches=lambda: rows)]
    except (deltalake.exceptions.DeltaError, OSError, ValueError) as error:
        raise DataError(f"cannot read the Delta Lake table {shown}: {first_line(error)}") from None
    paths = [unquote(path) for path in files["path"].to_pylist()]
    keys = table.metadata().partition_columns
    values = {k: files.flatten()[f"partition.{k}"].cast(pa.string()).to_pylist() for k in keys}
    sources = []
    for place_in_log, info in enumerate(filesystem.get_file_info([f"{root}/{p}" for p in paths])):
        name = f"{shown}/{paths[place_in_log]}"
        if not info.is_file:
            raise DataError(f"{name} is in the table's log, and not in its folder.")
        partition = tuple((key, values[key][place_in_log]) for key in keys)
        sources.append(
            Source(
                name=name,
                path=info.path,
                filesystem=filesystem,
                size=info.size,
                modified=info.mtime_ns,
                partition=partition,
                format="parquet",
                declared=schema,
            )
        )
    return sorted(sources, key=lambda source: source.path)


def _is_plain(table: Any, files: pa.Table) -> bool:
    if not files.num_rows or {*(table.protocol().reader_features or ())} - _PLAIN_FEATURES:
        return False
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        return False
    if any(os.path.isabs(path) or ":/" in path for path in files["path"].to_pylist()):
        return False
    has_vectors = "deletion_vector" in files.column_names
    return not has_vectors or files["deletion_vector"].null_count == files.num_rows


def _scan(table: Any) -> pa.RecordBatchReader:
    """Scan on one thread, so that the rows come in the same order each time."""
    from deltalake import QueryBuilder

    engine = QueryBuilder()
    engine.execute("SET datafusion.execution.target_partitions = 1")
    return pa.RecordBatchReader.from_stream(engine.register("t", table).execute("SELECT * FROM t"))


def _storage_options(url: str) -> dict[str, str] | None:
    """What pyarrow takes in an S3 URL, as deltalake names it."""
    parts = urlsplit(url)
    if parts.scheme != "s3":
        return None
    query = dict(parse_qsl(parts.query))
    options = {
        "aws_access_key_id": unquote(parts.username or ""),
        "aws_secret_access_key": unquote(parts.password or ""),
        "aws_region": query.get("region"),
        "aws_allow_http": "true" if query.get("scheme") == "http" else None,
    }
    if endpoint := query.get("endpoint_override"):
        scheme = "" if "://" in endpoint else f"{query.get('scheme', 'https')}://"
        options["aws_endpoint_url"] = scheme + endpoint
    return {key: value for key, value in options.items() if value}
