"""Small files in, and what the product made of them out."""

import pyarrow as pa
import pyarrow.parquet as pq

import squashcli
from squashcli.files.moments import read_moments
from squashcli.reporting import Reporter
from squashcli.tables.formats.csv import file as csv_file
from squashcli.tables.formats.parquet import file as parquet_file
from squashcli.tables.sources.paths import find_sources


def save(path, content, **how):
    """Text, bytes, or a table or data frame in the format of the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif path.suffix == ".parquet":
        is_arrow = isinstance(content, pa.Table)
        table = content if is_arrow else pa.Table.from_pandas(content, preserve_index=False)
        pq.write_table(table, path, **how)
    else:
        content.to_csv(path, index=False, **how)
    return path


def whole(source, **options):
    """A squash as big as the table, which is the table itself."""
    return squashcli.squash(source, rows=30_000, **options)


def cells(result):
    return result.table.drop_columns("squash_weight").to_pydict()


def said(result):
    return "\n".join(result.summary["warnings"] + result.summary["notes"])


def stored(path):
    return read_moments(find_sources([str(path)], Reporter())[0])


def small_pieces(monkeypatch, csv_bytes=4096, parquet_rows=500):
    """So that a small file is read as a big one is: in many pieces, with a head that is not all."""
    monkeypatch.setattr(csv_file, "PIECE_BYTES", csv_bytes)
    monkeypatch.setattr(parquet_file, "PIECE_ROWS", parquet_rows)
