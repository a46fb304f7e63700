"""Tables that do not fit in the pool, which are fitted in about one read."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import squashcli
from squashcli.models import reading
from tests.models import oracle
from tests.models.oracle import coefficients
from tests.support import PREDICTORS, loans

ROLES = {"bad": {}, "claims": {"exposure": "years"}, "amount": {"family": "gamma"}, "score": {}}


@pytest.fixture(scope="module")
def rows():
    return loans(80_000, seed=3).drop(columns="id")


@pytest.fixture(autouse=True)
def few_checks(monkeypatch):
    """As on a large table, the check rows are a small share of all."""
    monkeypatch.setattr(reading, "CHECKS", 3000)


def folder(rows, path, files=16):
    path.mkdir()
    for place, at in enumerate(np.array_split(np.arange(len(rows)), files)):
        rows.iloc[at].to_parquet(path / f"{place:02}.parquet", index=False)
    return path


@pytest.mark.parametrize(
    ("response", "order"),
    [
        *((response, None) for response in ROLES),
        ("bad", "debt"),
        ("bad", "bad"),
        ("claims", "region"),
    ],
)
def test_the_fit_is_within_a_twentieth_of_an_error(rows, tmp_path, response, order):
    table = folder(rows.sort_values(order) if order else rows, tmp_path / "t")
    result = squashcli.fit(
        table, response=response, predictors=PREDICTORS, pool=5000, **ROLES[response]
    )
    found, expected, summary = coefficients(result), oracle.glm(rows, response), result.summary
    assert (np.abs(found.estimate - expected.params) / expected.bse).max() < 0.05
    assert_allclose(found.std_error, expected.bse, rtol=0.01)
    assert summary["deviance"] == pytest.approx(expected.deviance, abs=expected.scale)
    assert summary["null_deviance"] == pytest.approx(expected.null_deviance, abs=0.1)
    assert 1 < summary["reads"] < (1.2 if response == "score" else 3.2)


def test_the_check_rows_are_not_those_of_the_tables_own_generator(tmp_path):
    x = np.random.default_rng(0).random(160_000, np.float32).astype(float)
    y = np.random.default_rng(1).poisson(np.exp(-4 + 3 * x))
    table = folder(pd.DataFrame({"x": x, "y": y}), tmp_path / "t", 4)
    summary = squashcli.fit(table, formula="y ~ x", family="poisson", pool=1000).summary
    expected = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit()
    assert summary["deviance"] == pytest.approx(expected.deviance, abs=1)


def test_the_threads_change_nothing(rows, tmp_path):
    table = folder(rows, tmp_path / "t")
    one, four = (
        squashcli.fit(table, response="bad", predictors=PREDICTORS, pool=5000, threads=n).table
        for n in (1, 4)
    )
    assert one.equals(four)


def test_a_late_level_and_one_with_one_outcome_cost_no_further_read(rows, tmp_path):
    def fitted(rows, name):
        table = folder(rows, tmp_path / name)
        return squashcli.fit(table, response="bad", predictors=PREDICTORS, pool=5000)

    odd = rows.copy()
    odd.loc[odd.index[-40:], "region"] = "zuid"
    odd.loc[odd.index[odd.bad == 0][::3000], "region"] = "sea"
    result, kept = fitted(odd, "odd"), odd[odd.region != "sea"]
    assert result.summary["separated"] == ["region[sea]"]
    assert result.summary["reads"] < fitted(rows, "plain").summary["reads"] + 0.1
    x = oracle.design(odd).loc[kept.index].assign(**{"region[zuid]": (kept.region == "zuid") * 1.0})
    expected = sm.GLM(kept.bad, x, sm.families.Binomial()).fit()
    found = coefficients(result).estimate[expected.params.index]
    assert (np.abs(found - expected.params) / expected.bse).max() < 0.05


def test_numbers_that_nearly_repeat_each_other_converge_on_a_sorted_table(rows, tmp_path):
    x = rows.debt.clip(upper=0.7)
    basis = {f"s{k}": (x - k / 200).clip(lower=0) ** 3 for k in (0, 1, 2, 4, 60)}
    rows = rows.assign(claims=rows.claims + (rows.debt < 0.03), **basis).sort_values("claims")
    table, formula = folder(rows[::-1], tmp_path / "t", 5), f"claims ~ {' + '.join(basis)}"
    held, streamed = (
        squashcli.fit(table, formula=formula, exposure="years", pool=n) for n in (10**6, 5000)
    )
    assert np.abs(coefficients(held).estimate).max() > 1000
    assert streamed.summary["deviance"] == pytest.approx(held.summary["deviance"], abs=0.1)
    assert streamed.summary["reads"] < 6


@pytest.mark.parametrize("term", ["shop", "shrink(shop)"])
def test_levels_with_hardly_a_check_row_converge(tmp_path, term):
    rng, count = np.random.default_rng(0), 2500
    x, shop = rng.normal(size=40_000), rng.integers(count, size=40_000)
    y = rng.poisson(np.exp(-1 + 0.3 * x + rng.normal(0, 0.3, count)[shop]))
    table = folder(pd.DataFrame({"y": y, "x": x, "shop": shop}), tmp_path / "t", 4)
    options = {"formula": f"y ~ x + {term}", "family": "poisson", "categorical": "shop"}
    held, streamed = (squashcli.fit(table, pool=n, **options) for n in (10**6, 5000))
    found, expected = coefficients(streamed), coefficients(held)
    assert ((found.estimate - expected.estimate).abs() / expected.std_error).max() < 0.05
    assert streamed.summary["reads"] < 5


def test_a_ridge_is_that_of_the_rows_in_memory(rows, tmp_path):
    table, options = folder(rows, tmp_path / "t"), {"response": "bad", "predictors": PREDICTORS}
    held, streamed = (squashcli.fit(table, l2=0.01, pool=n, **options) for n in (10**6, 5000))
    off = coefficients(held).estimate - coefficients(streamed).estimate
    assert (off.abs() / oracle.glm(rows, "bad").bse).max() < 0.05


@pytest.mark.parametrize("pool", [None, 5000], ids=["held", "streamed"])
def test_a_label_of_thousands_of_levels_fits_as_by_demeaning(tmp_path, pool):
    rng, count = np.random.default_rng(0), 6000
    shop = rng.permutation(40_000) % count
    x = rng.normal(size=len(shop)) + rng.normal(size=count)[shop]
    y = 0.5 * x + rng.normal(size=count)[shop] + rng.normal(size=len(shop))
    rows = pd.DataFrame({"y": y, "x": x, "shop": np.char.add("s", shop.astype(str))})
    result = squashcli.fit(folder(rows, tmp_path / "t", 4), formula="y ~ x + shop", pool=pool)
    within = rows[["y", "x"]] - rows.groupby("shop").transform("mean")
    expected, found = sm.OLS(within.y, within.x).fit(), coefficients(result)
    freedom = len(rows) - count - 1
    assert found.estimate["x"] == pytest.approx(expected.params["x"], rel=1e-8)
    assert found.std_error["x"] == pytest.approx(expected.bse["x"] * (39_999 / freedom) ** 0.5)
    effects = (rows.y - expected.params["x"] * rows.x).groupby(rows.shop).mean()
    assert found.estimate["shop[s77]"] == pytest.approx(effects["s77"] - effects["s0"])
    assert result.summary["parameters"] == count + 1
