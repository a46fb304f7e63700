import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import squashcli
from squashcli.errors import UsageError
from tests.models import oracle
from tests.support import PREDICTORS


def fitted(files, tmp_path, **roles):
    squashcli.fit(files.table, predictors=PREDICTORS, output=tmp_path / "m.parquet", **roles)
    return tmp_path / "m.parquet"


def test_two_classes_measure_as_in_scikit_learn(files, save, tmp_path):
    rows = files.rows.assign(w=1 + np.arange(6000) % 4)
    outputs = {"output": tmp_path / "e.parquet", "plot": tmp_path / "gains.png"}
    squashcli.evaluate(save(rows), model=[files.full, files.model], weights="w", **outputs)
    found = squashcli.show(outputs["output"]).summary["models"][0]
    y, p, by = rows.bad, oracle.glm(rows, "bad").fittedvalues, {"sample_weight": rows.w}
    expected = {
        "mean_deviance": 2 * metrics.log_loss(y, p, **by),
        "error_rate": metrics.zero_one_loss(y, p > 0.5, **by),
        "mean_squared_error": metrics.mean_squared_error(y, p, **by),
        "gini": 2 * metrics.roc_auc_score(y, p, **by) - 1,
        "actual_over_expected": (rows.w @ y) / (rows.w @ p),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    assert len(pd.read_parquet(outputs["output"])) == 20
    assert outputs["plot"].read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "roles",
    [
        {"response": "claims", "exposure": "years"},
        {"response": "amount", "family": "gamma"},
        {"response": "score"},
    ],
)
def test_the_deviance_is_that_of_statsmodels(files, tmp_path, roles):
    found = squashcli.evaluate(files.table, model=fitted(files, tmp_path, **roles)).summary
    expected = oracle.glm(files.rows, roles["response"]).deviance
    assert found["models"][0]["deviance"] == pytest.approx(expected)
    assert (found["models"][0]["gini"] is None) == (roles["response"] == "score")


def test_gains_and_gini_rank_by_rate_over_exposure(files, tmp_path):
    model = fitted(files, tmp_path, response="claims", exposure="years")
    result = squashcli.evaluate(files.table, model=model)
    rows = files.rows.assign(rate=oracle.glm(files.rows, "claims").fittedvalues / files.rows.years)
    rows = rows.sort_values("rate", ascending=False)
    share, gain = (np.r_[0, c.cumsum() / c.sum()] for c in (rows.years, rows.claims))
    assert_allclose(result.table["gain"], np.interp(np.arange(1, 11) / 10, share, gain), atol=1e-6)
    assert result.summary["models"][0]["gini"] == pytest.approx(2 * metrics.auc(share, gain) - 1)


def test_many_classes(files, tmp_path):
    model = fitted(files, tmp_path, response="grade")
    summary = squashcli.evaluate(files.table, model=model).summary
    rows = squashcli.predict(files.table, model=model).table.to_pandas()
    loss = metrics.log_loss(rows.grade, rows.filter(like="probability"))
    assert summary["models"][0]["mean_deviance"] == pytest.approx(2 * loss)
    assert summary["models"][0]["error_rate"] == pytest.approx(
        (rows.prediction != rows.grade).mean()
    )
    assert [own["actual"] for own in summary["classes"]] == list(rows.groupby("grade").size())


def test_a_pool_stands_for_its_table(files, tmp_path):
    moments = tmp_path / "moments.parquet"
    squashcli.moments(files.table, response="bad", pool=2500, output=moments)
    pool, table = (squashcli.evaluate(p, model=files.full).summary for p in (moments, files.table))
    assert pool["rows"] < 3000
    for name in ("deviance", "mean_squared_error", "actual_over_expected"):
        assert pool["models"][0][name] == pytest.approx(table["models"][0][name], rel=0.02)
    with pytest.raises(UsageError, match="--holdout"):
        squashcli.evaluate(moments, model=files.full, holdout=0.2)


def test_models_of_different_responses_are_refused(files, tmp_path):
    with pytest.raises(UsageError, match="differ"):
        squashcli.evaluate(
            files.table, model=[files.full, fitted(files, tmp_path, response="score")]
        )


@pytest.fixture(scope="module")
def pair(files, tmp_path_factory):
    """Two models, and the rows with the second's deviance less the first's."""
    folder, rows, losses = tmp_path_factory.mktemp("pair"), files.rows, []
    paths = [folder / "a.parquet", folder / "b.parquet"]
    for path, formula in zip(paths, ["age", "age + debt + region"], strict=True):
        squashcli.fit(files.table, response="bad", formula=formula, output=path)
        chance = squashcli.predict(files.table, model=path).table["prediction"].to_numpy()
        losses.append(-2 * np.log(np.where(rows.bad, chance, 1 - chance)))
    return paths, rows.assign(
        change=(losses[1] - losses[0]).round(9), w=1 + np.arange(len(rows)) % 5
    )


def difference(data, models, **options):
    found = squashcli.evaluate(data, model=models, **options).summary["models"][1]
    return found["deviance_difference"], found["deviance_difference_error"]


@pytest.mark.parametrize("kind", ["frequency", "variance", "survey"])
def test_a_difference_has_the_error_of_its_observations(pair, kind):
    models, rows = pair
    parts = rows.change.repeat(rows.w) if kind == "frequency" else rows.change * rows.w
    expected = parts.sum(), parts.std(ddof=0) * len(parts) ** 0.5
    assert difference(rows, models, weights="w", weight_kind=kind) == pytest.approx(expected)


@pytest.mark.parametrize("source", ["squash", "pool"])
def test_the_error_of_a_difference_takes_in_that_of_the_draw(pair, tmp_path, source):
    (models, rows), path, found = pair, tmp_path / "drawn.parquet", []
    roles = {"response": "bad", "predictors": "age,debt", "output": path}
    for seed in range(24):
        if source == "pool":
            squashcli.moments(rows, pool=1000, seed=seed, **roles)
        else:
            squashcli.squash(rows, rows=600, method="random", seed=seed, **roles)
        found.append(difference(path, models))
    totals, errors = np.transpose(found)
    of_draw = np.mean(errors**2) - rows.change.var() * len(rows)
    assert 0.4 < np.mean((totals - rows.change.sum()) ** 2) / of_draw < 2


def test_weights_of_mean_one_scale_a_difference_and_its_error_alike(pair, tmp_path):
    (models, rows), path, found = pair, tmp_path / "small.parquet", []
    for scale in ("total", "mean"):
        squashcli.squash(rows, rows=600, method="random", weight_scale=scale, output=path)
        found.append(difference(path, models, where="age > 30"))
    assert_allclose(np.divide(*found), len(rows) / 600, rtol=1e-3)
