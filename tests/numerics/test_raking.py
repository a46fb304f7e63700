"""Raking against the plain solutions of the same problems."""

import numpy as np
import pytest
from scipy.optimize import root

from squashcli.numerics.calibration.raking import Core, Margin, rake
from squashcli.numerics.coded import CodedMatrix


def problem(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = np.c_[np.ones(rows), rng.normal(size=rows), rng.lognormal(size=rows)]
    multipliers = np.c_[np.ones(rows), np.tanh(x[:, 1])]
    inclusion = np.where(rng.random(rows) < 0.05, 1, rng.uniform(0.01, 0.2, rows))
    base = 1 / inclusion / np.sum(1 / inclusion)
    reachable = base * np.where(inclusion < 1, rng.lognormal(0, 0.5, rows), 1)
    return x, multipliers, inclusion, base, reachable


def core_of(x, multipliers, weights):
    targets = x.T * weights @ multipliers
    support = np.full(x.shape[1], float(len(x)))
    return Core(CodedMatrix.of(x), multipliers, targets, np.ones(targets.shape, bool), support)


@pytest.mark.parametrize("rows", [300, 20_000])  # the larger takes its Hessian from a sample
def test_the_core_gives_the_exponential_tilt(rows):
    x, multipliers, inclusion, base, reachable = problem(rows)
    f = (x[:, :, None] * multipliers[:, None]).reshape(rows, -1)

    def tilted(lambdas):
        return base * np.exp((1 - inclusion) * (f @ lambdas))

    wanted = tilted(root(lambda own: (tilted(own) - reachable) @ f, np.zeros(6), tol=1e-12).x)
    got = rake(base, inclusion, core_of(x, multipliers, reachable), [], 1e-9)
    np.testing.assert_allclose(got, wanted, rtol=1e-4)
    assert (got == base)[inclusion == 1].all()


def test_margins_come_near_and_a_declared_one_nearer():
    x, multipliers, inclusion, base, reachable = problem(5000)
    bands = np.searchsorted(np.quantile(x[:, 1], np.arange(1, 20) / 20), x[:, 1])
    levels = np.random.default_rng(1).integers(50, size=5000)

    def totals(codes, weights):
        return np.stack([np.bincount(codes, weights * own) for own in multipliers.T], 1)

    margins = [
        Margin(bands, multipliers.T, totals(bands, reachable)),
        Margin(levels, multipliers.T, totals(levels, reachable), np.ones((50, 2), bool)),
    ]
    got = rake(base, inclusion, core_of(x, multipliers, reachable), margins, 1e-6)
    for codes, left in ((bands, 0.1), (levels, 0.01)):
        before, after = (np.linalg.norm(totals(codes, w - reachable)) for w in (base, got))
        assert after < left * before


def test_totals_out_of_reach_give_no_weights():
    x, multipliers, inclusion, base, _ = problem(300)
    core = core_of(x, multipliers, base)
    core.targets[2, 0] = -1  # of a positive column
    assert rake(base, inclusion, core, [], 0) is None
