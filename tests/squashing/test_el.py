import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from statsmodels.emplike.descriptive import DescStatMV

import squashcli
from tests.oracle import WEIGHT, squash_frame
from tests.support import loans, run

TABLE = loans(20_000)
NUMBERS = ["age", "debt", "years"]
OPTIONS = {"response": "bad", "predictors": NUMBERS, "method": "el"}


def class_functions(rows):
    """The paper's equations (7) and (8), and the class share."""
    x, y = rows[NUMBERS].to_numpy() / TABLE[NUMBERS].std().to_numpy(), rows[["bad"]].to_numpy()
    return np.c_[y, x * y, x * (1 - y)]


def test_meets_the_class_wise_means(tmp_path):
    small, _ = squash_frame(TABLE, tmp_path, 500, **{**OPTIONS, "predictors": [*NUMBERS, "region"]})
    for value, rows in small.groupby("bad"):
        own = pd.get_dummies(TABLE[TABLE.bad == value][[*NUMBERS, "region"]]).mean()
        got = np.average(pd.get_dummies(rows[[*NUMBERS, "region"]], dtype=float), 0, rows[WEIGHT])
        np.testing.assert_allclose(got, own, rtol=0, atol=1e-8)


def test_weights_agree_with_statsmodels(tmp_path):
    small, _ = squash_frame(TABLE, tmp_path, 500, **OPTIONS)
    oracle = DescStatMV(class_functions(small))
    weights = oracle.mv_test_mean(class_functions(TABLE).mean(0), return_weights=True)[2]
    np.testing.assert_allclose(small[WEIGHT] / len(TABLE), weights.ravel(), rtol=1e-6)


def test_euclidean_weights_are_the_papers_equation_4(tmp_path):
    small, _ = squash_frame(
        TABLE, tmp_path, 500, distance="euclidean", weight_scale="mean", **OPTIONS
    )
    z = class_functions(small)
    gap, centred = class_functions(TABLE).mean(0) - z.mean(0), z - z.mean(0)
    expected = 1 + centred @ np.linalg.solve(centred.T @ centred / len(z), gap)
    np.testing.assert_allclose(small[WEIGHT], expected, rtol=1e-8)


def test_without_classes_it_meets_products_with_the_response(tmp_path):
    small, _ = squash_frame(TABLE, tmp_path, 500, **{**OPTIONS, "response": "score"})
    got = np.average(small.age * small.score, weights=small[WEIGHT])
    assert got == pytest.approx((TABLE.age * TABLE.score).mean(), abs=1e-8)


def test_names_the_column_that_no_weights_can_meet(tmp_path):
    table = TABLE.assign(debt=TABLE.debt.where(TABLE.index != 11, 1e6))
    sample, _ = squash_frame(table, tmp_path, 300, **{**OPTIONS, "method": "random"})
    sums = np.c_[np.ones(300), class_functions(sample)].T
    program = linprog(np.zeros(300), A_eq=sums, b_eq=np.r_[1, class_functions(table).mean(0)])
    assert program.status == 2  # infeasible
    flags = ["--response", "bad", "--predictors", ",".join(NUMBERS), "--method", "el"]
    done = run("squash", tmp_path / "table.parquet", "-n", 300, *flags, "-o", tmp_path / "o.csv")
    assert done.returncode == 3
    assert 'the means of "debt" cannot be met' in done.stderr and "--method auto" in done.stderr
    assert not (tmp_path / "o.csv").exists()


def test_a_level_that_the_sample_lacks_is_no_success(tmp_path):
    table = TABLE.assign(region=TABLE.region.where(TABLE.index != 11, "moon"))
    with pytest.raises(squashcli.QualityError, match='"region"'):
        squash_frame(table, tmp_path, 300, **{**OPTIONS, "predictors": ["age", "region"]})
