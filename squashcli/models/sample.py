"""Which of a table's rows a GLM holds in memory: all of a small table, and a sample of another."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools

from squashcli.errors import DataError
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan
from squashcli.sums.pool import DEFAULT_SIZE
from squashcli.tables.table import load

SAMPLE_ROWS = 100_000
_SAMPLE_SHARE = 1 / 4
_HELD_ROWS, _HELD_CELLS = 500_000, 10_000_000
_MARGIN = 1.25  # of an estimate of the rows: a table that might fit in memory gets its chance


def held_rows(over: Scan) -> int:
    """The most rows that are fitted in memory, by default."""
    return max(DEFAULT_SIZE, min(_HELD_ROWS, _HELD_CELLS // max(len(over.schema), 1)))


def sample_scan(over: Scan, held: int) -> Scan | None:
    """Scan parts from all over the table, or else its start. `held` rows or fewer give None."""
    table, wanted = over.table, min(held, SAMPLE_ROWS)
    with contextlib.suppress(DataError):  # the whole read will name the row
        spread = table.spread(wanted, _SAMPLE_SHARE)
        if not (parts := spread or list(itertools.islice(table.pieces(Reporter()), 1))):
            return None
        rows = load(parts[0], over.schema)[0].num_rows
        if rows * (table.size or 0) <= _MARGIN * held * parts[0].size:
            return None
        parts = spread or list(itertools.islice(table.pieces(Reporter()), -(-wanted // rows)))
        # No holdout was drawn from these parts, and a start needs none.
        holdout = over.holdout and dataclasses.replace(over.holdout, pieces=None)
        return dataclasses.replace(over, parts=parts, holdout=holdout)
    return None
