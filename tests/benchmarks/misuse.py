"""What tuning and bootstrapping on a squash's rows give. See docs/when-not.md.

python -m tests.benchmarks.misuse
"""

import functools

import lightgbm
import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.preprocessing import PolynomialFeatures, scale
from tabulate import tabulate

import squashcli
from tests.benchmarks.learners import TEST_ROWS, WEIGHT, simulated

ROWS, FOLDS, SEEDS = 2000, 5, 3
PENALTIES = 0.03 / 2.0 ** np.arange(11)
LEAVES = 2 ** np.arange(1, 8)
NUMBERS = [f"x{place}" for place in range(8)]


def arrays(rows):
    weights = np.asarray(rows.get(WEIGHT, np.ones(len(rows))))
    return rows[NUMBERS].to_numpy(), rows.y.to_numpy(float), weights / weights.mean()


def lasso_path(x, y, weights, new):
    """(rows, penalties): log odds from the numbers, their squares and their products."""
    both = scale(PolynomialFeatures(include_bias=False).fit_transform(np.r_[x, new]))
    model = GeneralizedLinearRegressor(
        family="binomial", l1_ratio=1, alpha=list(PENALTIES), alpha_search=True
    ).fit(both[: len(x)], y, sample_weight=weights)
    return both[len(x) :] @ model.coef_path_.T + model.intercept_path_


def tree_path(x, y, weights, new):
    settings = {"objective": "binary", "learning_rate": 0.05, "verbose": -1, "num_threads": 1}
    data = lightgbm.Dataset(x, y, weight=weights)
    boosters = (lightgbm.train(settings | {"num_leaves": size}, data, 150) for size in LEAVES)
    return np.column_stack([booster.predict(new, raw_score=True) for booster in boosters])


def losses(path, train, test):
    x, y, weights = arrays(test)
    eta = path(*arrays(train), x)
    return weights @ (np.logaddexp(0, eta) - y[:, None] * eta) / weights.sum()


def crossed(path, rows, folds):
    return sum(losses(path, rows[folds != own], rows[folds == own]) for own in np.unique(folds))


def bootstrap_errors(rows, rng):
    x, y, weights = arrays(rows)
    fits = []
    for _ in range(100):
        counts = rng.multinomial(len(x), np.full(len(x), 1 / len(x)))
        model = GeneralizedLinearRegressor(family="binomial", alpha=0)
        fits.append(model.fit(x, y, sample_weight=weights * counts).coef_)
    return np.std(fits, axis=0)


def main():
    rng, table = np.random.default_rng(0), simulated()[[*NUMBERS, "y"]]
    train, test = table[5 * TEST_ROWS :], table[: 5 * TEST_ROWS]

    @functools.cache
    def squash(seed, folds=None):
        return squashcli.squash(train, rows=ROWS, response="y", seed=seed, folds=folds)

    lines = []
    for name, path, grid in (("lasso", lasso_path, PENALTIES), ("leaves", tree_path, LEAVES)):
        lines.append([name, "the table, on a holdout", grid[losses(path, train, test).argmin()]])
        picks = {"random parts of the squash": [], "--folds": [], "the squash, on a holdout": []}
        for seed in range(SEEDS):
            rows, folded = (squash(seed, folds).table.to_pandas() for folds in (None, FOLDS))
            scores = (
                crossed(path, rows, rng.integers(0, FOLDS, len(rows))),
                crossed(path, folded, folded.squash_fold),
                losses(path, rows, test),
            )
            for own, score in zip(picks.values(), scores, strict=True):
                own.append(grid[score.argmin()])
        lines += [[name, how, np.median(own)] for how, own in picks.items()]
    print(tabulate(lines, ["Setting", "Tuned by", "Median pick"], "github"))
    fitted = squashcli.fit(squash(0)).table.to_pandas()[1:]
    ratios = bootstrap_errors(squash(0).table.to_pandas(), rng) / np.hypot(
        fitted.std_error, fitted.squash_error
    )
    print(f"\nBootstrap errors are {np.median(ratios):.1f} times the two errors together.")


if __name__ == "__main__":
    main()
