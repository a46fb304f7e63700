import numpy as np

from squashcli.numerics.calibration.cholesky import Cholesky


def test_a_factor_that_grew_by_panels_solves_as_numpy_does():
    rng = np.random.default_rng(0)
    features, values = rng.normal(size=(300, 50)) / 7, rng.normal(size=(300, 3))
    matrix, factor = features @ features.T + np.eye(300), Cholesky()
    for start, stop in ((0, 100), (100, 107), (107, 300)):
        factor.extend(matrix[:stop, start:stop])
    # The factor has single precision, and a loading of 1e-5.
    np.testing.assert_allclose(factor.solve(values), np.linalg.solve(matrix, values), atol=2e-4)
