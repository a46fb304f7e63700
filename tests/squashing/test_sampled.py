import numpy as np
import pytest

import squashcli
from tests.oracle import WEIGHT, assert_valid, squash_frame, worth
from tests.support import PREDICTORS, loans

TABLE = loans(20_000)
OPTIONS = {"response": "bad", "predictors": PREDICTORS}


def test_random_samples_nest_whatever_the_pool(tmp_path):
    small, _ = squash_frame(TABLE, tmp_path, 200, method="random", pool=1000, **OPTIONS)
    large, _ = squash_frame(TABLE, tmp_path, 900, method="random", **OPTIONS)
    assert set(small.id) < set(large.id) and len(small) == 200
    np.testing.assert_allclose(small[WEIGHT], 100)


@pytest.mark.parametrize("method", ["random", "stratified"])
def test_the_pools_outliers_do_not_bias_a_sample(tmp_path, method):
    TABLE.to_parquet(tmp_path / "t.parquet")
    means = []
    for seed in range(12):
        options = {"pool": 1500, "seed": seed, "response": "bad", "predictors": ["amount"]}
        small = squashcli.squash(tmp_path / "t.parquet", rows=600, method=method, **options).table
        means.append(np.average(small["amount"], weights=small[WEIGHT]))
    assert abs(np.mean(means) - TABLE.amount.mean()) < 3 * TABLE.amount.std() / np.sqrt(12 * 600)


def test_another_seed_draws_anew_from_a_moments_file(tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    squashcli.moments(tmp_path / "t.parquet", output=tmp_path / "m.parquet", **OPTIONS)
    first, second = (
        set(
            squashcli.squash(tmp_path / "m.parquet", rows=500, method="random", seed=seed).table[
                "id"
            ]
        )
        for seed in (0, 1)
    )
    assert len(first & second) < 40


def test_stratified_weights_are_class_size_over_sample_size(tmp_path):
    small, _ = squash_frame(TABLE, tmp_path, 300, method="stratified", **OPTIONS)
    assert_valid(small, TABLE, 300)
    for value, rows in small.groupby("bad"):
        np.testing.assert_allclose(rows[WEIGHT], (TABLE.bad == value).sum() / len(rows))
        assert abs(len(rows) - 300 * (TABLE.bad == value).mean()) <= 1


def test_balanced_has_equal_weights_and_beats_random(tmp_path):
    small, _ = squash_frame(TABLE, tmp_path, 500, method="balanced", **OPTIONS)
    assert_valid(small, TABLE, 500)
    np.testing.assert_allclose(small[WEIGHT], 40)
    assert worth(small, TABLE, "bad", PREDICTORS) > 5


def test_a_method_refuses_options_that_it_would_ignore(tmp_path):
    with pytest.raises(
        squashcli.UsageError, match="--distance cannot be used with --method random"
    ):
        squash_frame(TABLE, tmp_path, 50, method="random", distance="entropy", **OPTIONS)


@pytest.mark.parametrize("method", ["el", "random", "stratified"])
def test_a_pass_without_pilot_and_bands_gives_the_rows_of_a_moments_file(tmp_path, method):
    loans(20_000).to_parquet(path := tmp_path / "table.parquet", row_group_size=2000)
    roles = {"response": "claims", "exposure": "years", "predictors": PREDICTORS, "pool": 2000}
    squashcli.moments(path, output=tmp_path / "moments.parquet", **roles)
    direct = squashcli.squash(path, rows=400, method=method, **roles).table
    later = squashcli.squash(tmp_path / "moments.parquet", rows=400, method=method).table
    assert direct["id"] == later["id"]
    np.testing.assert_allclose(direct["squash_weight"], later["squash_weight"], rtol=1e-8)
