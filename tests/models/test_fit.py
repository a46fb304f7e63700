import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import squashcli
from squashcli.errors import DataError, QualityError, UsageError
from squashcli.files.metadata import footer_metadata
from squashcli.numerics import newton
from tests.models import oracle
from tests.models.oracle import coefficients
from tests.support import PREDICTORS, loans, run

BAD = {"response": "bad", "predictors": PREDICTORS}
ROLES = {"bad": {}, "claims": {"exposure": "years"}, "amount": {"family": "gamma"}, "score": {}}
STREAMED = pytest.mark.parametrize("pool", [None, 400], ids=["held", "streamed"])


@STREAMED
@pytest.mark.parametrize("response", ROLES)
def test_a_table_fits_as_in_statsmodels(files, response, pool):
    result = squashcli.fit(
        files.table, response=response, predictors=PREDICTORS, pool=pool, **ROLES[response]
    )
    found, expected = coefficients(result), oracle.glm(files.rows, response)
    assert list(found.index) == list(expected.params.index)
    assert_allclose(found.estimate, expected.params, rtol=1e-5)
    assert_allclose(found.std_error, expected.bse, rtol=1e-4)
    assert (found.squash_error == 0).all()
    assert bool(result.summary["newton_passes"]) == bool(pool)


@STREAMED
def test_a_multinomial_fits_as_mnlogit_on_repeated_rows(files, save, pool):
    rows = files.rows[:2000].assign(w=np.arange(2000) % 3)
    found = squashcli.fit(
        save(rows), response="grade", predictors=PREDICTORS, weights="w", pool=pool
    ).table.to_pandas()
    repeated = rows.loc[rows.index.repeat(rows.w)]
    expected = sm.MNLogit(repeated.grade, oracle.design(repeated)).fit(disp=False)
    assert list(found["class"].unique()) == ["B", "C"]
    assert_allclose(found.estimate, expected.params.T.to_numpy().ravel(), rtol=1e-5)
    assert_allclose(found.std_error, expected.bse.T.to_numpy().ravel(), rtol=1e-4)


def test_a_squash_needs_no_options(files):
    rows = pd.read_parquet(files.squash)
    expected = oracle.glm(rows, "bad", rows.squash_weight)
    found = pd.read_parquet(files.model)
    assert list(found)[:5] == ["term", "estimate", "std_error", "squash_error", "ratio"]
    errors = np.hypot(found.std_error, found.squash_error)
    assert_allclose(found.high - found.low, 2 * 1.96 * errors, rtol=1e-4)
    assert_allclose(found.estimate, expected.params, rtol=1e-5)
    assert_allclose(found.std_error, pd.read_parquet(files.full).std_error, rtol=0.1)
    assert squashcli.show(files.model).summary["coefficients"] == found.to_dict("records")


@pytest.mark.parametrize("response", ["bad", "score"])
def test_the_scale_of_the_weights_changes_nothing(files, tmp_path, response):
    def fitted(scale):
        path = tmp_path / f"{scale}.parquet"
        options = {"response": response, "method": "random", "weight_column": "w"}
        squashcli.squash(files.table, rows=300, weight_scale=scale, output=path, **BAD | options)
        return coefficients(squashcli.fit(path))

    assert_allclose(fitted("mean"), fitted("total"), rtol=1e-3)


def test_another_response_keeps_the_squashs_other_predictors(files):
    found = coefficients(squashcli.fit(files.squash, response="age"))
    assert list(found.index) == list(oracle.design(files.rows).columns.drop("age"))


def test_a_csv_squash_gets_the_plain_sandwich(files, save):
    rows = pd.read_parquet(files.squash)
    path = save(rows, "small.csv")
    with pytest.raises(UsageError, match="CSV keeps no roles"):
        squashcli.fit(path)
    result = squashcli.fit(path, **BAD)
    x, weights = oracle.design(rows, rows.squash_weight), rows.squash_weight
    expected = sm.GLM(rows.bad, x, sm.families.Binomial(), var_weights=weights).fit(cov_type="HC0")
    assert_allclose(coefficients(result).squash_error, expected.bse, rtol=1e-4)
    assert result.summary["squash_error"] == "upper bound"
    scaled = save(rows.assign(squash_weight=weights / weights.mean()), "mean.csv")
    assert coefficients(squashcli.fit(scaled, **BAD)).std_error.isna().all()


