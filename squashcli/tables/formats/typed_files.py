"""Files that have types of their own, which may differ from one to the next, as one table."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from squashcli.errors import DataError, listing, quote
from squashcli.reporting import Reporter
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.inference import HeadColumn, describe
from squashcli.tables.sources.source import Source
from squashcli.tables.storage.arrow_types import is_number, is_text
from squashcli.tables.storage.common_types import common_type
from squashcli.tables.storage.portable_types import portable_schema
from squashcli.tables.table import Lack, Table, all_columns, partition_fields


@dataclass(frozen=True)
class Meeting:
    schema: pa.Schema
    lacking: dict[str, Lack]
    drifting: frozenset[str]  # numbers in some files and text in others
    stored: pa.Schema | None = None  # the first file's, with what its writer says of the columns


@dataclass
class TypedTable(Table):
    meeting: Meeting

    def _describe(self, name: str, codes: tuple[str, ...]) -> HeadColumn:
        dialect = Dialect(is_untyped=name in self.meeting.drifting)
        column = describe(name, self.head[name], codes, dialect)
        index, categories = self._pandas_roles
        return dataclasses.replace(column, is_index=name in index, is_category=name in categories)

    @functools.cached_property
    def _pandas_roles(self) -> tuple[list[object], set[str]]:
        """The columns that were its index, and those that were categorical."""
        stored = self.meeting.stored or pa.schema([])
        categories = {field.name for field in stored if pa.types.is_dictionary(field.type)}
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if said := stored.pandas_metadata:
                by_file = {
                    c["field_name"] for c in said["columns"] if c["pandas_type"] == "categorical"
                }
                return list(said["index_columns"]), categories | by_file
        return [], categories


def meet(
    sources: list[Source],
    schemas: Sequence[pa.Schema],
    first_cells: Callable[[Source, str], pa.ChunkedArray],
    reporter: Reporter,
) -> Meeting:
    """Where no type holds all that two types can, the first cells of each choose among those."""
    if declared := sources[0].declared:
        return Meeting(portable_schema(declared), {}, frozenset())
    names, lacking = all_columns(sources, [schema.names for schema in schemas], reporter)
    kinds: dict[str, list[tuple[pa.DataType, Source]]] = {name: [] for name in names}
    for source, schema in zip(sources, schemas, strict=True):
        for field in schema:
            if all(field.type != kind for kind, _ in kinds[field.name]):
                kinds[field.name].append((field.type, source))
    keys = {field.name: field.type for field in partition_fields(sources)}
    fields, drifting = [], []
    for name, types in kinds.items():
        kind = _common(name, types, first_cells) if types else keys[name]
        if is_text(kind) and any(is_number(other) for other, _ in types):
            drifting.append(name)
        fields.append((name, kind))
    if drifting:
        reporter.warn(f"numbers in some files and text in others, so text: {listing(drifting)}.")
    return Meeting(pa.schema(fields), lacking, frozenset(drifting))


def _common(
    name: str,
    kinds: list[tuple[pa.DataType, Source]],
    first_cells: Callable[[Source, str], pa.ChunkedArray],
) -> pa.DataType:
    common, first = kinds[0]
    if len(kinds) == 1:
        return common
    # A writer gives any type to a column without values.
    cells = [first_cells(source, name) for _, source in kinds]
    order = sorted(range(len(kinds)), key=lambda at: cells[at].null_count == len(cells[at]))
    common, first = kinds[order[0]]
    for at in order[1:]:
        kind, source = kinds[at]
        met = common_type(common, kind, cells)
        if met is None and cells[at].null_count < len(cells[at]):
            raise DataError(
                f"{source.name}: column {quote(name)} is {kind} here and {common} in"
                f" {first.name}. Save the files with one type, or cast it in a --query."
            )
        common = common if met is None else met
    return common
