"""What a squash of made-up rows leaves out, changes and gives away."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.errors import listing
from squashcli.numerics.arrays import Floats
from squashcli.reporting import Reporter
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.methods.made_up.neighbours import nearest, positions, row_codes
from squashcli.squashing.methods.made_up.rows import Numbers, read_numbers, workable
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.labels import to_labels

_MEASURED = 500  # rows of each kind, whose nearest real row is looked for


def disclose(table: PoolTable, rows: pa.Table, reporter: Reporter) -> dict[str, Any]:
    """Tells the user, and returns the same for the summary."""
    real, numbers = workable(table)
    schema = table.rows.schema
    left_out = [n for n in schema.names if n not in (*rows.column_names, table.roles.weights)]
    as_floats = [name for name in numbers.names if schema.field(name).type != pa.float64()]
    if left_out:
        reporter.note(
            "left out of the output, as only predictors and the response can be made up:"
            f" {listing(left_out, len(left_out))}."
        )
    if as_floats:
        reporter.note(f"written as 64-bit floats: {listing(as_floats, len(as_floats))}.")
    values = read_numbers(real, rows, numbers.names)
    copies = _count_copies(real, numbers, rows, values)
    if copies:
        reporter.warn(f"{copies:,} of the {rows.num_rows:,} rows equal a real row in every column.")
    reporter.note(
        "made-up rows are no formal privacy guarantee: each is built from a few real rows, and may"
        " lie close to one. A moments file holds real rows."
    )
    nearness = {"equal_rows": copies, **_distances(real, numbers, rows, values)}
    return {"columns_left_out": left_out, "columns_as_floats": as_floats, "nearness": nearness}


def _count_copies(real: PoolTable, numbers: Numbers, rows: pa.Table, values: Floats) -> int:
    others = [name for name in real.rows.column_names if name not in numbers.names]
    both = pa.concat_tables([real.rows.select(others), rows.select(others)])
    labels = [to_labels(cells, (), TYPED).codes for cells in both.columns]
    codes = row_codes(np.column_stack([np.vstack([numbers.values, values]), *labels]))
    return int(np.isin(codes[len(real) :], codes[: len(real)]).sum())


def _distances(
    real: PoolTable, numbers: Numbers, rows: pa.Table, values: Floats
) -> dict[str, float]:
    """Measure from made-up rows to the pool, and among the pool's rows as a yardstick."""
    pool = positions(real, numbers, numbers.values, real.arrays.rows.v)
    step = -(-rows.num_rows // _MEASURED)
    made = positions(real, numbers, values[::step], real.encode(rows[::step])[0])
    made_gaps = np.linalg.norm(made - pool[nearest(made, pool)[:, 0]], axis=1)
    some = pool[:: -(-len(pool) // _MEASURED)]
    # Of the two nearest to a row of the pool, one is itself.
    real_gaps = np.linalg.norm(some[:, None] - pool[nearest(some, pool, 2)], axis=2).max(1)
    return {
        "median_distance": float(np.median(made_gaps)),
        "median_between_real_rows": float(np.median(real_gaps)),
    }
