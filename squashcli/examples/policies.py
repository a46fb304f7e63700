"""Simulated motor policies, with the count and the cost of their claims.

python -m squashcli.examples.policies OUTPUT [ROWS]
"""

from __future__ import annotations

import sys

import numpy as np
import pyarrow as pa

from squashcli.tables.output.writers import write_table


def simulate(rows: int = 300_000) -> pa.Table:
    rng = np.random.default_rng(3)
    age = 18 + rng.binomial(72, rng.beta(2, 3, rows))
    power = rng.lognormal(4.3, 0.35, rows).round()
    density = np.ceil(rng.lognormal(5.5, 1.6, rows))
    cover = rng.choice(3, rows, p=[0.3, 0.5, 0.2])
    is_diesel = rng.random(rows) < 0.4
    years = np.minimum(rng.uniform(0.05, 2, rows), 1).round(2)
    rate = 0.06 * density**0.08 * (1 + 1.5 * np.exp((18 - age) / 6)) * (1 + 0.15 * is_diesel)
    claims = rng.poisson(years * rate * np.array([0.85, 1, 1.2])[cover])
    size = 1500 * (power / 75) ** 0.4 * np.array([0.8, 1, 1.4])[cover]
    columns = {
        "policy_id": np.arange(1, rows + 1),
        "age": age,
        "power": power,
        "density": density,
        "cover": pa.array(["basic", "standard", "full"]).take(cover),
        "fuel": pa.array(["petrol", "diesel"]).take(is_diesel.astype(int)),
        "years": years,
        "claims": claims,
        "cost": rng.gamma(1.2 * claims, size / 1.2).round(2),
    }
    return pa.table(columns)


if __name__ == "__main__":
    write_table(sys.argv[1], simulate(*map(int, sys.argv[2:])))
