"""The rating table multiplies out to the predictions, and has statsmodels' intervals."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import squashcli
from squashcli.errors import UsageError
from tests.support import run

CLAIMS = {"response": "claims", "exposure": "years"}


def rated(rows, path, formula, **options):
    squashcli.fit(rows, formula=formula, output=path, **(options or CLAIMS))
    return squashcli.show(path, as_="table").table.to_pandas().set_index(["term", "level"])


def test_the_rows_add_up_to_the_prediction(files, tmp_path):
    formula = "age + age^2 + debt + spline(income, 3)*region + cut(score, 0):grade + debt:grade"
    table = rated(files.rows, path := tmp_path / "m.parquet", formula).estimate
    rng, new, expected = np.random.default_rng(0), [], []
    for _ in range(40):
        age, income = (rng.choice(table[t].index) for t in ("age + age^2", "spline(income, 3)"))
        region, grade = rng.choice(table["region"].index), rng.choice([*"ABC"])
        debt, score = rng.random(), rng.normal()
        amount = np.nan if income == "(missing)" else float(income)
        new.append((float(age), debt, amount, region, score, grade, 1))
        expected.append(
            table["(intercept)", ""]
            + table["age + age^2", age]
            + table["spline(income, 3)", income]
            + table["region", region]
            + table["spline(income, 3):region", f"{income}:{region}"]
            + table["cut(score, 0):grade", f"{'(0, inf]' if score > 0 else '(-inf, 0]'}:{grade}"]
            + debt * (table["debt", "(per unit)"] + table["debt:grade", f"(per unit):{grade}"])
        )
    new = pd.DataFrame(new, columns=["age", "debt", "income", "region", "score", "grade", "years"])
    assert_allclose(np.exp(expected), squashcli.predict(new, model=path).table["prediction"])


def test_volumes_and_intervals(files, tmp_path):
    rows = files.rows
    table = rated(rows, tmp_path / "m.parquet", "age + age^2 + debt + region")
    model = smf.glm(
        "claims ~ region + debt + age + I(age**2)",
        rows,
        family=sm.families.Poisson(),
        exposure=rows.years,
    ).fit()
    regions, curve = table.loc["region"], table.loc["age + age^2"]
    assert_allclose(regions.weight, rows.groupby("region").years.sum())
    assert regions.iloc[0][["ratio", "low", "high"]].tolist() == [1, 1, 1]
    assert_allclose(np.log(regions[["low", "high"]][1:]), model.conf_int()[1:4], atol=1e-4)
    assert curve.weight.sum() == pytest.approx(rows.years.sum())
    ages, base = curve.index.astype(float), float(curve.weight.idxmax())
    contrasts = np.c_[np.zeros((len(ages), 5)), ages - base, ages**2 - base**2][ages != base]
    expected = model.t_test(contrasts).conf_int()
    assert_allclose(np.log(curve[["low", "high"]][ages != base]), expected, atol=1e-4)


def test_classes_dates_and_the_identity_link(files, tmp_path):
    rows = files.rows.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(files.rows.age, "D"))
    table = rated(rows, tmp_path / "m.parquet", "bands(day, 2) + region", response="grade")
    assert table["class"].unique().tolist() == ["B", "C"]
    assert table.loc["bands(day, 2)"].index[0].startswith("(-inf, 2020-02")
    table = rated(rows, tmp_path / "m.parquet", "spline(day, 2) + age:debt", response="score")
    assert table.ratio.isna().all() and table.loc["spline(day, 2)"].index[0].startswith("2020-01")
    assert_allclose(table.low + table.high, 2 * table.estimate)
    squashcli.show(tmp_path / "m.parquet", plot=tmp_path / "effects.svg")


def test_it_prints_csv_draws_and_names_a_separated_level(files, tmp_path):
    rows, path = files.rows.copy(), tmp_path / "m.parquet"
    rows.loc[:9, ["region", "claims"]] = "isles", 0
    table = rated(rows, path, "region + spline(age, 3)*grade + debt")
    done = run("show", path, "--as", "table", "--plot", tmp_path / "effects.png")
    assert_allclose(pd.read_csv(io.StringIO(done.stdout)).ratio, table.ratio)
    assert (tmp_path / "effects.png").read_bytes().startswith(b"\x89PNG")
    assert "isles" in done.stderr and "isles" in squashcli.show(path).summary["warnings"][0]
    assert "isles" in str(squashcli.evaluate(rows, model=path).summary["warnings"])


def test_a_model_without_terms_effects_is_refused(files, tmp_path):
    squashcli.fit(files.squash, learner="qda", output=(path := tmp_path / "m.parquet"))
    with pytest.raises(UsageError, match="qda"):
        squashcli.show(path, as_="table")
