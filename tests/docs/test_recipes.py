"""The code of docs/recipes.md, held against the same work on the whole table."""

import contextlib
import hashlib
import io
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import squashcli
from tests import servers
from tests.support import loans, run

PAGE = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text()
TABLE = loans(12_000)


def code(heading):
    return re.search(rf"(?ms)^#+ {heading}$.*?^```\w+\n(.*?)^```", PAGE)[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    TABLE.to_parquet(folder / "loans.parquet")
    run(*shlex.split(code("Using a squash"))[1:], cwd=folder).check_returncode()
    pd.read_parquet(folder / "small.parquet").to_csv(folder / "small.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def full():
    return smf.logit("bad ~ age + debt + region", TABLE).fit(disp=False)


def python(heading, folder):
    names = {}
    with contextlib.chdir(folder):
        exec(code(heading), names)
    return names


def assert_fits_as(small, full):
    found = squashcli.fit(small).table.to_pandas().set_index("term").estimate
    assert ((found - full.params).abs() / full.bse)[["age", "debt"]].max() < 0.1


def test_pandas_and_polars(folder, full):
    scored = python("pandas and Polars", folder)["scored"]
    assert_allclose(scored["prediction"], full.predict(), atol=0.003)


def test_a_join(folder):
    regions = pd.DataFrame({"region": ["north", "south", "west"], "rent": [5.5, 7, 11]})
    regions.to_csv(folder / "regions.csv", index=False)
    run(*shlex.split(code("A join").replace("\\\n", ""))[1:], cwd=folder).check_returncode()
    joined = smf.logit("bad ~ age + debt + rent", TABLE.merge(regions)).fit(disp=False)
    assert_fits_as(folder / "joined.parquet", joined)


def test_postgresql(folder, full, monkeypatch):
    with servers.postgresql() as url:
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(url, autocommit=True) as database, database.cursor() as cursor:
            cursor.adbc_ingest("loans", pa.table(TABLE))
            cursor.execute("ALTER TABLE loans ALTER debt TYPE numeric(9, 4)")
            monkeypatch.setenv("DATABASE_URL", url)
            assert_fits_as(python("PostgreSQL", folder)["small"], full)

            cursor.execute(
                "SELECT age, md5(id)::uuid AS key, age * interval '1 hour' AS wait,"
                " 1e19 + age AS card, jsonb_build_object('a', age) AS more FROM loans LIMIT 50"
            )
            row = squashcli.squash(cursor.fetch_record_batch(), rows=50).table.to_pylist()[0]
            assert row["key"].hex == hashlib.md5(b"0000000").hexdigest()
            assert row["wait"].total_seconds() == 3600 * row["age"]
            assert int(row["card"]) == 10**19 + row["age"]

            # The server ends the session in the middle of the rows.
            cursor.execute(
                "SELECT i % 7 AS x, repeat('a', 500) AS note, CASE WHEN i = 50000 THEN"
                " pg_terminate_backend(pg_backend_pid()) END FROM generate_series(1, 90000) i"
            )
            with pytest.raises(squashcli.DataError, match="broke off after"):
                squashcli.moments(cursor.fetch_record_batch())


def test_statsmodels(folder, full):
    found = python("statsmodels", folder)["coefficients"]
    assert ((found - full.params).abs() < 0.1 * full.bse).all()


def test_scikit_learn(folder, full):
    made = python("scikit-learn", folder)
    found = made["model"].predict_proba(made["x"])[:, 1]
    assert_allclose(found, full.predict(made["small"]), atol=0.003)


def test_cross_validation(folder, full):
    scores = python("Cross-validation", folder)["scores"]
    assert len(scores) == 4
    assert -scores.mean() == pytest.approx(log_loss(TABLE.bad, full.predict()), rel=0.005)


def test_lightgbm(folder, full):
    model = python("LightGBM", folder)["model"]
    found = model.predict(TABLE[model.feature_name()].astype({"region": "category"}))
    assert found.mean() == pytest.approx(TABLE.bad.mean(), rel=0.05)
    assert np.corrcoef(found, full.predict())[0, 1] > 0.85


def test_optbinning(folder):
    from optbinning import OptimalBinning

    made = python("optbinning", folder)
    binning, table = made["binning"], made["binning"].binning_table.build()
    bands = TABLE.groupby(np.digitize(TABLE.debt, binning.splits)).bad
    # The search favours cuts at which the squash errs, so a narrow bin may be further off.
    assert_allclose(table["Count"].iloc[: len(bands)], bands.size(), atol=0.01 * len(TABLE))
    gaps = np.abs(table["Event rate"].iloc[: len(bands)].to_numpy() / bands.mean() - 1)
    assert np.average(gaps, weights=bands.size()) < 0.05
    best = OptimalBinning(max_n_bins=5, min_bin_size=0.05).fit(TABLE.debt, TABLE.bad)
    chosen = OptimalBinning(user_splits=binning.splits).fit(TABLE.debt, TABLE.bad)
    kept, most = (b.binning_table.build().IV["Totals"] for b in (chosen, best))
    assert kept > 0.85 * most
    terms = made["model"].table["term"].to_pylist()
    assert sum(term.startswith("cut(debt") for term in terms) == len(binning.splits)


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r(folder, full):
    (folder / "fit.R").write_text(code("R"))
    printed = subprocess.check_output(["Rscript", "fit.R"], cwd=folder, text=True)
    order = [0, 4, 5, 1, 2, 3]  # statsmodels puts labels first
    found = pd.read_csv(io.StringIO(printed)).x.to_numpy()
    assert (np.abs(found - full.params.iloc[order]) < 0.1 * full.bse.iloc[order]).all()


def test_duckdb(folder):
    with contextlib.chdir(folder):
        found = duckdb.sql(code("DuckDB")).df().set_index("region")
    assert_allclose(found, TABLE.groupby("region").bad.agg(["size", "mean"]), rtol=1e-4)
