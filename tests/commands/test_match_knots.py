"""--match takes the terms whose knots come from the data."""

import numpy as np
import pytest

import squashcli
from squashcli.errors import DataError
from squashcli.requests import match_knots
from tests.support import loans, run

ROLES = {"response": "bad", "predictors": ["age", "debt"]}
TERMS = ["spline(income, 4)", "bands(age, 5)", "log(years)", "sqrt(debt)"]
FORMULA = " + ".join([".", *TERMS])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_matched_terms_fit_as_on_the_table(tmp_path, kind):
    rows, table, small = (
        loans(6000).sort_values("age"),
        tmp_path / f"t.{kind}",
        tmp_path / "s.parquet",
    )
    getattr(rows, f"to_{kind}")(table, index=False)
    squashcli.squash(table, rows=300, match=TERMS, strict=True, output=small, **ROLES)
    got = squashcli.fit(small, formula=FORMULA).table.to_pandas()
    want = squashcli.fit(table, formula=FORMULA, **ROLES).table.to_pandas()
    assert got.term.tolist() == want.term.tolist()
    assert ((got.estimate - want.estimate).abs() / want.std_error).max() < 0.05


def test_knots_of_a_large_sorted_table_come_from_all_over_it(tmp_path, monkeypatch):
    monkeypatch.setattr(match_knots, "_SMALL_BYTES", 0)
    table, small = tmp_path / "t.parquet", tmp_path / "s.parquet"
    loans(32_000).sort_values("age").to_parquet(table, row_group_size=500)
    squashcli.squash(table, rows=200, match="bands(age, 3)", output=small, **ROLES)
    terms = squashcli.fit(small, formula="bands(age, 3)").table["term"].to_pylist()
    cuts = [float(term.rpartition("(")[2].partition(",")[0]) for term in terms[1:]]
    np.testing.assert_allclose(cuts, [42, 66], atol=3)


def test_a_pipe_says_where_its_knots_come_from():
    line = "squash - -n 100 --response bad --predictors age --match spline(age,3)"
    done = run(*line.split(), input=loans(1000).to_csv(index=False))
    assert done.returncode == 0 and "come from the first 1,000 rows" in done.stderr


def test_days_merge_only_on_the_same_knots(tmp_path):
    days = [tmp_path / f"day{day}.parquet" for day in range(2)]
    for seed, day in enumerate(days):
        loans(1000, seed).to_parquet(day)

    def merged(**more):
        files = [day.with_suffix(".moments.parquet") for day in days]
        for day, file in zip(days, files, strict=True):
            squashcli.moments(day, match="spline(income, 3)", output=file, **ROLES, **more)
        return squashcli.merge(files, output=tmp_path / "all.parquet")

    with pytest.raises(DataError, match="other knots"):
        merged()
    model = tmp_path / "model.parquet"
    squashcli.fit(days[0], formula=". + spline(income, 3)", output=model, **ROLES)
    assert merged(pilot=model).summary["rows_in"] == 2000
