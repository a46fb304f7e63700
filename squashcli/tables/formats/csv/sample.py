"""Some records from within a CSV file, for a sample of it that needs no full read."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from squashcli.errors import DataError
from squashcli.tables.formats.csv.file import CsvPiece, csv_pieces
from squashcli.tables.formats.csv.records import find_cut
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.source import Source, reading


@dataclass(frozen=True)
class CsvPart(CsvPiece):
    def read(self, columns: Sequence[str] | None = None) -> tuple[pa.Table, int]:
        """No rows where they do not parse: the part may have started within a quoted cell."""
        try:
            return super().read(columns)
        except DataError:
            return dataclasses.replace(self, data=b"").read(columns)


def csv_parts(source: Source, dialect: Dialect, offsets: list[int], length: int) -> list[CsvPart]:
    """The whole lines within `length` bytes of each offset. Packed text has only its start."""
    first = next(csv_pieces(source, dialect))
    if not first.names:
        return []
    if source.compression or dialect.encoding.startswith(("utf-16", "utf-32")):
        texts = [first.data[: length * len(offsets)]]
    else:
        with reading(source.name), source.open_raw() as raw:
            texts = [raw.read_at(length, offset).partition(b"\n")[2] for offset in offsets]
        texts = [text.decode(dialect.encoding, "replace").encode() for text in texts]
    texts = [text[: find_cut(text, first.layout.dialect, is_last=False).end] for text in texts]
    return [
        CsvPart(source, index, len(text), text, first.layout)
        for index, text in enumerate(texts)
        if text
    ]
