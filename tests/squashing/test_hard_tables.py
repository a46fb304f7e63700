"""Simulated tables that break naive squashing. Each must give a squash that beats a sample."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.oracle import WEIGHT, assert_valid, squash_frame, worth

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def base(rows=20_000, columns=4, intercept=-1.0):
    rng = np.random.default_rng(7)
    x = rng.normal(size=(rows, columns))
    frame = pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)])
    eta = intercept + x @ rng.normal(size=columns) / np.sqrt(columns)
    return frame.assign(y=(rng.random(rows) < expit(eta)).astype(int)), rng


def check(frame, folder, rows=400, least=3, judged=None, **options):
    small, summary = squash_frame(frame, folder, rows, **{"response": "y", "pool": 8000, **options})
    assert_valid(small, frame, rows)
    assert worth(small, frame, "y", judged or summary["predictors"]) > least
    return small, summary


def test_one_positive_in_ten_thousand(tmp_path):
    frame, _ = base(300_000, intercept=-10.3)
    assert 15 < frame.y.sum() < 50
    small, _ = check(frame, tmp_path)
    assert small[WEIGHT][small.y == 1].sum() == pytest.approx(frame.y.sum())
    # The check can fail: the same rows without their weights are worse than a sample.
    assert worth(small.assign(**{WEIGHT: 1.0}), frame, "y", list(frame)[:-1]) < 1


def test_first_million_rows_show_one_class(tmp_path):
    frame, _ = base(1_200_000, columns=2, intercept=-2.4)
    frame = frame.sort_values("y", kind="stable", ignore_index=True)
    assert not frame.y[:1_000_000].any()
    _, summary = check(frame, tmp_path, least=100)
    assert summary["family"] == "binomial"


def test_predictor_that_separates_the_classes(tmp_path):
    frame, _ = base()
    check(frame.assign(y=(frame.x0 > 0.3).astype(int)), tmp_path)


def test_predictor_that_is_the_response(tmp_path):
    frame, _ = base()
    check(frame.assign(leak=frame.y * 1.0), tmp_path, least=1)


def test_constant_duplicate_and_collinear_columns(tmp_path):
    frame, _ = base()
    frame = frame.assign(flat=0.1, twin=frame.x0, blend=2 * frame.x1 - frame.x2, word="same")
    _, summary = check(frame, tmp_path, least=100)
    assert summary["left_out"] == {"flat": "it does not vary", "word": "it does not vary"}
    assert not summary["off"]


def test_column_that_is_all_missing(tmp_path):
    frame, _ = base()
    _, summary = check(frame.assign(void=np.nan), tmp_path, least=100)
    assert "void" in summary["left_out"]


def test_level_with_one_row(tmp_path):
    frame, rng = base()
    frame["kind"] = rng.choice(["a", "b"], len(frame))
    frame.loc[12_345, "kind"] = "lone"
    small, _ = check(frame, tmp_path, least=100)
    assert small[WEIGHT][small.kind == "lone"].tolist() == pytest.approx([1], abs=1e-4)


def test_500_levels(tmp_path):
    frame, rng = base(12_000)
    shares = 1 / np.arange(10, 510)
    frame["shop"] = [f"s{code}" for code in rng.choice(500, len(frame), p=shares / shares.sum())]
    _, summary = check(frame, tmp_path, rows=600, least=1)
    assert summary["pooled_levels"]["shop"] > 250
    assert any("rare levels" in warning and "shop" in warning for warning in summary["warnings"])


def test_200_numeric_columns(tmp_path):
    frame, _ = base(12_000, columns=200)
    check(frame, tmp_path, rows=1000, least=10)


def test_values_near_a_billion(tmp_path):
    frame, _ = base()
    frame["x0"] += 1e9
    small, _ = check(frame, tmp_path, least=100)
    mean = np.average(small.x0 - 1e9, weights=small[WEIGHT])
    assert mean == pytest.approx((frame.x0 - 1e9).mean(), abs=1e-6)


def test_one_row_holds_most_of_a_sum(tmp_path):
    frame, rng = base()
    frame["wealth"] = rng.pareto(0.4, len(frame))
    assert frame.wealth.max() > frame.wealth.sum() / 2
    small, _ = check(frame, tmp_path)
    assert small.wealth @ small[WEIGHT] == pytest.approx(frame.wealth.sum(), rel=1e-3)


def test_many_identical_rows(tmp_path):
    frame, _ = base()
    check((frame > 0).astype(int), tmp_path, least=100)


def test_100_rows(tmp_path):
    check(base()[0], tmp_path, rows=100, least=100)


def test_fewer_rows_than_functions(tmp_path):
    # So few rows are about as good as random ones: 0.9 to 1.5 times, by the seed.
    _, summary = check(base(columns=12)[0], tmp_path, rows=30, least=0.7)
    assert "means" in summary["loosened"]
    assert summary["off"] and any("not met" in warning for warning in summary["warnings"])


def test_just_under_the_whole_table(tmp_path):
    small, _ = check(base(600)[0], tmp_path, rows=599, least=1)
    assert len(small) == 599


@pytest.mark.parametrize("rows", [1, 2, 3, 7])
def test_a_handful_of_rows(tmp_path, rows):
    frame, _ = base(2000)
    assert_valid(squash_frame(frame, tmp_path, rows, response="y")[0], frame, rows)


@pytest.mark.parametrize("seed", range(3))
def test_rare_levels_under_a_continuous_response_cost_no_mean(tmp_path, seed):
    frame, rng = base()
    codes = np.r_[np.repeat(np.arange(1, 31), np.arange(1, 31)), np.zeros(len(frame) - 465, int)]
    y = frame.x0 + rng.normal(size=31)[codes] + rng.lognormal(size=len(frame))
    frame = frame.assign(make=np.char.add("m", codes.astype(str)), y=y)
    small, summary = squash_frame(frame, tmp_path, 400, response="y", pool=8000, seed=seed)
    assert not summary["loosened"]
    counts = small.groupby("make")[WEIGHT].sum()
    # The score comes first, and is the pool's, whose ridge leaves a level 1e-3 of a row off.
    np.testing.assert_allclose(counts, frame.groupby("make").size(), rtol=1e-3)


def test_thin_levels_keep_both_outcomes_or_are_named(tmp_path):
    frame, rng = base(intercept=-2.5)
    frame["code"] = np.char.add("p", (rng.random(len(frame)) ** 3 * 120).astype(int).astype(str))
    whole = frame.groupby("code").y.nunique()
    for rows, is_enough in ((900, True), (200, False)):
        small, summary = squash_frame(frame, tmp_path, rows, response="y")
        held = small.groupby("code").y.nunique().reindex(whole.index, fill_value=0)
        lacking = {f"code[{name}]" for name in whole.index[held < whole]}
        assert {*summary["levels_lacking_outcomes"]} == lacking
        assert (not lacking) == ("lacks an outcome" not in str(summary["warnings"])) == is_enough


def test_tiny_classes_beside_outliers_keep_their_means(tmp_path):
    frame, rng = base(columns=6)
    frame["x0"] *= np.where(rng.random(len(frame)) < 0.002, 3000, 1)
    y = np.where(frame.x1 + frame.x2 + rng.normal(size=len(frame)) / 20 > 1, "high", "low")
    y[np.argsort(frame.x3 + rng.normal(size=len(frame)) / 20)[:40]] = "rare"
    y[np.argsort(frame.x4 + rng.normal(size=len(frame)) / 5)[:12]] = "tiny"
    _, summary = squash_frame(frame.assign(y=y), tmp_path, 500, response="y")
    assert not summary["off"] and not summary["loosened"]
