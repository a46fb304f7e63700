import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import GradientBoostingClassifier

import squashcli
from squashcli.errors import UsageError
from tests.squashing.made_up import FAMILIES, WEIGHT, awkward, mean, squashed
from tests.support import PREDICTORS, loans

pytest.importorskip("lightgbm")
TABLE = loans(4000)


@pytest.mark.parametrize("family", FAMILIES)
def test_real_rows_whose_fit_is_within_its_stated_error(tmp_path, family):
    small, _ = squashed(TABLE, tmp_path, "trees", **FAMILIES[family])
    real = TABLE.set_index("id").loc[small.id].reset_index()
    pd.testing.assert_frame_equal(small.drop(columns=WEIGHT), real)
    assert small.id.is_unique
    options = {"predictors": PREDICTORS, **FAMILIES[family]}
    whole = squashcli.fit(tmp_path / "table.parquet", **options).table.to_pandas()
    own = squashcli.fit(tmp_path / "small.parquet").table.to_pandas()
    misses = abs(own.estimate - whole.estimate) / own.squash_error
    assert misses.max() < 4
    assert misses.mean() > 0.2


def test_another_library_s_boosting_does_better_than_on_twice_the_random_rows(tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(20_000, 3)), columns=list("abc"))
    chance = expit(-2.5 + 1.5 * (x.a > 0.5) * (x.b > 0) + np.abs(x.c) - 0.5 * x.b)
    table = x.assign(y=rng.random(len(x)) < chance)

    def error(rows):
        model = GradientBoostingClassifier(n_estimators=50, min_samples_leaf=10, random_state=0)
        model.fit(rows[list(x)], rows.y, rows.get(WEIGHT))
        return np.mean((model.predict_proba(x)[:, 1] - chance) ** 2)

    small, _ = squashed(table, tmp_path, "trees", rows=500, response="y")
    assert mean(small, "y") == pytest.approx(table.y.mean())
    assert error(small) < np.mean([error(table.sample(1000, random_state=s)) for s in range(3)])


def test_awkward_columns_and_strata(tmp_path):
    table = awkward()
    small, _ = squashed(table, tmp_path, "trees", rows=100, response="y", strata=["level"])
    np.testing.assert_allclose(small.groupby("level")[WEIGHT].sum(), table.groupby("level").size())


@pytest.mark.parametrize("columns", [["score"], ["score", "age"]])
def test_a_table_with_nothing_to_split(tmp_path, columns):
    small, _ = squashed(TABLE[columns].head(30), tmp_path, "trees", rows=10, response="score")
    assert len(small) == 10


@pytest.mark.parametrize("options", [{}, {"response": "none", "family": "poisson"}])
def test_it_needs_a_response_that_varies(tmp_path, options):
    with pytest.raises(UsageError, match="needs a --response that varies"):
        squashed(TABLE.assign(none=0), tmp_path, "trees", **options)


def test_without_lightgbm_it_names_the_extra_before_reading(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    for name in ("method", "boxes", "teacher"):
        monkeypatch.delitem(sys.modules, f"squashcli.squashing.methods.trees.{name}", raising=False)
    with pytest.raises(UsageError, match="its trees extra"):
        squashcli.squash(tmp_path / "absent.csv", rows=10, method="trees", response="y")


def test_folds_and_threads(tmp_path):
    one, two = (
        squashed(loans(9000), tmp_path, "trees", response="bad", folds=2, threads=threads)[0]
        for threads in (1, 2)
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
    assert set(one.squash_fold) == {1, 2}
