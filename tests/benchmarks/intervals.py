"""How often do the 95% intervals hold the true coefficients? See docs/errors.md.

python -m tests.benchmarks.intervals [CASE ...] [--seeds 200]

Each seed simulates a table, and the model has bands of which its squash is not told.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import expit

import squashcli

FORMULA = "size + cut(age, 40) + region"
TRUTH = {
    "(intercept)": -0.8,
    "size": 0.3,
    "cut(age, 40)[(40, inf]]": -0.4,
    "region[south]": 0.2,
    "region[west]": -0.3,
}
CLUSTERS = 200


def population(rng, rows, region=None):
    """The predictors, and the true linear predictor."""
    size, age = rng.normal(size=rows).round(1), rng.integers(4, 14, rows) * 5
    region = rng.choice(3, rows, p=[0.5, 0.3, 0.2]) if region is None else region
    eta = np.c_[np.ones(rows), size, age > 40, region == 1, region == 2] @ [*TRUTH.values()]
    names = np.array(["north", "south", "west"])[region]
    return pd.DataFrame({"size": size, "age": age, "region": names}), eta


def counted(table):
    return table.value_counts(sort=False).rename("w").reset_index()


def frequency(rng, rows):
    """Equal rows stand once, with their count."""
    table, eta = population(rng, 5 * rows)
    return counted(table.assign(y=rng.poisson(np.exp(eta)))), {"family": "poisson"}


def frequency_overdispersed(rng, rows):
    table, eta = population(rng, 5 * rows)
    y = rng.poisson(np.exp(eta) * rng.gamma(0.5, 2, len(eta)))
    return counted(table.assign(y=y)), {"family": "poisson"}


def severity(rng, rows):
    """The mean of a policy's claims. Half of the policies have none."""
    table, eta = population(rng, rows)
    claims = rng.geometric(0.2, rows) * (rng.random(rows) < 0.5)
    y = rng.gamma(2 * claims, np.exp(eta) / 2) / np.maximum(claims, 1)
    return table.assign(y=y, w=claims), {"family": "gamma"}


def premium(rng, rows):
    """A compound Poisson cost for each year, with a variance power of 1.5."""
    table, eta = population(rng, rows)
    years, root = rng.uniform(0.05, 1, rows), np.exp(eta / 2)
    cost = rng.gamma(rng.poisson(years * root), root)
    return table.assign(y=cost / years, w=years), {"family": "tweedie"}


def uneven(rng, rows):
    """The variance is not the one that the weights state."""
    table, eta = population(rng, rows)
    w = rng.gamma(2, 1, rows)
    y = eta + rng.normal(size=rows) * (0.3 + table["size"].abs())
    return table.assign(y=y, w=w), {"family": "gaussian"}


def survey(rng, rows):
    """The chance of being sampled depends on the response, so the weights are needed."""
    table, eta = population(rng, 10 * rows)
    y = rng.random(len(eta)) < expit(eta)
    chance = np.where(y, 0.17, 0.06) * rng.uniform(0.3, 1.7, len(eta))
    sample = table.assign(y=y.astype(int), w=1 / chance)[rng.random(len(eta)) < chance]
    return sample, {"family": "binomial"}


def clustered(rng, rows):
    """A shop lies in one region, and its rows share a part of their noise."""
    shop = rng.integers(CLUSTERS, size=rows)
    table, eta = population(rng, rows, shop % 3)
    y = eta + rng.normal(0, 0.5, CLUSTERS)[shop] + rng.normal(size=rows)
    return table.assign(y=y, w=rng.gamma(3, 100, rows), shop=shop), {"family": "gaussian"}


# Each has its simulation, the kind of its weights, and the options that choose its errors.
CASES = {
    "frequency": (frequency, "frequency", {}),
    "frequency-robust": (frequency_overdispersed, "frequency", {"errors": "robust"}),
    "variance-gamma": (severity, "variance", {}),
    "variance-tweedie": (premium, "variance", {}),
    "variance-robust": (uneven, "variance", {"errors": "robust"}),
    "survey": (survey, "survey", {}),
    "clustered": (clustered, None, {"cluster": "shop"}),
    "survey-clustered": (clustered, "survey", {"cluster": "shop"}),
}


def intervals(case, seed, rows, squash_rows):
    """The coefficients of the fit to the table and, but for clusters, of that to its squash."""
    simulate, kind, errors = CASES[case]
    table, roles = simulate(np.random.default_rng([seed, [*CASES].index(case)]), rows)
    roles |= {"response": "y"} | ({"weights": "w", "weight_kind": kind} if kind else {})
    fits = {"table": squashcli.fit(table, formula=FORMULA, **roles, **errors)}
    if squash_rows and "cluster" not in errors:
        predictors = ["size", "age", "region"]
        small = squashcli.squash(table, rows=squash_rows, seed=seed, predictors=predictors, **roles)
        fits["squash"] = squashcli.fit(small, formula=FORMULA, **errors)
    for source, fitted in fits.items():
        found = fitted.table.to_pandas().set_index("term").loc[[*TRUTH]]
        truth = pd.Series(TRUTH)
        is_held = (found.low <= truth) & (truth <= found.high)
        yield found.assign(case=case, source=source, seed=seed, is_held=is_held)


def measure(cases, seeds, rows, squash_rows):
    """The coverage in percent, and the squash's std_error over the table's."""
    found = pd.concat(
        part
        for case in cases
        for seed in range(seeds)
        for part in intervals(case, seed, rows, squash_rows)
    )
    coverage = 100 * found.groupby(["case", "source"], sort=False).is_held.mean().unstack()
    if "squash" in coverage:
        errors = found.pivot_table("std_error", ["case", "seed", "term"], "source")
        ratios = (errors.squash / errors.table).groupby("case")
        coverage = coverage.assign(error_ratio=ratios.mean(), its_sd=ratios.std())
    return coverage


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES], help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--squash-rows", type=int, default=500, help="0 for no squash")
    print(measure(**vars(parser.parse_args())).round(3).to_string())


if __name__ == "__main__":
    main()
