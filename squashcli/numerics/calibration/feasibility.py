"""Which targets no positive weights can meet."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats

_LEAST_RATIO = 1e-6  # a weight below this share of its base counts as zero


def least_misses(a: Floats, target: Floats, base: Floats, cap: float | None = None) -> Floats:
    """How far each function must miss, by a linear program; all zeros where weights exist.

    It minimises the sum of |a'w - target| over positive w of sum 1, which leaves the misses on
    few functions.
    """
    from scipy import sparse
    from scipy.optimize import linprog

    n, m = a.shape
    slack = sparse.eye_array(m + 1, m)
    # In ratios to the base, and sums over n rows, the solver's own tolerance is small enough.
    rows = sparse.csr_array(np.c_[a, np.ones(n)].T * (n * base))
    result = linprog(
        np.r_[np.zeros(n), np.ones(2 * m)],
        A_eq=sparse.hstack([rows, slack, -slack]),
        b_eq=n * np.r_[target, 1],
        bounds=[(_LEAST_RATIO, cap)] * n + [(0, None)] * (2 * m),
    )
    if result.x is None:
        return np.abs(base @ a - target)
    return (result.x[n : n + m] + result.x[n + m :]) / n
