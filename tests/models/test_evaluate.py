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
