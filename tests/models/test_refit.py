import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import squashcli
from squashcli.errors import DataError, UsageError
from tests.models.oracle import coefficients
from tests.support import run

STREAMED = pytest.mark.parametrize("pool", [None, 400], ids=["held", "streamed"])


@pytest.fixture
def fitted(files, tmp_path):
    def fitted(name, formula, source=files.squash, **options):
        squashcli.fit(source, formula=formula, output=tmp_path / f"{name}.parquet", **options)
        return tmp_path / f"{name}.parquet"

    return fitted


def by_pair(summary):
    return {(t["model"][-9], t["against"][-9]): t for t in summary["tests"]}


@STREAMED
def test_models_get_the_tables_figures_and_nested_pairs_a_test(files, fitted, tmp_path, pool):
    formulas = {"a": "age", "b": "age + debt + region", "c": "debt"}
    paths = [fitted(name, formula) for name, formula in formulas.items()]
    summary = squashcli.refit(files.table, model=paths, pool=pool, output=tmp_path / "x").summary
    family = sm.families.Binomial()
    fits = {n: smf.glm(f"bad ~ {f}", files.rows, family=family).fit() for n, f in formulas.items()}
    for found, (name, expected) in zip(summary["models"], fits.items(), strict=True):
        wanted = [expected.deviance, expected.null_deviance, expected.llf, expected.aic]
        keys = ("deviance", "null_deviance", "log_likelihood", "aic", "bic")
        assert_allclose([found[key] for key in keys], [*wanted, expected.bic_llf], atol=0.01)
        stored = pd.read_parquet(tmp_path / "x" / f"{name}.parquet")
        assert_allclose(np.sort(stored.estimate), np.sort(expected.params), rtol=1e-4)
    tests, gain = by_pair(summary), fits["a"].deviance - fits["b"].deviance
    assert {*tests} == {("b", "a"), ("b", "c")}
    assert (tests["b", "a"]["statistic"], tests["b", "a"]["df"]) == (pytest.approx(gain, 1e-4), 4)
    assert tests["b", "a"]["p_value"] == pytest.approx(stats.chi2.sf(gain, 4), rel=0.01)


def test_a_line_is_nested_in_its_spline_and_a_dispersion_calls_for_f(files, fitted):
    paths = [fitted("a", "score ~ age"), fitted("b", "score ~ spline(age, 3)")]
    (test,) = squashcli.refit(files.table, model=paths).summary["tests"]
    small, large = (squashcli.refit(files.table, model=path).summary["models"][0] for path in paths)
    statistic = (small["deviance"] - large["deviance"]) / 2 / (large["deviance"] / 5996)
    assert (test["test"], test["df"]) == ("F", 2)
    assert test["p_value"] == pytest.approx(stats.f.sf(statistic, 2, 5996))


def test_robust_errors_call_for_walds_test(files, fitted):
    paths = [fitted("a", "score ~ age"), fitted("b", "score ~ age + region")]
    (test,) = squashcli.refit(files.table, model=paths, errors="robust").summary["tests"]
    expected = smf.ols("score ~ age + region", files.rows).fit(cov_type="HC1")
    assert test["statistic"] == pytest.approx(
        expected.wald_test(np.eye(5)[1:4], scalar=True).statistic
    )


@STREAMED
def test_each_model_keeps_its_rows_response_and_expressions(files, fitted, tmp_path, pool):
    jobs = {
        "a": ("bad ~ age + owed", {"derive": {"owed": "debt * income"}, "where": "age > 30"}),
        "b": ("claims ~ region", {"exposure": "years", "holdout": 0.3}),
        "c": ("amount ~ owed", {"family": "gamma", "derive": {"owed": "debt * 2"}}),
    }
    paths = [fitted(n, formula, files.table, **options) for n, (formula, options) in jobs.items()]
    summary = squashcli.refit(files.table, model=paths, pool=pool, output=tmp_path / "x").summary
    assert not summary["tests"] and "not tested" in summary["warnings"][0]
    for path in paths:
        old, new = (pd.read_parquet(folder / path.name) for folder in (tmp_path, tmp_path / "x"))
        assert (np.abs(new.estimate - old.estimate) / old.std_error).max() < 0.01
    held = [
        squashcli.evaluate(files.table, model=m, holdout=0.3)
        for m in (paths[1], tmp_path / "x/b.parquet")
    ]
    assert held[0].summary["rows"] == held[1].summary["rows"] < 2000


@STREAMED
def test_levels_that_the_first_fit_lacked_or_separated_are_the_tables(
    files, fitted, save, tmp_path, pool
):
    rows = files.rows
    few = rows[(rows.region != "south") & ((rows.region != "west") | (rows.bad == 0))]
    path = fitted("a", "bad ~ age + region", save(few))
    assert squashcli.show(path).summary["separated"] == ["region[west]"]
    result = squashcli.refit(files.table, model=path, pool=pool, output=tmp_path / "x")
    found = squashcli.predict(files.table, model=tmp_path / "x/a.parquet")
    expected = smf.glm("bad ~ age + region", rows, family=sm.families.Binomial()).fit()
    assert_allclose(found.table["prediction"], expected.fittedvalues, rtol=1e-4)
    assert not result.summary["warnings"] + found.summary["warnings"]


def test_all_models_are_written_or_none(files, fitted, save, tmp_path):
    paths = [fitted("a", "age"), fitted("b", "log(debt)")]
    with pytest.raises(DataError, match="outside the domain"):
        squashcli.refit(save(files.rows.assign(debt=0)), model=paths, output=tmp_path / "x")
    assert not [*tmp_path.glob("x/*")]


def test_what_cannot_be_refitted_is_refused(files, fitted, tmp_path):
    (tmp_path / "other").mkdir()
    twins = [fitted("a", "age"), fitted("other/a", "debt")]
    cases = [
        (files.squash, {"model": files.model}, "is a squash"),
        (files.table, {}, "--model"),
        (files.table, {"model": fitted("b", "age", learner="lda")}, "for GLMs"),
        (files.table, {"model": twins, "output": tmp_path / "x"}, "same file name"),
        (files.table, {"model": twins[0], "output": tmp_path}, "a.parquet"),
    ]
    for source, options, message in cases:
        with pytest.raises(UsageError, match=message):
            squashcli.refit(source, **options)


def test_a_pipe_is_refitted(files, tmp_path):
    options = "--model", files.model, "--pool", 400, "-o", tmp_path
    done = run("refit", "-", *options, input=files.rows.to_csv(index=False))
    assert "deviance" in done.stdout, done.stderr
    found, expected = pd.read_parquet(tmp_path / "model.parquet"), pd.read_parquet(files.full)
    assert_allclose(found.estimate, expected.estimate, rtol=1e-4)


def test_a_fit_in_memory_gives_statsmodels_results(files):
    result = squashcli.fit(files.table, formula="claims ~ age + region", exposure="years")
    twin = result.statsmodels()
    assert_allclose(twin.params, coefficients(result).estimate, rtol=1e-6)
    assert_allclose(twin.bse, coefficients(result).std_error, rtol=1e-5)
    assert len(twin.resid_deviance) == len(files.rows)
    with pytest.raises(UsageError, match="in memory"):
        squashcli.fit(files.table, formula="bad ~ age", pool=400).statsmodels()
