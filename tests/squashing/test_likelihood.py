import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli.errors import UsageError
from squashcli.squashing.methods.made_up.likelihood import _means, _nearest_of_kind
from tests.squashing.made_up import FAMILIES, WEIGHT, awkward, mean, squashed, undeclared_gain
from tests.support import PREDICTORS, loans

TABLE = loans(4000)


@pytest.mark.parametrize("family", FAMILIES)
def test_cluster_means_give_the_table_s_fit(tmp_path, family):
    small, _ = squashed(TABLE, tmp_path, "likelihood", **FAMILIES[family])
    assert small.debt.isin(TABLE.debt).mean() < 0.5
    for name in small.select_dtypes("number").columns.drop(WEIGHT):
        assert TABLE[name].min() <= small[name].min() <= small[name].max() <= TABLE[name].max()
        assert mean(small, name) == pytest.approx(mean(TABLE, name), rel=1e-6)
    options = {"predictors": PREDICTORS, **FAMILIES[family]}
    whole = squashcli.fit(tmp_path / "table.parquet", **options).table.to_pandas()
    own = squashcli.fit(tmp_path / "small.parquet").table.to_pandas()
    assert (abs(own.estimate - whole.estimate) < 0.1 * whole.std_error).all()


def test_it_serves_a_model_that_was_not_declared(tmp_path):
    small, _ = squashed(TABLE, tmp_path, "likelihood", response="bad")
    assert undeclared_gain(TABLE, small) > 10


def test_clusters_and_their_means_agree_with_a_plain_computation():
    rng = np.random.default_rng(0)
    profiles, kinds, mass = rng.normal(size=(400, 4)), rng.integers(0, 3, 400), rng.random(400)
    centres = np.flatnonzero(kinds < 2)[:20]
    distances = np.linalg.norm(profiles[:, None] - profiles[centres], axis=2)
    distances[kinds[:, None] != kinds[centres]] = np.inf
    clusters = _nearest_of_kind(profiles, kinds, centres)
    np.testing.assert_array_equal(clusters, np.where(kinds < 2, distances.argmin(1), -1))
    means, low, high = _means(profiles, mass, clusters, centres)
    for place in range(20):
        own = profiles[clusters == place]
        np.testing.assert_allclose(means[place], np.average(own, 0, mass[clusters == place]))
        np.testing.assert_array_equal([low[place], high[place]], [own.min(0), own.max(0)])


def test_clusters_of_one_are_real_rows_and_it_says_so(tmp_path):
    _, summary = squashed(TABLE.head(100), tmp_path, "likelihood", response="bad")
    assert summary["nearness"]["equal_rows"] == 100
    assert any("equal a real row" in warning for warning in summary["warnings"])


def test_it_needs_a_response(tmp_path):
    with pytest.raises(UsageError, match="needs a --response"):
        squashed(TABLE, tmp_path, "likelihood")


def test_awkward_columns(tmp_path):
    table = awkward()
    small, _ = squashed(table, tmp_path, "likelihood", rows=200, response="y")
    assert small[WEIGHT][small.y.isna()].sum() == pytest.approx(table.y.isna().sum())
    assert abs(mean(small, "near_1e9") - table.near_1e9.mean()) < 0.01


def test_labels_alone(tmp_path):
    table = TABLE[["region", "grade", "bad"]]
    small, _ = squashed(table, tmp_path, "likelihood", rows=60, response="bad")
    found, real = small.groupby(["region", "bad"])[WEIGHT].sum(), table.groupby(["region", "bad"])
    np.testing.assert_allclose(found, real.size(), rtol=1e-6)


def test_folds_and_threads(tmp_path):
    one, two = (
        squashed(TABLE, tmp_path, "likelihood", response="bad", folds=2, threads=threads)[0]
        for threads in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert set(one.squash_fold) == {1, 2}
