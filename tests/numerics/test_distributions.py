import pytest
from scipy import stats

from squashcli.numerics.distributions import chi_square_p


@pytest.mark.parametrize("count", [1, 2, 3, 10, 55, 1000])
@pytest.mark.parametrize("tail", [0.999, 0.5, 0.01, 1e-30, 1e-250])
def test_chi_square_tails_agree_with_scipy(count, tail):
    assert chi_square_p(stats.chi2.isf(tail, count), count) == pytest.approx(tail, rel=1e-9, abs=0)


def test_an_estimated_variance_gives_the_tail_of_f():
    assert chi_square_p(9, 3, 20) == pytest.approx(stats.f.sf(3, 3, 20))
