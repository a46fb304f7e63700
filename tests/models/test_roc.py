import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score, roc_curve

import squashcli
from squashcli.errors import DataError, UsageError
from squashcli.evaluation import curves, ranking
from tests.models import oracle
from tests.support import PREDICTORS


def aucs(result):
    return [curve["auc"] for curve in result.summary["curves"]]


def test_curves_are_those_of_scikit_learn(files, save, tmp_path):
    rows = files.rows.assign(w=np.arange(6000) % 4)
    outputs = {"output": tmp_path / "roc.parquet", "plot": tmp_path / "roc.svg"}
    result = squashcli.roc(
        save(rows), model=files.full, score="age,income", weights="w", at="0.1,1", **outputs
    )
    chances, known = oracle.glm(rows, "bad").fittedvalues, rows.dropna()
    expected = [
        roc_auc_score(rows.bad, chances, sample_weight=rows.w),
        roc_auc_score(rows.bad, rows.age, sample_weight=rows.w),
        roc_auc_score(known.bad, known.income, sample_weight=known.w),
    ]
    assert_allclose(aucs(result), expected, atol=1e-7)
    fpr, tpr, threshold = roc_curve(
        rows.bad, rows.age, sample_weight=rows.w, drop_intermediate=False
    )
    found = pd.read_parquet(outputs["output"]).set_index("name")
    assert_allclose(found.loc["age"], np.c_[threshold, fpr, tpr])
    heights = squashcli.show(outputs["output"]).summary["curves"][1]["heights"]
    assert heights == pytest.approx({"0.1": np.interp(0.1, fpr, tpr), "1": 1})
    point = found.loc[str(files.full)].iloc[100]
    is_over = (chances >= point.threshold - 1e-7) & (rows.bad == 1)
    assert point.tpr == pytest.approx(rows.w[is_over].sum() / rows.w[rows.bad == 1].sum())
    assert f"{len(rows) - len(known)} rows have no" in result.summary["warnings"][0]
    assert "<svg" in outputs["plot"].read_text()


@pytest.mark.parametrize("order", ["shuffled", "by score", "by class"])
def test_a_ranking_is_bounded_and_near_whatever_the_tails(monkeypatch, order):
    monkeypatch.setattr(ranking, "SIZE", 2048)
    rng = np.random.default_rng(0)
    y = rng.random(200_000) < 0.05
    score = np.where(rng.random(len(y)) < 0.3, 0, np.sinh(40 * (rng.normal(size=len(y)) + y)))
    at = np.argsort({"shuffled": rng.random(len(y)), "by score": score, "by class": y}[order])
    sides = ranking.Ranking(), ranking.Ranking()
    for part in np.array_split(at, 100):
        for side, own in zip(sides, (part[~y[part]], part[y[part]]), strict=True):
            side.add(ranking.Ranked.of(score[own], np.ones((len(own), 1))))
    assert sum(len(level.scores) for level in sides[0].levels.values()) < 7 * 2048
    found = curves.roc_curve(*(side.total() for side in sides)).auc
    assert found == pytest.approx(roc_auc_score(y, score), abs=1 / ranking.SIZE)


def test_a_score_needs_no_model(files):
    result = squashcli.roc(files.table, response="grade", positive="C", score="debt")
    assert aucs(result) == [pytest.approx(roc_auc_score(files.rows.grade == "C", files.rows.debt))]
    result = squashcli.roc(files.squash, score="debt")
    rows = pd.read_parquet(files.squash)
    expected = roc_auc_score(rows.bad, rows.debt, sample_weight=rows.squash_weight)
    assert aucs(result) == [pytest.approx(expected)]


def test_a_multinomial_sets_one_class_against_the_rest(files, tmp_path):
    model = tmp_path / "grade.parquet"
    squashcli.fit(files.table, response="grade", predictors=PREDICTORS, output=model)
    with pytest.raises(UsageError, match="--positive"):
        squashcli.roc(files.table, model=model)
    rows = squashcli.predict(files.table, model=model).table.to_pandas()
    expected = roc_auc_score(rows.grade == "A", rows.probability_A)
    assert aucs(squashcli.roc(files.table, model=model, positive="A")) == [pytest.approx(expected)]


@pytest.mark.parametrize("split_by", [None, "age"])
def test_a_holdout_is_the_rows_that_moments_set_aside(files, tmp_path, split_by):
    held, moments, small, model = (tmp_path / f"{name}.parquet" for name in "hmsf")
    options = {"response": "bad", "predictors": PREDICTORS, "holdout": 0.3, "split_by": split_by}
    squashcli.moments(files.table, seed=7, holdout_output=held, output=moments, **options)
    squashcli.squash(moments, rows=200, method="random", output=small)
    squashcli.fit(small, output=model)
    found = squashcli.roc(files.table, model=model, holdout=0.3)
    assert aucs(found) == pytest.approx(aucs(squashcli.roc(held, model=model)))
    assert not found.summary["warnings"]
    with pytest.raises(UsageError, match="has seen some of the rows"):
        squashcli.roc(files.table, model=model, holdout=0.3, seed=8)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, UsageError, "--model FILE or --score"),
        ({"score": "debt"}, UsageError, "--response"),
        ({"score": "det", "response": "bad"}, UsageError, 'Did you mean "debt"'),
        ({"score": "debt", "response": "bad", "predictors": "age"}, UsageError, "without --model"),
        ({"score": "debt", "response": "grade"}, DataError, "more than two values"),
        ({"score": "region", "response": "bad"}, DataError, "not a number"),
    ],
)
def test_what_gives_no_curve_is_refused(files, options, error, message):
    with pytest.raises(error, match=message):
        squashcli.roc(files.table, **options)


def test_classes_must_be_the_models(files, save):
    with pytest.raises(DataError, match="two classes"):
        squashcli.roc(save(files.rows.assign(bad=0)), model=files.model)
    rows = files.rows.assign(bad=np.r_[[2] * 5, files.rows.bad[5:]])
    summary = squashcli.roc(save(rows), model=files.model).summary
    assert summary["rows"] == 5995
    assert "5 rows are left out" in summary["warnings"][0]
