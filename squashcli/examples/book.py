"""A simulated book of loans as a warehouse holds it: dates, labels, and a status for a response.

python -m squashcli.examples.book OUTPUT [ROWS]
"""

from __future__ import annotations

import sys

import numpy as np
import pyarrow as pa
from scipy.special import expit

from squashcli.tables.output.writers import write_table

PURPOSES = {"car": -0.2, "debt": 0.0, "home": -0.1, "business": 0.6, "other": 0.15}  # log odds
REGIONS = ("centre", "coast", "east", "islands", "north", "south", "west")


def simulate(rows: int = 300_000) -> pa.Table:
    rng = np.random.default_rng(2)
    issued = np.datetime64("2020-01-01") + np.sort(rng.integers(0, 5 * 365, rows))
    age = 18 + rng.binomial(62, rng.beta(2, 3, rows))
    history = (365 * (age - 17) * rng.beta(3, 2, rows)).astype(int)
    income = rng.lognormal(3.2 + 0.01 * age, 0.5).round(1)
    used = rng.beta(1.2, 2.5, rows).round(3)
    home = rng.choice(3, rows, p=[0.45, 0.15, 0.4])
    purpose = rng.choice(5, rows, p=[0.2, 0.45, 0.15, 0.05, 0.15])
    region = rng.choice(7, rows, p=[0.25, 0.2, 0.15, 0.02, 0.13, 0.15, 0.1])
    risk = 2 * used + 4 * np.maximum(used - 0.7, 0) - 0.8 * np.log(income) + ((age - 55) / 35) ** 2
    risk += 0.4 * (home == 2) * (age < 35) + np.array([*PURPOSES.values()])[purpose]
    risk += 0.05 * region - 0.25 * np.log(history + 30) + 0.7
    is_bad, is_open = rng.random(rows) < expit(risk), rng.random(rows) < np.linspace(0, 0.4, rows)
    columns = {
        "loan_id": np.arange(1, rows + 1),
        "issued": issued,
        "first_credit": issued - history,
        "age": age,
        "income": pa.array(income, mask=rng.random(rows) < 0.04),
        "credit_used": used,
        "home": pa.array(["mortgage", "own", "rent"]).take(home),
        "purpose": pa.array(list(PURPOSES)).take(purpose),
        "region": pa.array(REGIONS).take(region),
        "bureau": expit(risk + rng.normal(0, 0.6, rows)).round(4),  # another model's chance
        "status": pa.array(["paid", "charged off", "open"]).take(np.where(is_open, 2, is_bad)),
    }
    return pa.table(columns)


if __name__ == "__main__":
    write_table(sys.argv[1], simulate(*map(int, sys.argv[2:])))
