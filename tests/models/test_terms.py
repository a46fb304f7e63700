"""log, sqrt, spline and bands, against statsmodels on patsy's bases."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import squashcli
from squashcli.errors import DataError, UsageError
from tests.models.oracle import coefficients


def logistic(rows, x):
    return sm.GLM(rows.bad, sm.add_constant(x.astype(float)), sm.families.Binomial()).fit(tol=1e-13)


def test_log_sqrt_and_bands_fit_as_in_statsmodels(files):
    rows = files.rows
    result = squashcli.fit(files.table, formula="bad ~ log(age) + sqrt(years) + bands(debt, 5)")
    cuts = np.quantile(rows.debt, [0.2, 0.4, 0.6, 0.8], method="lower")
    bands = pd.get_dummies(pd.cut(rows.debt, [-np.inf, *cuts, np.inf]), drop_first=True)
    expected = logistic(rows, np.c_[np.log(rows.age), np.sqrt(rows.years), bands])
    assert_allclose(coefficients(result).estimate, expected.params, rtol=1e-6)
    assert_allclose(coefficients(result).std_error, expected.bse, rtol=1e-5)
    assert coefficients(result).index[3] == f"bands(debt, 5)[({cuts[0]}, {cuts[1]}]]"


def test_a_spline_is_patsys_natural_one_also_beyond_its_knots(files, save, tmp_path):
    rows, model = files.rows, tmp_path / "m.parquet"
    result = squashcli.fit(
        files.table, formula="bad ~ age + debt + spline(debt, 4)", output=model, drop1=True
    )
    knots = np.quantile(rows.debt, [0.25, 0.5, 0.75])

    def design(at):
        low, high = rows.debt.min(), rows.debt.max()
        basis = patsy.cr(at.debt, knots=knots, lower_bound=low, upper_bound=high)
        return np.c_[at.age, np.asarray(basis)[:, 1:]]

    expected, found = logistic(rows, design(rows)), coefficients(result)
    assert_allclose(
        found.loc["age"][["estimate", "std_error"]],
        [expected.params.iloc[1], expected.bse.iloc[1]],
        rtol=1e-5,
    )
    assert [(test["term"], test["df"]) for test in result.summary["drop1"]] == [
        ("age", 1),
        ("spline(debt, 4)", 4),
    ]
    new = pd.DataFrame({"age": np.arange(50.0, 90), "debt": np.linspace(-0.5, 1.5, 40)})
    predicted = squashcli.predict(save(new), model=model).table["prediction"]
    assert_allclose(predicted, expected.predict(sm.add_constant(design(new))), rtol=1e-6)


def test_a_spline_has_one_flag_for_its_missing_values(files, tmp_path):
    model = tmp_path / "m.parquet"
    result = squashcli.fit(files.squash, formula="spline(income, 2)*region", output=model)
    assert [term for term in coefficients(result).index if "missing" in term] == [
        "spline(income, 2)[missing]"
    ]
    assert not squashcli.predict(files.table, model=model).summary["warnings"]


def test_a_streamed_table_takes_its_knots_from_the_pool(files):
    held, streamed = (
        squashcli.fit(files.table, formula="bad ~ age + spline(debt, 3)", pool=pool)
        for pool in (None, 1500)
    )
    found, expected = (coefficients(fit).loc["age", :"std_error"] for fit in (streamed, held))
    assert_allclose(found, expected, rtol=0.01)


@pytest.mark.parametrize(("term", "value"), [("log", 0), ("sqrt", -1)])
def test_a_value_outside_a_terms_domain_is_named_with_its_row(files, save, term, value):
    rows = files.rows.assign(age=files.rows.age.mask(files.rows.index == 41, value))
    with pytest.raises(DataError, match=f"row 42.*outside the domain of {term}"):
        squashcli.fit(save(rows), formula=f"bad ~ {term}(age)")


@pytest.mark.parametrize("term", ["log(region)", "spline(age)", "bands(age, 1)", "log(age + 1)"])
def test_a_term_that_makes_no_sense_is_refused(files, term):
    with pytest.raises(UsageError):
        squashcli.fit(files.table, formula=f"bad ~ {term}")
