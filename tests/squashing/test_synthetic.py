import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli.errors import UsageError
from tests.squashing.made_up import FAMILIES, WEIGHT, awkward, mean, squashed, undeclared_gain
from tests.support import PREDICTORS, loans

TABLE = loans(4000)


def copies(small, table):
    """How many rows of the squash the table has, in the columns that both have."""
    columns = [name for name in small if name in table]
    numbers = {name: float for name in columns if table[name].dtype.kind in "if"}
    real = table[columns].astype(numbers).drop_duplicates()
    return len(small[columns].astype(numbers).merge(real))


@pytest.mark.parametrize("family", [*FAMILIES, None])
def test_made_up_rows_keep_the_means_and_feed_fit(tmp_path, family):
    small, summary = squashed(TABLE, tmp_path, "synthetic", **FAMILIES.get(family, {}))
    assert copies(small, TABLE) == summary["nearness"]["equal_rows"] == 0
    assert set(small.region) == set(TABLE.region)
    for name in small.select_dtypes("number").columns.drop(WEIGHT):
        assert TABLE[name].min() <= small[name].min() <= small[name].max() <= TABLE[name].max()
        assert mean(small, name) == pytest.approx(mean(TABLE, name), rel=1e-6)
    if family == "poisson":
        assert set(small.claims) <= set(TABLE.claims)
    if family:
        options = {"predictors": PREDICTORS, **FAMILIES[family]}
        whole = squashcli.fit(tmp_path / "table.parquet", **options).table.to_pandas()
        own = squashcli.fit(tmp_path / "small.parquet").table.to_pandas()
        assert (abs(own.estimate - whole.estimate) < 0.1 * whole.std_error).all()


def test_it_serves_a_model_that_was_not_declared(tmp_path):
    small, _ = squashed(TABLE, tmp_path, "synthetic", response="bad")
    assert undeclared_gain(TABLE, small) > 10


def test_the_points_move_to_meet_each_class_s_covariances(tmp_path):
    """Rows that are only mixed with their neighbours have 5% too little variance."""
    smalls = [squashed(TABLE, tmp_path, "synthetic", response="bad", seed=s)[0] for s in range(3)]
    for value in (0, 1):
        owns, real = [s[s.bad == value] for s in smalls], TABLE[TABLE.bad == value]
        found = [np.diag(np.cov(o.age, o.debt, aweights=o[WEIGHT], ddof=0)) for o in owns]
        np.testing.assert_allclose(np.mean(found, 0), real[["age", "debt"]].var(ddof=0), rtol=0.03)


def test_it_names_what_it_leaves_out_and_promises_no_privacy(tmp_path):
    table = TABLE[["id", *PREDICTORS, "bad"]].assign(remark=[f"note {i} x" for i in TABLE.id])
    small, summary = squashed(table, tmp_path, "synthetic", response="bad", predictors=None)
    assert list(small) == [*PREDICTORS, "bad", WEIGHT]
    assert summary["columns_left_out"] == ["id", "remark"]
    assert summary["columns_as_floats"] == ["age"]
    notes = " ".join(summary["notes"])
    assert "no formal privacy guarantee" in notes
    assert "moments file holds real rows" in notes


def test_the_reported_distance_is_that_of_a_plain_search(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 3)), columns=list("abc"))
    small, summary = squashed(table, tmp_path, "synthetic", rows=100)
    levels = (np.arange(1000) + 0.5) / 1000
    made, real = (
        np.array([np.interp(rows[name], np.sort(table[name]), levels) for name in table]).T
        for rows in (small, table)
    )
    distances = np.linalg.norm(made[:, None] - real, axis=2).min(1)
    assert summary["nearness"]["median_distance"] == pytest.approx(np.median(distances), rel=1e-3)
    assert np.median(distances) > summary["nearness"]["median_between_real_rows"] / 2


@pytest.mark.parametrize("rows", [2, 200])
def test_asking_for_every_row_still_gives_no_real_one(tmp_path, rows):
    table = TABLE.head(rows)
    small, _ = squashed(table, tmp_path, "synthetic", rows=500, response="score", family="gaussian")
    assert copies(small, table) == 0


def test_repeated_whole_numbers_give_no_real_row(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.integers(0, 3, 2000), "b": rng.integers(0, 4, 2000)})
    small, _ = squashed(table, tmp_path, "synthetic", rows=100)
    assert copies(small, table) == 0


def test_labels_alone_cannot_differ_from_real_rows_and_it_says_so(tmp_path):
    table = TABLE[["region", "grade", "bad"]]
    small, summary = squashed(table, tmp_path, "synthetic", rows=60, response="bad")
    assert summary["nearness"]["equal_rows"] == copies(small, table) == len(small)
    assert any("equal a real row" in warning for warning in summary["warnings"])


def test_a_table_without_predictors_is_refused(tmp_path):
    with pytest.raises(UsageError, match="none can be made up"):
        squashed(TABLE[["id"]], tmp_path, "synthetic")


def test_awkward_columns(tmp_path):
    table = awkward()
    small, _ = squashed(table, tmp_path, "synthetic", rows=200, response="y")
    assert copies(small, table) == 0
    assert set(small.flag) == {0, 1}
    assert small[WEIGHT][small.y.isna()].sum() == pytest.approx(table.y.isna().sum())
    assert abs(mean(small, "near_1e9") - table.near_1e9.mean()) < 0.01


def test_terms_strata_powers_and_input_weights(tmp_path):
    table = TABLE.assign(w=1 + TABLE.claims)
    options = {"match": ["age^2"], "strata": ["grade"], "power": "auto", "weights": "w"}
    small, _ = squashed(table, tmp_path, "synthetic", response="bad", **options)
    pd.testing.assert_series_equal(
        small.groupby("grade")[WEIGHT].sum(),
        table.groupby("grade").w.sum() * 1.0,
        check_names=False,
    )
    squares = np.average(small.age**2, weights=small[WEIGHT])
    assert squares == pytest.approx(np.average(table.age**2, weights=table.w), rel=1e-6)


def test_fit_does_not_ask_for_a_column_that_was_left_out(tmp_path):
    options = {"categorical": ["claims"], "missing": ["score=-99"]}
    squashed(TABLE, tmp_path, "synthetic", response="bad", **options)
    assert "age" in squashcli.fit(tmp_path / "small.parquet").table["term"].to_pylist()


def test_folds_and_threads(tmp_path):
    options = {"response": "bad", "folds": 2}
    one, summary = squashed(TABLE, tmp_path, "synthetic", threads=1, **options)
    two, _ = squashed(TABLE, tmp_path, "synthetic", threads=2, **options)
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert set(one.squash_fold) == {1, 2}
    assert copies(one, TABLE) == summary["nearness"]["equal_rows"] == 0
