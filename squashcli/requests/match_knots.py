"""The knots of --match's splines and bands are fixed before the pass, which sums their basis."""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from squashcli.columns.assign import Declaration, assign_roles
from squashcli.columns.frame import read_frame
from squashcli.columns.knots import unfixed_factors, with_knots
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, RowError, listing
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan, scan
from squashcli.tables.storage.common_types import stack

_SMALL_BYTES = 1 << 24  # such a table is read whole, so that its knots are those that `fit` finds
_SPREAD_ROWS = 100_000
_SPREAD_SHARE = 1 / 32


def with_match_knots(over: Scan, declared: Declaration, pilot: Roles | None = None) -> Declaration:
    """Take the knots of the model `pilot`, where it has the term: days that share it then merge."""
    roles, table = declared.roles, over.table
    if pilot and (wanted := {*map(str, unfixed_factors(roles))}):
        given = pilot.knots
        roles = dataclasses.replace(
            roles, knots=roles.knots | {name: given[name] for name in given if name in wanted}
        )
    if factors := unfixed_factors(roles):
        assigned, _ = assign_roles(table, dataclasses.replace(declared, roles=roles), Reporter())
        if (rows := _spread_rows(over, assigned)) is None:
            rows = table.head
            over.reporter.note(
                f"the knots of {listing(map(str, factors))} come from the first {len(rows):,} rows."
            )
        try:
            weights = read_frame(rows, assigned, table.dialect).row_weights
        except RowError as error:
            raise error.within(table.sources[0].name, 0) from error
        knots = with_knots(assigned, rows, weights, table.dialect, over.reporter).knots
        roles = dataclasses.replace(roles, knots=knots)
    return dataclasses.replace(declared, roles=roles)


@dataclasses.dataclass(frozen=True)
class _TrainingRows:
    roles: Roles

    def __call__(self, batch: Batch) -> pa.Table:
        batch.frame(self.roles)  # bad cells show here
        return batch.rows.take(np.arange(len(batch.rows))[batch.training])


def _spread_rows(over: Scan, roles: Roles) -> pa.Table | None:
    """Return None for a pipe, and for bad data, which the pass will report by its row."""
    table, quietly = over.table, dataclasses.replace(over, reporter=Reporter())
    if table.size is None:
        return None
    try:
        pieces = None if table.size <= _SMALL_BYTES else table.spread(_SPREAD_ROWS, _SPREAD_SHARE)
        parts = [done.value for done in scan(quietly, lambda: _TrainingRows(roles), pieces)]
    except DataError:
        return None
    return stack(parts) if sum(map(len, parts)) else None
