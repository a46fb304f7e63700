"""A first pilot, from parts of a table that are read ahead of the pass."""

from __future__ import annotations

import dataclasses

from squashcli.columns.roles import Roles
from squashcli.errors import DataError
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan, scan
from squashcli.sums.piece import Summariser, empty_total, next_work
from squashcli.sums.pilot import Pilot
from squashcli.sums.pilot_fit import FIT_ROWS
from squashcli.tables.table import load

# Of a table, read twice for the pilot. The pool's error goes as one over its root, at any size.
_SPREAD_SHARE = 1 / 16
_MOST_CELLS = 1_000_000_000  # and no more, so that a part still fits in memory
_FEWEST_PARTS = 3  # or they show too little of a sorted table, and refitting does better
_FEWEST_SPREAD_ROWS = 5_000  # with fewer, the table's first rows make a better pilot


def spread_pilot(over: Scan, roles: Roles, seed: int, pool_size: int) -> Pilot | None:
    """Fit a pilot to parts from all over the table, which may be sorted.

    None for a pipe or a single block, for a table that fits in the pool, and where the parts hold
    bad data, which the pass itself will report by its row.
    """
    table = over.table
    most_rows = _MOST_CELLS // len(table.schema)
    total = empty_total(table, roles, FIT_ROWS, is_brief=True)
    first = Summariser(roles, seed, total.size, total.terms, False, is_brief=True)

    def take_stock() -> float:
        total.take_stock()
        return 2 if total.pilot is None else 8  # the last fit mends what the early ones lack

    try:
        parts = table.spread(most_rows, _SPREAD_SHARE) if table.can_reread else []
        if len(parts) < _FEWEST_PARTS:
            return None
        rows = load(parts[0], table.schema)[0].num_rows
        if rows * (table.size or 0) <= pool_size * parts[0].size:
            return None
        # In this order the first few are spread too.
        parts = [parts[at] for at in sorted(range(len(parts)), key=lambda at: f"{at:016b}"[::-1])]
        quietly = dataclasses.replace(over, reporter=Reporter())
        for done in scan(quietly, lambda: next_work(first, total), parts, take_stock):
            if done.value.sums.classes:
                total.add(done.value.sums, done.value.pool)
        return total.fitted_pilot() if total.rows >= _FEWEST_SPREAD_ROWS else None
    except DataError:
        return None
