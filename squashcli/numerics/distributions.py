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
    if freedom > _AS_NORMAL * count and count % 1 == 0 and 0 < statistic < math.inf:
        half = statistic / 2  # the tail is a finite sum (Abramowitz and Stegun, 26.4.4 and 26.4.5)
        powers = np.arange(count / 2 - 1, -0.5, -1).tolist()
        tail = sum(math.exp(n * math.log(half) - half - math.lgamma(n + 1)) for n in powers)
        return min(tail + count % 2 * math.erfc(math.sqrt(half)), 1.0)
    from scipy.special import chdtrc, fdtrc

    if freedom == math.inf:
        return float(chdtrc(count, statistic))
    return float(fdtrc(count, freedom, statistic / count))
