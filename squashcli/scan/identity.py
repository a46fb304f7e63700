"""What ties random draws to the data: a piece's fingerprint, and the holdout that follows."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.sampling.keys import hash_strings, piece_generator, scramble
from squashcli.scan.batch import Batch
from squashcli.tables.cells import MISSING_NUMBERS, decoded, is_number, is_text
from squashcli.tables.dialect import Dialect

_SAMPLE_ROWS, _SAMPLE_COLUMNS = 6, 8


def fingerprint(batch: Batch) -> bytes:
    """From a few cells' values, so a file keeps it when it is renamed or saved in another dialect.

    The roles play no part, so every command draws the same holdout from the same file.
    """
    rows = batch.rows
    names = sorted(rows.column_names)
    names = names[:: max(1, len(names) // _SAMPLE_COLUMNS)]
    at = np.linspace(0, rows.num_rows - 1, min(_SAMPLE_ROWS, rows.num_rows)).astype(int).tolist()
    parts = [str(batch.index), str(rows.num_rows), *map(str, batch.partition)]
    for name in names:
        cells = rows[name]
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        if is_text(kind) or is_number(kind) or pa.types.is_boolean(kind):
            parts += [_plain(cells[row].as_py(), batch.dialect) for row in at]
        elif pa.types.is_temporal(kind):  # two quiet days may differ in nothing else
            parts += [str(cells[row].value) for row in at]
    return hashlib.sha256("\0".join(parts).encode()).digest()


def _plain(cell: object, dialect: Dialect) -> str:
    text = str(cell).strip().lower()
    number = text
    for sign in filter(None, (*dialect.units, dialect.thousands)):
        number = number.replace(sign.lower(), "")
    try:
        return "" if text in MISSING_NUMBERS else repr(float(number.replace(dialect.decimal, ".")))
    except ValueError:
        return text


def group_draws(cells: pa.ChunkedArray, seed: int, purpose: str) -> Floats:
    """One uniform number per distinct value, the same in every file: 7, 7.0 and "7" are one."""
    if not len(cells):
        return np.zeros(0)
    text = pc.utf8_trim_whitespace(decoded(cells).cast(pa.large_string()).fill_null(""))
    encoded = text.combine_chunks().dictionary_encode()
    values = pc.replace_substring_regex(encoded.dictionary, r"^(-?\d+)\.0+$", r"\1")
    _, offsets, data = values.buffers()
    offsets = np.frombuffer(offsets, np.int64)[values.offset : values.offset + len(values) + 1]
    hashes = hash_strings(np.frombuffer(data or b"", np.uint8), offsets)
    return scramble(hashes, seed, purpose)[encoded.indices.to_numpy()]


@dataclass(frozen=True)
class Holdout:
    """The rule by which rows are set aside."""

    share: float
    seed: int
    split_by: str | None = None

    def rows(self, batch: Batch) -> Mask:
        if self.split_by is not None:
            return group_draws(batch.rows[self.split_by], self.seed, "holdout") < self.share
        generator = piece_generator(self.seed, fingerprint(batch), "holdout")
        return generator.random(batch.rows.num_rows) < self.share
