"""A Gram matrix with a long label, against plain algebra on the dense one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.products import Products


@pytest.mark.parametrize("seed", range(4))
def test_eliminating_the_levels_changes_no_result(seed):
    rng, rows, levels = np.random.default_rng(seed), 900, 10 + 40 * seed
    labels = (
        Levels(rng.integers(4, size=rows), np.arange(2, 5)),
        Levels(rng.permutation(rows) % (levels + 1), 5 + np.arange(levels)),
        Levels(rng.integers(3, size=rows), 5 + levels + np.arange(2), rng.normal(size=rows)),
    )
    x = CodedMatrix(np.c_[np.ones(rows), rng.normal(size=rows)], np.arange(2), labels)
    dense, (weights, squares), loading = x.dense(), rng.random((2, rows)), rng.random(x.width)
    gram, totals = Products(x, long=1).sums(weights, [squares])
    whole, meat = dense.T * weights @ dense, dense.T * squares @ dense
    assert_allclose(totals[:, 0], squares @ dense)
    assert_allclose(gram @ loading, whole @ loading)

    is_free = np.r_[True, rng.random(x.width - 1) < 0.9]
    free, expected = np.ix_(is_free, is_free), np.zeros(whole.shape)
    expected[free] = np.linalg.inv((whole + np.diag(loading))[free])
    inverse, scores = gram.inverse(loading, is_free), dense[:50]
    assert_allclose(inverse.solve(totals), expected @ totals, atol=1e-9)
    pairs = [
        (inverse.covariance(), expected),
        (inverse.sandwich(Products(x, long=1).sums(squares)[0]), expected @ meat @ expected),
        (inverse.spread(scores.T), expected @ scores.T @ scores @ expected),
        (
            inverse.sparse_spread(map(sparse.csr_array, np.split(scores, 2))),
            expected @ scores.T @ scores @ expected,
        ),
    ]
    for found, wanted in pairs:
        assert_allclose(found.variances, wanted.diagonal(), atol=1e-9)
        assert_allclose(found.matrix, wanted[np.ix_(found.columns, found.columns)], atol=1e-9)
