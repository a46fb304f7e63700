"""Print a squash's coefficients beside the whole table's.

python -m squashcli.examples.coefficients SQUASH_MODEL TABLE_MODEL
"""

from __future__ import annotations

import sys

import pyarrow.parquet as pq
from tabulate import tabulate


def side_by_side(squash_model: str, table_model: str) -> str:
    whole = {row["term"]: row for row in pq.read_table(table_model).to_pylist()}
    rows = []
    for row in pq.read_table(squash_model).to_pylist():
        estimate, error = (whole[row["term"]][key] for key in ("estimate", "std_error"))
        gap = (row["estimate"] - estimate) / error
        rows.append([row["term"], row["estimate"], estimate, error, gap])
    headers = ["term", "squash", "whole table", "its std_error", "gap in std_errors"]
    return tabulate(rows, headers, floatfmt=".4f")


if __name__ == "__main__":
    print(side_by_side(*sys.argv[1:]))
