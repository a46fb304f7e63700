"""Print the whole table's coefficients beside those of a squash and of a random sample.

python -m squashcli.examples.coefficients TABLE_MODEL SQUASH_MODEL RANDOM_MODEL
"""

from __future__ import annotations

import sys

import pyarrow.parquet as pq
from tabulate import tabulate

from squashcli.columns.spelling import readable


def side_by_side(*models: str) -> str:
    whole, squash, random = (pq.read_table(path).to_pandas().set_index("term") for path in models)
    rows = whole[["estimate", "std_error"]].assign(squash=squash.estimate, random=random.estimate)
    gaps = [
        (abs(other - rows.estimate) / rows.std_error).max() for other in (rows.squash, rows.random)
    ]
    rows.index = rows.index.map(readable)
    headers = ["term", "whole table", "its std_error", "squash", "random sample"]
    return (
        f"{tabulate(rows, headers, floatfmt='.4f')}\n\nThe largest gap from the whole table, in"
        f" its standard errors: {gaps[0]:.2g} for the squash, {gaps[1]:.2g} for the random sample."
    )


if __name__ == "__main__":
    print(side_by_side(*sys.argv[1:]))
