import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import squashcli
from squashcli.errors import DataError, UsageError
from tests.models import oracle
from tests.support import PREDICTORS, run


def test_rows_come_back_unchanged_with_the_prediction(files, save, tmp_path):
    rows, output = files.rows.drop(columns="bad"), tmp_path / "out.parquet"
    squashcli.predict(save(rows, "new.csv"), model=files.full, output=output)
    found = pd.read_parquet(output)
    pd.testing.assert_frame_equal(found.drop(columns="prediction"), rows)
    assert_allclose(found.prediction, oracle.glm(files.rows, "bad").fittedvalues, rtol=1e-6)
    assert squashcli.show(output).summary["rows"] == len(rows)


def test_csv_goes_through_a_pipe(files):
    done = run("predict", "-", "--model", files.full, input=files.rows[:50].to_csv(index=False))
    expected = oracle.glm(files.rows, "bad").fittedvalues[:50]
    assert_allclose(pd.read_csv(io.StringIO(done.stdout)).prediction, expected, rtol=1e-6)


def test_an_unseen_level_is_the_average_level_and_an_unforeseen_gap_the_mean(files, save):
    shares = files.rows.region.value_counts(normalize=True)
    rows = files.rows.loc[[0] * 6].assign(region=[*shares.index, "moon", None], age=np.nan)
    result = squashcli.predict(save(rows), model=files.full)
    found = result.table["prediction"].to_numpy()
    assert_allclose(found[4:], expit(logit(found[:4]) @ shares))
    assert result.summary["unseen_levels"] == {"region": 2}
    assert result.summary["unforeseen_gaps"] == {"age": 6}
    filled = squashcli.predict(save(rows.assign(age=files.rows.age.mean())), model=files.full)
    assert_allclose(filled.table["prediction"], found)


def test_a_count_follows_its_exposure(files, save, tmp_path):
    model = tmp_path / "claims.parquet"
    roles = {"response": "claims", "exposure": "years", "predictors": PREDICTORS}
    squashcli.fit(files.table, output=model, **roles)
    rows = files.rows.loc[[0] * 3].assign(years=[files.rows.years[0], 2 * files.rows.years[0], -9])
    result = squashcli.predict(save(rows), model=model, missing="years=-9")
    first = oracle.glm(files.rows, "claims").fittedvalues[0]
    assert_allclose(result.table["prediction"], [first, 2 * first, np.nan], rtol=1e-6)
    assert "1 rows have no" in result.summary["warnings"][0]


def test_no_column_is_overwritten_and_an_empty_table_keeps_its_header(files, save):
    result = squashcli.predict(save(files.rows[:0].assign(prediction=1), "e.csv"), model=files.full)
    assert result.table.column_names[-2:] == ["prediction", "prediction_2"]


def test_what_the_model_cannot_read_is_refused(files, save):
    with pytest.raises(DataError, match='no column "debt"'):
        squashcli.predict(save(files.rows.drop(columns="debt")), model=files.full)
    with pytest.raises(UsageError, match="--categorical does not agree"):
        squashcli.predict(files.table, model=files.full, categorical="age")
    with pytest.raises(DataError, match='row 3, column "age"'):
        squashcli.predict(save(files.rows[:3].assign(age=[1, 2, "x"]), "x.csv"), model=files.full)
    agreeing = {"response": "bad", "family": "binomial", "positive": "1.0", "ignore": "id"}
    assert squashcli.predict(files.table, model=files.full, **agreeing).summary["rows"] == 6000
