"""Information values see beside a tie, and are not flattered by many levels."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import squashcli


def values(rows, **options):
    columns = squashcli.profile(rows, **options).summary["columns"]
    return {column["column"]: column["information_value"] for column in columns}


def zip_codes(seed, spread, rows=30_000, levels=900):
    """The rows, and the information value of the levels' true chances."""
    rng = np.random.default_rng(seed)
    codes = (rng.random(rows) ** 2 * levels).astype(int)
    chance = expit(rng.normal(-2.5, spread, levels))
    a, b = (np.bincount(codes, minlength=levels) * side for side in (chance, 1 - chance))
    a, b = a / a.sum(), b / b.sum()
    table = pd.DataFrame({"zip": [f"z{code}" for code in codes], "x": rng.normal(size=rows)})
    return table.assign(y=(rng.random(rows) < chance[codes]) * 1), (a - b) @ np.log(a / b)


@pytest.mark.parametrize("spread", [0, 0.4, 0.8])
def test_many_levels_score_at_most_what_their_true_chances_do(spread):
    rows, truth = zip_codes(0, spread)
    assert 0.7 * truth - 1e-9 <= values(rows, response="y")["zip"] < 1.1 * truth + 0.02


@pytest.mark.parametrize("case", ["amounts", "survey", "squash"])
def test_noise_scores_nothing(case, tmp_path):
    rows, rng, options = zip_codes(1, 0, levels=300)[0], np.random.default_rng(2), {"response": "y"}
    if case == "amounts":
        rows.y = rows.y * rng.gamma(1, 900, len(rows))
    elif case == "survey":
        rows["w"] = rng.gamma(2, 800, len(rows))
        options |= {"weights": "w", "weight_kind": "survey"}
    else:
        path = tmp_path / "small.parquet"
        squashcli.squash(rows, rows=3000, predictors="x", output=path, **options)
        rows, options = path, {"by": "zip"}
    assert values(rows, **options)["zip"] < 0.05


def test_a_small_level_that_gives_the_answer_away_still_shows():
    rows = zip_codes(3, 0)[0]
    rows.loc[:149, ["zip", "y"]] = "leak", 1
    assert values(rows, response="y")["zip"] > 0.3


def test_the_few_rows_beside_a_tie_count_and_the_best_column_comes_first():
    rng = np.random.default_rng(0)
    sign = rng.choice([-1, 0, 1], 20_000, p=[0.03, 0.94, 0.03])
    y = (rng.random(20_000) < np.where(sign < 0, 0.5, 0.08)) * 1
    rows = pd.DataFrame({"x": rng.random(20_000), "balance": sign * rng.random(20_000), "y": y})
    a, b = pd.crosstab(sign, y, normalize="columns").to_numpy().T
    found = values(rows, response="y")
    assert [*found] == ["balance", "x"]
    assert found["balance"] == pytest.approx((a - b) @ np.log(a / b), rel=0.05)
