"""The tails of test statistics. scipy loads only where the normal will not do, as that is slow."""

from __future__ import annotations

import math

import numpy as np

from squashcli.numerics.arrays import Floats

_AS_NORMAL = 20_000  # degrees of freedom, at which an interval differs by 1 part in 16,000
_NORMAL_975 = 1.959963984540054


def critical_value(freedom: float) -> float:
    """Half of a 95% interval in standard errors, by Student's t."""
    if freedom > _AS_NORMAL:
        return _NORMAL_975
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))


def two_sided_p(statistics: Floats, freedom: float) -> Floats:
    if freedom > _AS_NORMAL:
        return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in statistics.tolist()])
    from scipy.special import stdtr

    return 2 * stdtr(freedom, -np.abs(statistics))


def chi_square_p(statistic: float, count: float, freedom: float = math.inf) -> float:
    """With finite `freedom` the variance was estimated, and statistic / count follows an F."""
    from scipy.special import chdtrc, fdtrc

    if freedom == math.inf:
        return float(chdtrc(count, statistic))
    return float(fdtrc(count, freedom, statistic / count))
