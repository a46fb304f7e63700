"""Simulated tables and ways to run the product, shared by the tests."""

import subprocess
import sys

import numpy as np
import pandas as pd
from scipy.special import expit

COMMAND = [sys.executable, "-m", "squashcli"]


def loans(rows=5000, seed=0):
    """A simulated table with numbers, gaps, labels, an id and a response for each family."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 90, rows)
    income = np.round(rng.lognormal(8, 0.6, rows), 2)
    debt = np.round(rng.beta(2, 5, rows), 4)
    region = rng.choice(["north", "south", "east", "west"], rows, p=[0.4, 0.3, 0.2, 0.1])
    eta = -0.02 * (age - 50) - 0.6 * (np.log(income) - 8) + 2 * debt + 0.5 * (region == "west")
    years = np.round(rng.uniform(0.1, 1, rows), 2)
    return pd.DataFrame(
        {
            "id": [f"{i:07d}" for i in range(rows)],
            "age": age,
            "income": np.where(rng.random(rows) < 0.05, np.nan, income),
            "debt": debt,
            "region": region,
            "years": years,
            "bad": (rng.random(rows) < expit(eta - 2)).astype(int),
            "claims": rng.poisson(years * np.exp(eta - 1.5)),
            "amount": np.round(rng.gamma(2, np.exp(eta + 4) / 2), 2) + 0.01,
            "score": np.round(eta + rng.normal(size=rows), 4),
            "grade": np.array(list("ABC"))[np.digitize(eta + rng.logistic(size=rows), [0, 1.5])],
        }
    )


PREDICTORS = ["age", "income", "debt", "region"]


def run(*arguments, **how):
    """The command line in a real process."""
    how = {"capture_output": True, "text": True, "timeout": 120, **how}
    return subprocess.run([*COMMAND, *map(str, arguments)], check=False, **how)
