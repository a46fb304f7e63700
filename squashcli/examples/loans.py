"""The tutorial's simulated table.

python -m squashcli.examples.loans OUTPUT [ROWS]
"""

from __future__ import annotations

import sys

import numpy as np
import pyarrow as pa
from scipy.special import expit

from squashcli.tables.output.writers import write_table


def simulate(rows: int = 200_000) -> pa.Table:
    rng = np.random.default_rng(1)
    age = 18 + rng.binomial(62, rng.beta(2, 3, rows))
    income = rng.lognormal(3.2 + 0.01 * age, 0.5).round(1)
    used = rng.beta(1.2, 2.5, rows).round(3)
    home = rng.choice(["mortgage", "own", "rent"], rows, p=[0.45, 0.15, 0.4])
    risk = 3 * used - 0.8 * np.log(income) + 0.4 * (home == "rent") + ((age - 55) / 35) ** 2 - 1.8
    columns = {
        "loan_id": np.arange(1, rows + 1),
        "age": age,
        "income": np.where(rng.random(rows) < 0.04, -9999, income),
        "credit_used": used,
        "home": home,
        "default": (rng.random(rows) < expit(risk)).astype(int),
    }
    return pa.table(columns)


if __name__ == "__main__":
    write_table(sys.argv[1], simulate(*map(int, sys.argv[2:])))
