"""The steps of `auto`, on arrays alone."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.families import BINOMIAL
from squashcli.numerics.response import Response
from squashcli.squashing.engine import sizes
from squashcli.squashing.engine.arrays import PoolArrays, PoolColumn, RowArrays, Sample
from squashcli.squashing.engine.hard_weights import hard_weights
from squashcli.squashing.engine.plan import make_plan
from squashcli.squashing.engine.pool_fit import fit_model, null_models
from squashcli.squashing.engine.request import Request
from squashcli.squashing.engine.soft.additive import one_way_metric
from squashcli.squashing.engine.soft.bands import make_bands, roundest
from squashcli.squashing.engine.weighing import choose

ROWS = 12_000


def simulated_pool(outlier=0.0):
    """Two numbers and a label of three levels, with uneven weights and a response that bends."""
    rng = np.random.default_rng(0)
    age, debt, level = rng.integers(18, 70, ROWS), rng.gamma(2, 1, ROWS), rng.integers(0, 3, ROWS)
    y = rng.random(ROWS) < expit(-2 + (age - 45) ** 2 / 400 + 0.3 * debt + 0.5 * (level == 1))
    debt[0] += outlier
    numbers = np.c_[np.ones(ROWS), *((x - x.mean()) / x.std() for x in (age, debt))]
    v, weights = CodedMatrix(numbers, np.arange(3), (Levels(level, np.r_[3, 4]),)), 1 + debt % 1
    columns = (
        PoolColumn("age", age * 1.0, 0, range(1, 2)),
        PoolColumn("debt", debt, 0, range(2, 3)),
        PoolColumn("level", level, 3, range(3, 5)),
    )
    response = Response(BINOMIAL, y[:, None] * 1.0, np.zeros(ROWS), np.ones(ROWS))
    rows = RowArrays(v, columns, (response,), y.astype(np.intp), np.zeros(ROWS, np.intp))
    weights /= weights.sum()
    exact = np.array([v.gram(weights * (y == own)) for own in (0, 1)])
    return PoolArrays(rows, weights, 5, 5, exact, 2, True, np.zeros(0), np.r_[1, 2], np.r_[:0])


POOL = simulated_pool()
AGE, DEBT, LEVEL = (column.values for column in POOL.rows.columns)


def logistic(x, at=slice(None), weights=POOL.weights):
    family = sm.families.Binomial()
    return sm.GLM(POOL.rows.classes[at], x[at], family, var_weights=weights * ROWS).fit()


def model():
    sample = POOL.sample(POOL.weights, 1000, np.random.default_rng(1))
    return fit_model(POOL, sample, null_models(POOL)[0], POOL.width)


def test_the_model_is_the_fit_to_the_whole_pool():
    found = model()
    assert found.converged
    assert_allclose(found.beta[:, 0], logistic(POOL.rows.v.dense()).params, atol=1e-3)


def test_hat_values_are_those_of_the_weighted_regression_on_the_numbers_and_the_levels():
    fit = model().at(POOL.rows)
    information = POOL.weights * fit.information[:, 0]
    white = POOL.rows.v.numbers * np.sqrt(information)[:, None]
    of_numbers = sm.OLS(AGE, white).fit().get_influence().hat_matrix_diag
    of_levels = information / np.bincount(LEVEL, information)[LEVEL]
    assert_allclose(sizes.score_leverage(POOL, fit)[1], of_numbers + of_levels, rtol=1e-3)


def test_an_outlier_is_sure_to_be_drawn_and_no_row_is_out_of_reach():
    pool = simulated_pool(outlier=1e4)
    inclusion = make_plan(pool, Request(200)).coverage.inclusion
    assert inclusion[0] == pytest.approx(1)
    assert (pool.weights / inclusion).max() < 25 / 200


def test_steps_are_sums_of_bands_and_a_few_values_get_a_band_each():
    bands = make_bands(Sample(POOL.rows, POOL.weights), [0, 2], 100)
    assert_allclose(bands.edges[0], np.arange(18, 69))
    by_band = bands.indicators(POOL.rows).cross(np.ones((ROWS, 1)), POOL.weights)
    steps = bands.to_steps(by_band[:, 0])
    assert_allclose(steps[:52], [POOL.weights[age <= AGE].sum() for age in range(18, 70)], 1e-4)
    assert_allclose(steps[-3:], np.bincount(LEVEL, POOL.weights), 1e-4)  # single precision


def test_edges_fall_where_people_cut():
    low, high = np.array([[0.237, 0.31], [1180, 1530], [-0.2, 0.4], [41.2, 41.3]]).T
    assert roundest(low, high).tolist() == [0.3, 1500, 0, 41.2]


def test_a_labels_errors_are_measured_as_in_a_chi_square():
    bands = make_bands(Sample(POOL.rows, POOL.weights), [2], 100)
    assert_allclose(one_way_metric(bands).blocks[0], 1 / bands.shares, rtol=1e-3)


def test_the_means_are_met_beside_an_outlier_and_loosened_without_it():
    pool, request = simulated_pool(outlier=1e4), Request(300)
    plan, even = make_plan(pool, request), np.full(300, 1 / 300)
    assert "means" in hard_weights(plan, pool.rows.take(np.arange(1, 301)), even, even, request)[1]
    chosen = choose(plan, request)
    assert 0 in chosen.at and len(set(chosen.at)) == 300 and not chosen.loosened
    means = pool.rows.v.totals([pool.weights])
    assert_allclose(pool.rows.take(chosen.at).v.totals([chosen.weights]), means, atol=1e-7)


def test_the_replicates_give_no_error_to_a_sum_that_is_met_exactly():
    chosen = choose(make_plan(POOL, Request(400)), Request(400))
    rows = POOL.rows.take(chosen.at)
    score, other = (
        np.abs(values @ chosen.replicates).max()
        for values in (model().at(rows).residual[:, 0], np.sin(40 * DEBT[chosen.at]))
    )
    assert score < 1e-3 * other


@pytest.mark.parametrize("seed", range(2))
def test_the_soft_functions_serve_models_that_the_engine_never_saw(seed):
    n, request = 400, Request(400, seed)
    chosen = choose(make_plan(POOL, request), request)
    at, weights = chosen.at, chosen.weights
    main = POOL.rows.v.dense()
    designs = {
        "declared": (main, 1e5),
        "bands": (
            np.c_[main[:, [0, 3, 4]], AGE[:, None] > [23, 37, 58], DEBT[:, None] > [1, 3]],
            30,
        ),
        "spline": (np.c_[main, np.maximum(main[:, 1:2] - [-1, 0, 1], 0) ** 3], 60),
        "crossed": (np.c_[main, main[:, 1:3] * main[:, 3:4]], 60),
    }
    for name, (x, least) in designs.items():
        whole = logistic(x)
        miss = logistic(x, at, weights).params - whole.params
        # On n random rows, this would be about the count of coefficients times ROWS / n.
        distance = miss @ np.linalg.solve(whole.cov_params(), miss)
        assert x.shape[1] * ROWS / n / distance > least, name