def test_stacked_squashes_stand_for_both_tables(files, save, tmp_path):
    other = loans(6000, seed=1)
    squashcli.squash(save(other), rows=300, output=tmp_path / "other.parquet", **BAD)
    result = squashcli.fit([files.squash, tmp_path / "other.parquet"])
    expected = oracle.glm(pd.concat([files.rows, other], ignore_index=True), "bad")
    assert_allclose(coefficients(result).std_error, expected.bse, rtol=0.1)
    assert result.summary["squash_error"] == "upper bound"


def test_the_preparation_is_the_tables(files, tmp_path):
    options = BAD | {"power": "auto", "impute": "class-midpoint"}
    squashcli.squash(
        files.table, rows=60, method="random", output=tmp_path / "s.parquet", **options
    )
    small, full = squashcli.fit(tmp_path / "s.parquet"), squashcli.fit(files.table, **options)
    assert small.summary["powers"] == full.summary["powers"] != {}
    assert small.summary["fills"]["income"] == pytest.approx(full.summary["fills"]["income"])
    x = files.rows[["age", "income", "debt"]]
    x = (x ** [full.summary["powers"].get(name, 1) for name in x]).fillna(full.summary["fills"])
    x = np.c_[np.ones(len(x)), x, oracle.design(files.rows).iloc[:, -3:]]
    expected = sm.GLM(files.rows.bad, x, sm.families.Binomial()).fit()
    assert_allclose(coefficients(full).estimate, expected.params, rtol=1e-5)


def test_interactions_have_the_contrasts_of_r(files):
    result = squashcli.fit(files.table, formula="bad ~ age*region + debt^2 + region*grade")
    formula = "bad ~ age*region + I(debt**2) + region*grade"
    expected = smf.glm(formula, files.rows, family=sm.families.Binomial()).fit().params
    found = coefficients(result).estimate
    assert_allclose(np.sort(found), np.sort(expected), rtol=1e-5)
    assert found["age:region[west]"] == pytest.approx(expected["age:region[T.west]"], rel=1e-5)
    assert not result.summary["warnings"]


def test_drop1_is_the_sandwich_test(files):
    tests = squashcli.fit(files.table, drop1=True, **BAD).summary["drop1"]
    hc0 = oracle.glm(files.rows, "bad", cov_type="HC0").wald_test(np.eye(8)[5:], scalar=True)
    expected = stats.chi2.sf(hc0.statistic * (6000 - 8) / 6000, 3)
    assert (tests[-1]["term"], tests[-1]["df"]) == ("region", 3)
    assert tests[-1]["p_value"] == pytest.approx(expected, rel=1e-3)


@STREAMED
def test_aliased_and_separated_terms_are_named(files, save, pool):
    rows = files.rows.assign(months=12 * files.rows.age + 3, one=1)
    rows.loc[rows.index[rows.bad == 0][:3], "region"] = "sea"
    predictors = [*PREDICTORS, "months", "one"]
    result = squashcli.fit(save(rows), response="bad", predictors=predictors, pool=pool)
    summary, found = result.summary, coefficients(result)
    assert (summary["aliased"], summary["separated"]) == (["months"], ["region[sea]"])
    assert summary["left_out"] == {"one": "it does not vary"}
    assert list(found.index[found.std_error.isna()]) == ["region[sea]", "months"]
    expected = oracle.glm(rows[rows.region != "sea"], "bad")
    assert_allclose(found.loc[["age", "debt"]].std_error, expected.bse[["age", "debt"]], rtol=1e-4)


def test_a_separated_reference_level_is_the_one_named(files, save):
    rows = files.rows.assign(bad=files.rows.bad.where(files.rows.region != "east", 0))
    assert squashcli.fit(save(rows), **BAD).summary["separated"] == ["region[east]"]


def test_complete_separation_exits_3_and_a_ridge_mends_it(files, save):
    path = save(files.rows[:500].assign(bad=lambda rows: rows.debt > 0.3))
    with pytest.raises(QualityError, match='separation: "debt" can'):
        squashcli.fit(path, **BAD)
    assert coefficients(squashcli.fit(path, l2=0.001, **BAD)).estimate["debt"] > 10


