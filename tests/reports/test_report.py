import base64
import html
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli.evaluation.distributions import level_shares, number_shares
from squashcli.tables.schema.labels import Labels
from tests.support import PREDICTORS, loans


def report(tmp_path, table, **options):
    table.to_parquet(tmp_path / "table.parquet")
    result = squashcli.squash(tmp_path / "table.parquet", report=tmp_path / "r.html", **options)
    return (tmp_path / "r.html").read_text("utf-8"), result.table.to_pandas()


def row_of(page, name):
    cells = re.search(f"<tr><td>{name}</td>((?:<td[^>]*>[^<]*</td>){{5}})</tr>", page)[1]
    return [float(cell.replace(",", "")) for cell in re.findall(r">([^<]+)<", cells)]


def test_the_figures_are_the_tables_and_the_weighted_squashs(tmp_path):
    rows = loans(20_000)[["id", *PREDICTORS, "years", "bad"]]
    options = {"response": "bad", "predictors": PREDICTORS, "pool": 4000}
    page, small = report(tmp_path, rows, rows=200, method="random", **options)
    table_mean, squash_mean, table_gaps, squash_gaps, _ = row_of(page, "income")
    assert table_mean == pytest.approx(rows.income.mean(), rel=1e-3)
    assert squash_mean == pytest.approx(small.income.mean(), rel=1e-3)
    assert table_gaps == pytest.approx(rows.income.isna().mean(), abs=0.01)
    assert squash_gaps == pytest.approx(small.income.isna().mean(), rel=1e-3)
    # The pool holds far more than its share of bad loans, so this needs its weights.
    assert row_of(page, "bad")[0] == pytest.approx(rows.bad.mean(), abs=0.01)
    assert re.search("Not shown.*&quot;id&quot;", page)
    assert page.count("<img") == 7 + len(PREDICTORS)  # and the response by each


def test_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    name = '"><script>alert(1)</script>$\\frac{$'
    rows = pd.DataFrame(
        {
            name: ["<img src=http://a>", "\x1b\x00", "_名"] * 100,
            "when": pd.date_range("2020-01-01", periods=300, tz="UTC"),
            "nested": [[1]] * 300,
            "empty": np.nan,
            "constant": 1e9,
            "near": 1e9 + np.arange(300) / 300,
        }
    )
    page, _ = report(tmp_path, rows, rows=300)
    assert html.escape(name) in page
    assert not re.search("<script|\x1b|href=", page)
    sources = re.findall(r'<img alt="[^"]*" src="data:image/svg\+xml;base64,([^"]*)">', page)
    assert len(sources) == page.count("<img") == 5
    texts = ["".join(ElementTree.fromstring(base64.b64decode(s)).itertext()) for s in sources]
    assert any(name in text for text in texts)
    assert any("2020-03-" in text for text in texts)


def test_number_shares_equal_numpys_histogram():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=5000), np.r_[np.nan, rng.lognormal(size=99)]
    weights = rng.random(5000), rng.random(100)
    shares = number_shares(values, weights)
    inside = np.clip(values[1][1:], shares.edges[0], shares.edges[-1])
    expected = np.histogram(inside, shares.edges, weights=weights[1][1:])[0] / weights[1].sum()
    np.testing.assert_allclose(shares.squash, expected)
    assert shares.missing == pytest.approx((0, weights[1][0] / weights[1].sum()))


def test_rare_levels_share_a_bar_and_a_gap_has_none():
    table = Labels(np.arange(13), (*"abcdefghijkl", None))
    squash = Labels(np.arange(3), ("a", None, "l"))
    shares = level_shares((table, squash), (np.arange(1.0, 14), np.array([1.0, 3, 4])))
    assert shares.names == (*"lkjihgfedc", "(2 others)")
    np.testing.assert_allclose(shares.table * 91, [*range(12, 2, -1), 3])
    np.testing.assert_allclose(shares.squash * 8, [4, *[0] * 9, 1])
