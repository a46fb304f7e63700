"""What the tests of `trees`, `synthetic` and `likelihood` share."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import squashcli
from tests.support import PREDICTORS

WEIGHT = "squash_weight"
FAMILIES = {
    "binomial": {"response": "bad"},
    "multinomial": {"response": "grade"},
    "poisson": {"response": "claims", "exposure": "years"},
    "gamma": {"response": "amount", "family": "gamma"},
    "gaussian": {"response": "score"},
}


def squashed(table, folder, method, rows=300, **options):
    """The rows and the summary. The squash is also left in the folder, as small.parquet."""
    table.to_parquet(folder / "table.parquet")
    if set(PREDICTORS) <= set(table):
        options.setdefault("predictors", PREDICTORS)
    result = squashcli.squash(
        folder / "table.parquet",
        rows=rows,
        method=method,
        output=folder / "small.parquet",
        **options,
    )
    small = pd.read_parquet(folder / "small.parquet")
    total = table[options["weights"]].sum() if "weights" in options else len(table)
    assert len(small) <= rows
    assert (small[WEIGHT] > 0).all()
    np.testing.assert_allclose(small[WEIGHT].sum(), total, rtol=1e-9)
    return small, result.summary


def mean(rows, column):
    rows = rows.dropna(subset=[column])
    return np.average(rows[column], weights=rows.get(WEIGHT))


def undeclared_gain(table, small):
    """The gain for a logistic model with a square and a product, against ten random samples."""

    def design(rows):
        age, debt = (rows.age - 50) / 20, rows.debt * 4
        return np.c_[age, debt, age**2, age * debt, rows.region == "west"]

    def logits(rows):
        model = LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-10)
        return model.fit(design(rows), rows.bad, rows.get(WEIGHT)).decision_function(design(table))

    whole = logits(table)
    samples = [table.sample(len(small), random_state=seed) for seed in range(10)]
    errors = [np.mean((logits(rows) - whole) ** 2) for rows in [small, *samples]]
    return np.median(errors[1:]) / errors[0]


def awkward(rows=1500):
    """Simulated: gaps in the response, a lone level, a constant, a flag and a large offset."""
    rng = np.random.default_rng(3)
    x = rng.normal(size=rows)
    return pd.DataFrame(
        {
            "near_1e9": 1e9 + x,
            "heavy": rng.pareto(0.8, rows),
            "flag": rng.integers(0, 2, rows),
            "constant": 7,
            "empty": np.nan,
            "level": ["lonely", *rng.choice(["a", "b", None], rows - 1)],
            "y": np.where(rng.random(rows) < 0.1, np.nan, x + rng.logistic(size=rows) > 1),
        }
    )
