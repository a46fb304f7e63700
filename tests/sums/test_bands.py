"""The sums by band, against pandas."""

import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli.files.moments import read_moments
from squashcli.numerics.kernel.bands import Terms
from squashcli.numerics.kernel.rows import survey
from squashcli.reporting import Reporter
from squashcli.sums.bands import EXACT, MOST_BANDS, band_sums, upper_edges
from squashcli.tables.sources.paths import find_sources
from tests.reading import save
from tests.support import loans

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.lognormal(0, 3, n),
    "far": lambda rng, n: 1e9 + rng.normal(size=n),
    "far with a code": lambda rng, n: np.r_[-1, 1e9 + rng.normal(size=n - 1)],
    "cents": lambda rng, n: rng.gamma(2, 50, n).round(2),
    "tiny": lambda rng, n: 1e-12 * rng.random(n),
}


def bands_of(values):
    terms = Terms.of(np.zeros(len(values), int), 1, np.ones(len(values)), [])
    return band_sums(values, survey([values])[0], terms, MOST_BANDS)


@pytest.mark.parametrize("kind", COLUMNS)
def test_bands_are_fine_and_the_same_in_any_order_of_merging(kind):
    rng = np.random.default_rng(0)
    values = np.sort(COLUMNS[kind](rng, 20_000))
    whole = bands_of(values)
    counts = pd.cut(values, np.r_[-np.inf, whole.upper], precision=17).value_counts()
    assert whole.weight[0].tolist() == counts.tolist()
    assert len(whole.upper) <= MOST_BANDS
    assert counts.max() < 0.02 * len(values)
    parts = [bands_of(part) for part in np.split(values, np.sort(rng.integers(0, 20_000, 9)))]
    while len(parts) > 1:
        left, right = (parts.pop(rng.integers(len(parts))) for _ in "lr")
        parts.append(left.merge(right).within(MOST_BANDS))
    np.testing.assert_array_equal(parts[0].upper, whole.upper)
    np.testing.assert_array_equal(parts[0].sums, whole.sums)


def test_round_values_are_edges():
    values = np.array([-250, -0.3, 0, 0.07, 0.3, 1, 15, 65, 1000, 50_000, 1e9])
    for precision in range(4, EXACT + 1):
        np.testing.assert_array_equal(upper_edges(values, precision), values)
        assert (upper_edges(values + 1e-7 * np.abs(values) + 1e-20, precision) > values).all()


def test_a_file_has_the_response_and_exposure_by_each_value(tmp_path):
    frame, out = loans(3000), tmp_path / "m.parquet"
    frame.loc[::7, "age"] = np.nan
    path = save(tmp_path / "t.parquet", frame, row_group_size=700)
    roles = {"response": "claims", "exposure": "years", "weights": "debt", "predictors": "age"}
    squashcli.moments(path, output=out, **roles)
    sums = read_moments(find_sources([str(out)], Reporter())[0]).sums
    terms = frame[list(sums.banded)].assign(one=1).mul(frame.debt, axis=0)
    wanted = terms.groupby(frame.age, dropna=False).sum()
    assert sums.bands["age"].is_exact
    np.testing.assert_array_equal(sums.bands["age"].upper, wanted.index)
    np.testing.assert_allclose(sums.bands["age"].sums.sum(0), wanted[["one", "claims", "years"]])
