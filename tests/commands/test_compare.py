import itertools
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.metrics import log_loss, roc_auc_score

import squashcli
from squashcli.errors import QualityError, UsageError
from squashcli.options.table import METHODS
from squashcli.tables.formats.parquet.table import ParquetTable
from tests.support import loans, run

PREDICTORS = ["age", "debt", "region"]
BAD = {"response": "bad", "predictors": PREDICTORS}
QUICK = {"sizes": 300, "methods": "random", "seeds": 1}
LOG = sm.families.links.Log()


@pytest.fixture(scope="module")
def table():
    return loans(8000)


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("compare") / "loans.parquet"
    table.to_parquet(path)
    return path


def fitted(formula, rows, family, exposure=None):
    weights = rows.get("squash_weight")
    model = smf.glm(formula, rows, family=family, var_weights=weights, exposure=rows.get(exposure))
    return model.fit(scale=1.0, tol=1e-12)


@pytest.mark.parametrize(
    ("response", "family", "options"),
    [
        ("bad", sm.families.Binomial(), {}),
        ("claims", sm.families.Poisson(), {"exposure": "years"}),
        ("amount", sm.families.Gamma(LOG), {"family": "gamma"}),
        ("score", sm.families.Gaussian(), {}),
    ],
)
def test_each_seed_is_the_real_squash_as_statsmodels_measures_it(
    table, path, response, family, options
):
    options = {"response": response, "predictors": PREDICTORS, "pool": 2000, **options}
    formula = f"{response} ~ age + debt + region + debt:age"
    result = squashcli.compare(
        path, formula=formula, sizes=300, methods="el", seed=3, seeds=2, **options
    )
    whole = fitted(formula, table, family, options.get("exposure"))
    scores = whole.model.score_obs(whole.params, scale=1.0)
    hessian = -whole.model.hessian(whole.params, scale=1.0, observed=True)
    one_row = np.trace(np.linalg.solve(hessian, scores.T @ scores))
    assert result.summary["table_loss"] == pytest.approx(whole.deviance / len(table))
    assert result.table["seed"].to_pylist() == [3, 4]
    for record in result.table.to_pylist():
        small = squashcli.squash(path, rows=300, method="el", seed=record["seed"], **options).table
        own = fitted(formula, small.to_pandas(), family, options.get("exposure"))
        mean = whole.model.predict(own.params)
        excess = (family.deviance(table[response], mean) - whole.deviance) / len(table)
        assert record["excess_loss"] == pytest.approx(excess, rel=0.01)
        assert record["gain"] == pytest.approx(one_row / excess / 300, rel=0.01)
        auc = roc_auc_score(table.bad, mean) if response == "bad" else None
        assert record["auc"] == pytest.approx(auc, abs=2e-5)


def test_distance_is_between_standardised_coefficients(table, path):
    options = {"response": "score", "predictors": ["age", "debt"]}
    small = squashcli.squash(path, rows=300, method="random", **options).table.to_pandas()
    formula = (
        f"score ~ I((age - {table.age.mean()}) / {table.age.std()})"
        f" + I((debt - {table.debt.mean()}) / {table.debt.std()})"
    )
    gap = smf.ols(formula, small).fit().params - smf.ols(formula, table).fit().params
    (cell,) = squashcli.compare(path, **QUICK, **options).summary["medians"]
    assert cell["distance"] == pytest.approx(np.linalg.norm(gap), rel=1e-3)


@pytest.mark.parametrize("response", ["bad", "grade"])
def test_a_random_sample_has_a_gain_near_one(path, response):
    options = {"response": response, "predictors": PREDICTORS}
    (cell,) = squashcli.compare(path, **QUICK | {"seeds": 20}, **options).summary["medians"]
    assert 0.6 < cell["gain"] < 1.7


def test_the_smallest_size_that_is_enough(path):
    summary = squashcli.compare(path, sizes="8000,400,200", seeds=1, **BAD).summary
    assert summary["smallest_enough"] == {"auto": 200, "random": 8000}
    for cell in summary["medians"]:
        assert cell["enough"] == (cell["gain"] >= 8000 / cell["rows"])


def test_every_method_is_measured(path):
    cells = squashcli.compare(path, **QUICK | {"methods": METHODS}, **BAD).summary["medians"]
    assert [cell["method"] for cell in cells if cell["gain"] > 0] == list(METHODS)


