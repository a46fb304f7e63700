"""The solver against a general optimiser on the primal problem."""

import numpy as np
import pytest
from scipy.optimize import minimize

from squashcli.numerics.calibration.distances import DISTANCES
from squashcli.numerics.calibration.feasibility import least_misses
from squashcli.numerics.calibration.pursuit import Pursuit
from squashcli.numerics.calibration.solver import Problem, solve
from squashcli.numerics.calibration.whitening import tiered_whitener
from squashcli.numerics.sampling.products import ProductSet, plain

PRIMAL = {
    "el": lambda r: r - 1 - np.log(r),
    "entropy": lambda r: r * np.log(r) - r + 1,
    "hellinger": lambda r: 2 * (np.sqrt(r) - 1) ** 2,
    "euclidean": lambda r: (r - 1) ** 2 / 2,
}


def small_problem(seed, **options):
    rng = np.random.default_rng(seed)
    a, base = np.c_[np.ones(40), rng.normal(size=(40, 3))], rng.uniform(0.5, 1.5, 40)
    base /= base.sum()
    return Problem(a, base @ a + [0, 0.2, -0.15, 0.1], base, **options)


def primal(problem):
    base = problem.base
    found = minimize(
        lambda r: 40 * base @ PRIMAL[problem.distance](r),
        np.ones(40),
        method="SLSQP",
        bounds=[(None if problem.distance == "euclidean" else 1e-6, problem.cap)] * 40,
        constraints={"type": "eq", "fun": lambda r: (base * r) @ problem.a - problem.target},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    return base * found.x


@pytest.mark.parametrize("cap", [None, 1.4])
@pytest.mark.parametrize("distance", PRIMAL)
def test_each_distance_agrees_with_a_general_optimiser(distance, cap):
    problem = small_problem(1, distance=distance, cap=cap)
    solution = solve(problem)
    assert solution.converged
    np.testing.assert_allclose(solution.weights, primal(problem), atol=2e-6)


@pytest.mark.parametrize("cap", [np.inf, 1.1])
@pytest.mark.parametrize("distance", PRIMAL)
def test_the_pursuits_weights_agree_with_a_general_optimiser(distance, cap):
    rng, base = np.random.default_rng(3), small_problem(2).base
    soft = rng.normal(size=(40, 90))
    target = base * rng.uniform(0.5, 1.5, 40) @ soft
    functions = ProductSet([plain(soft)], [target[:, None]])
    pursuit = Pursuit(functions, base, 0.5, DISTANCES[distance], cap)
    pursuit.start(np.arange(40), np.ones(40))
    pursuit.settle(300)
    expected = minimize(
        lambda r: 40 * (base @ PRIMAL[distance](r) + ((base * r @ soft - target) ** 2).sum() / 4),
        np.ones(40),
        bounds=[(1e-6, cap)] * 40,
        tol=1e-13,
    )
    np.testing.assert_allclose(pursuit.weights, base * expected.x, rtol=1e-3)  # single precision


@pytest.mark.parametrize("seed", range(30))
def test_it_converges_just_where_a_linear_program_finds_weights(seed):
    rng = np.random.default_rng(seed)
    values, base = rng.lognormal(size=(25, 6)), np.full(25, 1 / 25)
    target = rng.uniform(1, 2.6, 6)
    solution = solve(Problem(np.c_[np.ones(25), values], np.r_[1, target], base))
    assert solution.converged == (least_misses(values, target, base).max() < 1e-9)


def test_early_tiers_do_not_lean_on_late_ones():
    values = np.random.default_rng(0).normal(size=(200, 4))
    values = np.c_[values, values[:, 0] - values[:, 3], np.zeros(200)]
    second = values.T @ values
    rotation, tiers = tiered_whitener(second, np.array([0, 0, 1, 1, 1, 1]))
    np.testing.assert_allclose(rotation.T @ second @ rotation, np.eye(4), atol=1e-12)
    assert tiers.tolist() == [0, 0, 1, 1] and not rotation[2:, :2].any()