def test_a_fit_that_does_not_converge_names_a_term(files, monkeypatch):
    monkeypatch.setattr(newton, "MOST_PASSES", 1)
    with pytest.raises(QualityError, match=r'did not converge.*"age"'):
        squashcli.fit(files.table, l2=1e-6, **BAD)


def test_values_near_1e9_lose_nothing(files, save):
    rows = files.rows.assign(age=files.rows.age + 1e9, score=files.rows.score + 1e9)
    found = coefficients(squashcli.fit(save(rows), response="score", predictors=PREDICTORS))
    assert_allclose(found.estimate[1:], oracle.glm(files.rows, "score").params[1:], rtol=1e-4)


@STREAMED
def test_a_holdout_is_left_out(files, tmp_path, pool):
    held = tmp_path / "held.parquet"
    result = squashcli.fit(files.table, holdout=0.3, holdout_output=held, pool=pool, **BAD)
    rest = files.rows[~files.rows.id.isin(pd.read_parquet(held).id)]
    assert_allclose(coefficients(result).estimate, oracle.glm(rest, "bad").params, rtol=1e-5)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_configs_table_options_are_not_applied_to_its_squash(files, tmp_path, suffix):
    files.rows.assign(w=2).to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    config = tmp_path / "job.yaml"
    config.write_text(
        "input: t.csv\nresponse: bad\npredictors: [age, debt]\nweights: w\nholdout: 0.5\n"
        f"decimal: ','\nmatch: [age^2]\nsquash: {{rows: 200, output: s.{suffix}}}\n"
        "fit: {output: m.parquet}\n"
    )
    kept = squashcli.squash(config=config).summary["rows_in"]
    summary = squashcli.fit(config=config).summary
    assert (summary["rows"], summary["table_rows"]) == (200, pytest.approx(2 * kept))
    assert squashcli.roc(config=config).summary["rows"] == 6000 - kept


def test_standard_input_is_streamed(files):
    options = "--formula", "bad ~ age + income + debt + region", "--pool", 400, "--json"
    done = run("fit", "-", *options, input=files.rows.to_csv(index=False))
    found = [row["estimate"] for row in json.loads(done.stdout)["coefficients"]]
    assert_allclose(found, pd.read_parquet(files.full).estimate, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"holdout": 0.2}, "split within a squash"),
        ({"match": "age^2"}, "--formula"),
        ({"formula": "agee"}, 'Did you mean "age"'),
        ({"formula": ". + bad"}, "is the response"),
        ({"formula": ". + squash_weight"}, "is the weight"),
        ({"formula": "age", "ignore": "debt"}, "--ignore"),
        ({"formula": "score ~ age", "response": "bad"}, "not the --response"),
        ({"drop1": True, "l1": 0.1}, "--drop1"),
        ({"learner": "lda", "l2": 0.1}, "--l2"),
        ({"learner": "lda", "response": "score"}, "classes"),
    ],
)
def test_options_that_cannot_work_are_refused(files, options, message):
    with pytest.raises(UsageError, match=message):
        squashcli.fit(files.squash, **options)


def test_tables_that_cannot_be_fitted_are_refused(files, save):
    with pytest.raises(DataError, match="one value"):
        squashcli.fit(save(files.rows.assign(bad=1)), **BAD)
    with pytest.raises(DataError, match="always 0"):
        squashcli.fit(save(files.rows.assign(bad=0)), family="poisson", **BAD)
    with pytest.raises(DataError, match="no rows"):
        squashcli.fit(save(files.rows[:0]), **BAD)
    with pytest.raises(DataError, match=r'limit of 5,000.*"id"'):
        squashcli.fit(save(files.rows.assign(other=files.rows.id)), formula="score ~ id + other")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade"),
        ({"kind": "squash"}, "not a model file"),
        ({"rule": {"beta": [[1.0]]}}, "damaged"),
        ({"learner": "oracle"}, "damaged"),
        ({"shares": {}}, "damaged"),
    ],
)
def test_a_bad_model_file_is_refused_by_name(files, tmp_path, change, message):
    stamp = json.loads(pq.read_metadata(files.model).metadata[b"squashcli"]) | change
    table = pq.read_table(files.model).replace_schema_metadata(footer_metadata("model", stamp))
    pq.write_table(table, tmp_path / "odd.parquet")
    with pytest.raises(DataError, match=f"odd.parquet.*{message}"):
        squashcli.predict(files.table, model=tmp_path / "odd.parquet")
