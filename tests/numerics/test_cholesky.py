import numpy as np

from squashcli.numerics.calibration.cholesky import Cholesky


def test_agrees_with_numpy_across_panels():
    rng = np.random.default_rng(0)
    features, scale, values = rng.normal(size=(700, 50)), rng.random(700), rng.normal(size=(700, 3))
    kernel = features @ features.T
    matrix = kernel * scale * scale[:, None] + np.eye(700)
    factor = Cholesky.of(kernel, scale, np.ones(700), np.full((700, 700), np.nan))
    solved = factor.backward(factor.forward(values))
    np.testing.assert_allclose(solved, np.linalg.solve(matrix, values), atol=1e-10)
    np.testing.assert_allclose(factor.inverse_diagonal(), np.diag(np.linalg.inv(matrix)))
