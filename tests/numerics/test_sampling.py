import numpy as np
import pytest

from squashcli.numerics.indicators import Indicators
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.products import Metric, Product, ProductSet, plain
from squashcli.numerics.sampling.sizes import allot, proportional_inclusion, systematic


@pytest.mark.parametrize("seed", range(5))
def test_chances_are_capped_and_otherwise_in_proportion(seed):
    size = np.random.default_rng(seed).pareto(0.7, 300) + 0.01
    chance = proportional_inclusion(size, 40)
    assert chance.sum() == pytest.approx(40) and chance.max() == 1
    ratios = (chance / size)[chance < 1]
    np.testing.assert_allclose(ratios, ratios[0])
    assert size[chance == 1].min() * ratios[0] >= 1 - 1e-12


def test_systematic_sampling_meets_its_chances():
    rng = np.random.default_rng(0)
    chance = proportional_inclusion(rng.uniform(0.1, 5, 20), 8)
    draws = np.concatenate([systematic(chance, np.arange(20), rng) for _ in range(3000)])
    np.testing.assert_allclose(np.bincount(draws) / 3000, chance, atol=0.03)


def test_allotment_fills_n_within_each_groups_room():
    counts = allot(np.array([0.9, 0.0999, 0.0001, 0]), np.array([50, 500, 3, 0]), 100)
    assert counts.tolist() == [50, 49, 1, 0]


def test_products_equal_the_functions_written_out():
    rng = np.random.default_rng(0)
    left, right = (rng.normal(size=(300, width)).astype("f4") for width in (4, 3))
    target, weights = rng.normal(size=(4, 3)), rng.random(300)
    products = ProductSet([Product(left, right)], [target])
    written = (left[:, :, None] * right[:, None, :]).reshape(300, 12)
    np.testing.assert_allclose(products.inner(products), written @ written.T, atol=1e-4)
    errors = weights @ written - target.ravel()
    np.testing.assert_allclose(products.errors(weights)[0].ravel(), errors, atol=1e-4)
    np.testing.assert_allclose(products.project([target]), written @ target.ravel(), atol=1e-4)
    np.testing.assert_allclose(products.squared_lengths(), (written**2).sum(1), rtol=1e-5)


def test_indicators_under_a_metric_equal_the_dense_matrix():
    rng = np.random.default_rng(0)
    codes = (rng.integers(5, size=(200, 4)) + 5 * np.arange(4)).astype("i4")
    dense, right = np.eye(20)[codes].sum(1), rng.normal(size=(200, 3)).astype("f4")
    root, weights = rng.normal(size=(20, 20)), rng.random(200)
    metric = Metric(((root @ root.T).astype("f4"),), np.ones(20, "f4"))
    products = ProductSet([Product(Indicators(codes, 20), right, metric)])
    np.testing.assert_allclose(products.totals(weights)[0], dense.T * weights @ right, atol=1e-4)
    np.testing.assert_allclose(Indicators(codes, 20).gram(weights), dense.T * weights @ dense)
    expected = dense @ root @ root.T @ dense.T * (right @ right.T)
    np.testing.assert_allclose(products.inner(products), expected, atol=1e-3)


def test_thinning_keeps_means_far_better_than_chance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(4000, 10))
    functions = ProductSet([plain(values)], [values.mean(0)[:, None]])
    equal = np.full(4000, 1 / 4000)
    rows, growth = thin(functions, equal, np.full(4000, 1 / 8), np.zeros(4000), 500, rng)
    assert len(set(rows)) == 500 and (growth == 8).all()
    assert ((values[rows].mean(0) - values.mean(0)) ** 2).mean() < 0.05 / 500