def test_more_cells_cost_no_more_reads(path, monkeypatch):
    reads, pieces = itertools.count(), ParquetTable.pieces
    monkeypatch.setattr(ParquetTable, "pieces", lambda *given: (next(reads), pieces(*given))[1])
    squashcli.compare(path, pool=2000, **QUICK, **BAD)
    one = next(reads)
    squashcli.compare(path, pool=2000, sizes="200,300,400", methods="el,random", seeds=1, **BAD)
    assert next(reads) - 1 == 2 * one <= 20


def test_a_failed_cell_is_reported_and_fails_only_the_gate(path, tmp_path):
    options = {"sizes": "6,1000", "methods": "el", "seeds": 2, **BAD}
    result = squashcli.compare(path, report=tmp_path / "r.html", min_gain=0.1, **options)
    small, large = result.summary["medians"]
    assert (small["failed"], small["gain"], small["enough"], large["failed"]) == (2, None, False, 0)
    assert "cannot be met" in result.table["failure"][0].as_py()
    assert "el at 6 rows failed with 2 of 2 seeds" in (tmp_path / "r.html").read_text()
    with pytest.raises(QualityError, match="every seed"):
        squashcli.compare(path, min_gain=0.1, plot=tmp_path / "p.png", **options | {"sizes": 6})


def test_the_gate_exits_3_and_leaves_no_target(table, tmp_path):
    flags = ["--response", "bad", "--formula", "age", "--methods", "random", "--seeds", 1]
    flags += ["-o", output := tmp_path / "out.parquet", "--json", "--min-gain"]
    text = table[["age", "bad"]].to_csv(index=False)
    done = run("compare", "-", *flags, 1e5, input=text)
    assert (done.returncode, output.exists()) == (3, False)
    assert "random at 2,000 rows has a gain of" in done.stderr
    done = run("compare", "-", *flags, 0.01, input=text)
    assert json.loads(done.stdout)["medians"] == squashcli.show(output).summary["medians"]


def test_one_holdout_serves_every_seed(table, path, tmp_path):
    options = {"holdout": 0.3, "holdout_output": tmp_path / "held.parquet", **BAD}
    result = squashcli.compare(path, sizes=8000, methods="random", seeds=2, **options)
    held = pd.read_parquet(tmp_path / "held.parquet")
    whole = fitted(
        "bad ~ age + debt + region", table[~table.id.isin(held.id)], sm.families.Binomial()
    )
    chances = whole.predict(held)
    assert result.summary["table_loss"] == pytest.approx(2 * log_loss(held.bad, chances), rel=1e-5)
    assert result.summary["table_auc"] == pytest.approx(roc_auc_score(held.bad, chances), abs=5e-5)
    assert max(result.table["distance"].to_pylist()) < 1e-6


def test_a_weight_of_two_is_a_repeated_row(table, tmp_path):
    counts = 1 + np.arange(len(table)) % 2
    table.assign(count=counts).to_parquet(tmp_path / "weighted.parquet")
    table.loc[table.index.repeat(counts)].to_parquet(tmp_path / "repeated.parquet")
    weighted = squashcli.compare(tmp_path / "weighted.parquet", weights="count", **QUICK, **BAD)
    repeated = squashcli.compare(tmp_path / "repeated.parquet", **QUICK, **BAD)
    assert weighted.summary["total_weight"] == repeated.summary["rows"]
    for key in ("table_loss", "table_auc"):
        assert weighted.summary[key] == pytest.approx(repeated.summary[key], rel=1e-6)


def test_a_formula_is_kept_from_the_squash_unless_it_is_matched(path):
    options = {"formula": "age + years", "sizes": 300, "methods": "el", "seeds": 1}
    options |= {"response": "score", "predictors": "age"}
    told, untold = (
        squashcli.compare(path, match=match, **options).summary["medians"][0]["gain"]
        for match in (["years", "age^2", "years^2", "age:years"], None)
    )
    assert told > 1e4 > 1e3 > untold


def test_what_cannot_work_is_refused(path, tmp_path):
    with pytest.raises(UsageError, match="--response"):
        squashcli.compare(path)
    with pytest.raises(UsageError, match="--strata cannot be used with --methods random"):
        squashcli.compare(path, strata="region", **QUICK, **BAD)
    squashcli.moments(path, output=tmp_path / "moments.parquet", **BAD)
    with pytest.raises(UsageError, match="needs the table"):
        squashcli.compare(tmp_path / "moments.parquet")
