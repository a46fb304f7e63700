"""What is a squash worth to learners that run elsewhere? See docs/learners.md.

python -m tests.benchmarks.learners [TABLE --response COL]
"""

import argparse
import functools
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from tabulate import tabulate
from threadpoolctl import threadpool_limits

import squashcli
from tests.benchmarks.learner_fits import LOSSES, PREDICTIONS

METHODS = ("auto", "balanced", "stratified", "trees", "synthetic", "likelihood")
NO_RESPONSE = "auto, no response"  # tried for the learners that need none
MULTIPLES = np.array([0.5, 1, 2, 4, 8, 16])
WEIGHT = "squash_weight"
TEST_ROWS = 10_000


class Holdout(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    numbers: int  # how many of x's first columns are numbers


def simulated(rows=210_000):
    """Eight correlated numbers, some skewed, a label, and a response with bends and products."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 8)) / 2 + rng.normal(size=(rows, 8))
    z /= z.std(0)
    group = rng.choice(5, rows, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    eta = -2.6 + 0.7 * z[:, 0] - 0.5 * z[:, 1] + 0.6 * np.abs(z[:, 2]) + 0.5 * z[:, 3] * z[:, 4]
    eta += 0.8 * (z[:, 5] > 0.5) + 0.15 * group + 0.6 * (group == 2) * z[:, 6]
    z[:, [1, 5]] = np.exp(0.6 * z[:, [1, 5]])
    table = pd.DataFrame(z, columns=[f"x{place}" for place in range(8)])
    return table.assign(group=np.array(list("abcde"))[group], y=rng.random(rows) < expit(eta))


def encoder(table, response, predictors):
    """Rows become standard scores, flags for gaps, indicators of common levels, y and weights."""
    numbers = table[predictors].select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    centre, scale, gappy = numbers.mean(), numbers.std(), numbers.columns[numbers.isna().any()]
    labels = table[predictors].select_dtypes(exclude="number")
    levels = [(name, level) for name in labels for level in labels[name].value_counts().index[1:12]]
    positive = table[response].max()

    def encode(rows):
        scores = ((rows[numbers.columns] - centre) / scale).fillna(0)
        flags = [(rows[name] == level).fillna(False) for name, level in levels]
        x = np.column_stack([scores, rows[gappy].isna(), *flags]).astype(float)
        y = rows[response] == positive if response in rows else np.zeros(len(rows))
        weights = np.asarray(rows.get(WEIGHT, np.ones(len(rows))))
        return x, np.asarray(y, int), weights / weights.mean()

    return encode, len(numbers.columns)


def scorer(name, whole, test, n):
    """A function from some squashes to their gain."""
    rng = np.random.default_rng(0)

    def samples(rows, count):
        draws = (rng.choice(len(whole[0]), int(rows), replace=False) for _ in range(count))
        return [[part[at] for part in whole] for at in draws]

    if name in PREDICTIONS:
        goal = PREDICTIONS[name](*whole, test)

        def distance(squashes):
            return np.mean([(PREDICTIONS[name](*rows, test) - goal) ** 2 for rows in squashes])

        random = distance(samples(n, 20))
        return lambda squashes: random / max(distance(squashes), 1e-300)

    def loss(squashes):
        return np.mean([LOSSES[name](*rows, test) for rows in squashes])

    multiples = MULTIPLES[MULTIPLES * n <= len(whole[0])]
    curve = np.minimum.accumulate(
        [loss(samples(m * n, int(np.clip(8 / m, 1, 6)))) for m in multiples]
    )
    return lambda squashes: 2 ** np.interp(-loss(squashes), -curve, np.log2(multiples))


def benchmark(table, response, predictors, n, seeds, folder):
    """Yields each learner, its best method, that method's gain, and `auto`'s.

    The best is picked on some seeds and measured on as many others, so that luck does not count.
    """
    table = table.dropna(subset=[response]).sample(frac=1, random_state=0)
    if table[response].nunique() != 2:
        raise SystemExit("the response must have two values")
    held = min(TEST_ROWS, len(table) // 5)
    train, file = table[held:][[*predictors, response]], folder / "train.parquet"
    train.to_parquet(file, index=False)
    encode, numbers = encoder(train, response, predictors)
    whole, test = encode(train), Holdout(*encode(table[:held])[:2], numbers)

    @functools.cache
    def squashed(method, seed):
        options = {} if method == NO_RESPONSE else {"method": method, "response": response}
        options |= {"rows": n, "predictors": predictors, "seed": seed, "threads": 1}
        return encode(squashcli.squash(file, **options).table.to_pandas())

    for name in [*PREDICTIONS, *LOSSES]:
        score = scorer(name, whole, test, n)

        @functools.cache
        def gain(method, first, score=score):
            return score([squashed(method, first + seed) for seed in range(seeds)])

        methods = [*METHODS, *[NO_RESPONSE] * (name in ("PCA", "k-means"))]
        best = max(methods, key=lambda method: gain(method, 0))
        yield name, best, gain(best, seeds), gain("auto", seeds)


def spelled(gain, name):
    if name in LOSSES and not MULTIPLES[0] < gain < MULTIPLES[-1]:
        return f"{gain:g} or {'more' if gain > 1 else 'less'}"
    return f"{gain:.1f}" if gain < 10 else f"{float(f'{gain:.2g}'):,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="Parquet or CSV [default: simulated]")
    parser.add_argument("--response", default="y", help="a column with two values")
    parser.add_argument("--predictors", help="comma-separated [default: all other columns]")
    parser.add_argument("-n", "--rows", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3, help="to pick with, and again to measure")
    args = parser.parse_args()
    if args.table is None:
        table = simulated()
    else:
        table = (pd.read_parquet if args.table.suffix == ".parquet" else pd.read_csv)(args.table)
    others = [name for name in table if name != args.response]
    predictors = args.predictors.split(",") if args.predictors else others
    warnings.simplefilter(
        "ignore", ConvergenceWarning
    )  # the network's steps are limited on purpose
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        results = benchmark(table, args.response, predictors, args.rows, args.seeds, Path(folder))
        lines = [(name, best, *(spelled(g, name) for g in gains)) for name, best, *gains in results]
    headers = ["Learner", "Best method", "Its gain", "Gain of auto"]
    print(tabulate(lines, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
