"""Parquet files as one table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from squashcli.errors import DataError, listing, quote
from squashcli.reporting import Reporter
from squashcli.tables.cells import is_number, is_text
from squashcli.tables.dialect import TYPED, Dialect
from squashcli.tables.kinds import Column, describe
from squashcli.tables.parquet_file import (
    ParquetPiece,
    footer,
    parquet_batches,
    parquet_pieces,
    parquet_schema,
)
from squashcli.tables.sources import Source
from squashcli.tables.table import HEAD_ROWS, Table, check_columns, complete, with_partitions
from squashcli.tables.typed import common_type


@dataclass
class ParquetTable(Table):
    drifting: frozenset[str]  # numbers in some files and text in others

    def pieces(self, reporter: Reporter) -> Iterator[ParquetPiece]:
        for source in self.sources:
            yield from parquet_pieces(source)

    def _describe(self, name: str, codes: tuple[str, ...]) -> Column:
        return describe(name, self.head[name], codes, Dialect(is_untyped=name in self.drifting))


def open_parquet(sources: list[Source], reporter: Reporter) -> Table:
    kinds: dict[str, pa.DataType] = {}
    drifting = set()
    for source in sources:
        own = parquet_schema(source)
        if not kinds:
            kinds = {field.name: field.type for field in with_partitions(list(own), sources)}
        check_columns(source, own.names, list(kinds), sources[0])
        for field in own:
            before, kind = kinds[field.name], _portable(field.type)
            if (common := common_type(_portable(before), kind)) is None:
                raise DataError(
                    f"{source.name}: column {quote(field.name)} is {kind} here and {before} in"
                    f" {sources[0].name}. Save the files with one type."
                )
            if is_text(common) and (is_number(before) or is_number(kind)):
                drifting.add(field.name)
            kinds[field.name] = common
    if drifting:
        reporter.warn(f"numbers in some files and text in others, so text: {listing(drifting)}.")
    schema = pa.schema(kinds.items())
    head = schema.empty_table()
    if filled := next((source for source in sources if footer(source).num_rows), None):
        batch = next(parquet_batches(filled, HEAD_ROWS))
        head = complete(pa.Table.from_batches([batch]), filled, schema)
    return ParquetTable(sources, TYPED, schema, head, frozenset(drifting))


def _portable(kind: pa.DataType) -> pa.DataType:
    """Without view types, which most kernels refuse, or codes too narrow for all files' levels."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_portable(kind.value_type)))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_portable(field.type)) for field in kind])
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)
