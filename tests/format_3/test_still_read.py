"""Files of format version 3, which every later release must go on reading."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import squashcli
from tests.format_3.write import MODELS, ROLES
from tests.reading import save

HERE = Path(__file__).parent
TABLE = pd.read_csv(HERE / "table.csv")


def test_the_moments_keep_their_kind_of_weight_and_merge_with_new_ones(tmp_path):
    files = [HERE / "moments.parquet", tmp_path / "new.parquet"]
    assert squashcli.show(files[0]).summary["format_version"] == 3
    squashcli.moments(save(tmp_path / "t.csv", TABLE[:100]), output=files[1], **ROLES)
    small = squashcli.squash(files, rows=150)
    total = TABLE.years.sum() + TABLE.years[:100].sum()
    assert sum(small.table["squash_weight"].to_pylist()) == pytest.approx(total)
    assert squashcli.fit(small).summary["weight_kind"] == "variance"


@pytest.mark.parametrize("name", MODELS)
def test_the_squash_still_gives_its_models(name):
    found = squashcli.fit(HERE / "squash.parquet", **MODELS[name]).table.to_pandas()
    wanted, columns = pd.read_parquet(HERE / f"{name}.parquet"), ["estimate", "low", "high"]
    np.testing.assert_allclose(found[columns], wanted[columns], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("name", [*MODELS, "exact/robust"])
def test_a_model_keeps_its_predictions_and_its_rating_table(name):
    model = HERE / f"{name}.parquet"
    found = squashcli.predict(HERE / "table.csv", model=model).table["prediction"][:20]
    np.testing.assert_allclose(found, pd.read_csv(HERE / "predictions.csv")[name], rtol=1e-9)
    columns = ["weight", "ratio", "low", "high"]
    rated = squashcli.show(model, as_="table").table.to_pandas()[columns]
    wanted = pd.read_csv(HERE / "ratings.csv", index_col="model").loc[name, columns]
    np.testing.assert_allclose(rated, wanted, rtol=1e-9)


def test_a_model_is_refitted_with_the_errors_that_it_had():
    summary = squashcli.refit(HERE / "table.csv", model=HERE / "exact/robust.parquet").summary
    assert summary["models"][0]["errors"] == "clustered by shop"
