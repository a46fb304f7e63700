"""Files of format version 2, which every later release must go on reading."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import squashcli
from tests.format_2.write import MODELS, ROLES
from tests.reading import save

HERE = Path(__file__).parent
TABLE = pd.read_csv(HERE / "table.csv")
HELD = pd.read_parquet(HERE / "holdout.parquet")
KEPT = TABLE[(TABLE.age < 85) & ~TABLE.amount.add(TABLE.debt).isin(HELD.amount + HELD.debt)]


@pytest.mark.parametrize("kind", ["moments", "squash", "holdout", "profile", "model"])
def test_each_file_is_shown(kind):
    summary = squashcli.show(HERE / f"{kind.replace('model', 'glm')}.parquet").summary
    assert (summary["kind"], summary["format_version"]) == (kind, 2)


def totals(rows, weights):
    return weights @ np.c_[np.ones(len(rows)), rows.claims, rows.years, rows.region == "north"]


@pytest.mark.parametrize("name", ["moments", "squash"])
def test_moments_and_a_squash_still_stand_for_their_table(name):
    small = squashcli.squash(HERE / f"{name}.parquet", rows=120).table.to_pandas()
    found = totals(small, small.squash_weight)
    np.testing.assert_allclose(found, totals(KEPT, np.ones(len(KEPT))), rtol=1e-3)


def test_the_sums_by_band_are_still_exact():
    found = squashcli.profile(HERE / "moments.parquet", by="cut(age, 40)").table.to_pandas()
    wanted = KEPT.groupby(KEPT.age > 40)[["claims", "years"]].sum()
    np.testing.assert_allclose(found.response_mean, wanted.claims / wanted.years)


def test_old_moments_merge_with_new_and_know_their_own_data(tmp_path):
    files = [HERE / "moments.parquet", tmp_path / "new.parquet"]
    new = squashcli.moments(save(tmp_path / "t.csv", TABLE[:100]), output=files[1], **ROLES)
    assert squashcli.merge(files).summary["rows_in"] == len(KEPT) + new.summary["rows_in"]
    squashcli.moments(HERE / "table.csv", output=files[1], **ROLES)
    with pytest.raises(squashcli.DataError, match="the same data"):
        squashcli.merge(files)


@pytest.mark.parametrize("name", ["glm", "tweedie", "severity"])
def test_the_squash_still_gives_its_models(name):
    found = squashcli.fit(HERE / "squash.parquet", **MODELS[name]).table.to_pandas()
    wanted = pd.read_parquet(HERE / f"{name}.parquet")
    assert found.term.tolist() == wanted.term.tolist()
    columns = ["estimate", "std_error", "squash_error"]
    np.testing.assert_allclose(found[columns], wanted[columns], rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_still_predicts_what_it_did(name):
    if name == "trees":
        pytest.importorskip("lightgbm")
    found = squashcli.predict(HERE / "table.csv", model=HERE / f"{name}.parquet").table
    wanted = pd.read_csv(HERE / "predictions.csv")[name]
    np.testing.assert_allclose(found["prediction"][:20], wanted, rtol=1e-9)


def test_a_model_still_finds_its_holdout():
    model = HERE / "glm.parquet"
    found = squashcli.evaluate(HERE / "table.csv", model=model, holdout=0.2).summary
    wanted = squashcli.evaluate(HERE / "holdout.parquet", model=model).summary
    assert found["models"][0]["deviance"] == pytest.approx(wanted["models"][0]["deviance"])


def test_a_model_is_refitted_and_exported(tmp_path):
    squashcli.refit(HERE / "table.csv", model=HERE / "severity.parquet", output=tmp_path)
    severity = {"response": "amount", "family": "gamma", "exposure": None, "also": None}
    wanted = squashcli.fit(HERE / "table.csv", **ROLES | severity)
    found = pd.read_parquet(tmp_path / "severity.parquet")
    np.testing.assert_allclose(found.estimate, wanted.table["estimate"], rtol=1e-6)
    sql = squashcli.show(HERE / "glm.parquet", as_="sql").summary["sql"]
    scored = duckdb.from_df(TABLE[:20]).project(f"{sql} AS p").df().p
    np.testing.assert_allclose(scored, pd.read_csv(HERE / "predictions.csv").glm, rtol=1e-9)
