"""One-way tables against pandas, the drift gate, and `evaluate` by column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score

import squashcli
from squashcli.columns.spelling import readable
from squashcli.errors import QualityError, UsageError
from tests.support import PREDICTORS, loans, run

BAD = {"response": "bad", "predictors": PREDICTORS}
CLAIMS = {"response": "claims", "exposure": "years", "predictors": PREDICTORS}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("profile")
    loans(20_000).to_parquet(folder / "table.parquet", row_group_size=6000)
    squashcli.moments(folder / "table.parquet", output=folder / "moments.parquet", pool=3000, **BAD)
    return folder


def groups_of(result, column):
    return result.table.to_pandas().query("column == @column").set_index("group")


def in_bands(values, groups):
    """The values cut where the groups' names say."""
    edges = [float(name.split(", ")[1][:-1]) for name in groups if name != "(missing)"]
    return pd.cut(values, [-np.inf, *edges], labels=False).fillna(len(edges))


def information_value(groups, y):
    shares = pd.crosstab(groups, y, normalize="columns")
    return ((shares[1] - shares[0]) * np.log(shares[1] / shares[0])).sum()


def test_a_moments_file_gives_the_tables_own_figures(folder):
    rows, result = loans(20_000), squashcli.profile(folder / "moments.parquet")
    for column in PREDICTORS:
        found = groups_of(result, column)
        keys = rows.region if column == "region" else in_bands(rows[column], found.index)
        assert_allclose(found.weight, rows.groupby(keys).size())
        assert_allclose(found.response_mean, rows.groupby(keys).bad.mean())
        assert_allclose(found.information_value, information_value(keys, rows.bad))
        assert not found.squash_error.any()
    assert_allclose(groups_of(result, "debt").weight, 2000, rtol=0.06)


@pytest.mark.parametrize("roles", [CLAIMS, {"response": "bad", "trials": "age"}])
def test_the_mean_is_a_rate(folder, roles):
    rows, size = loans(20_000), roles.get("exposure", "age")
    result = squashcli.profile(folder / "table.parquet", by="region,cut(debt, 0.1, 0.5)", **roles)
    for column, keys in {
        "region": rows.region,
        "debt": pd.cut(rows.debt, [-1, 0.1, 0.5, 1]),
    }.items():
        sums = rows.groupby(keys, observed=True)[[roles["response"], size]].sum()
        assert_allclose(groups_of(result, column).response_mean, sums.iloc[:, 0] / sums[size])


def test_classes_get_a_share_each(folder):
    rows = loans(20_000)
    found = squashcli.profile(folder / "table.parquet", response="grade", by="region").table
    expected = pd.crosstab(rows.region, rows.grade, normalize="index")
    assert_allclose(found.select(["share_A", "share_B", "share_C"]).to_pandas(), expected)


@pytest.mark.parametrize("source", ["squash", "pool"])
def test_estimates_come_with_true_errors(folder, tmp_path, source):
    rows, pool = loans(20_000), folder / "moments.parquet"
    misses = []
    for seed in range(4 if source == "squash" else 1):  # one squash's figure varies by 0.2
        path = pool if source == "pool" else tmp_path / f"{seed}.parquet"
        if source == "squash":
            squashcli.squash(pool, rows=800, seed=seed, output=path)
        found = groups_of(squashcli.profile(path, by="bands(years, 30)"), "years")
        means = rows.groupby(in_bands(rows.years, found.index)).bad.mean().to_numpy()
        misses += list((found.response_mean - means) / found.squash_error)
    assert 0.6 < np.sqrt(np.mean(np.square(misses))) < 1.6
    assert found.weight.sum() == pytest.approx(20_000)


def gate(folder, day, tmp_path, **options):
    day.to_csv(tmp_path / "day.csv", index=False)
    against = folder / "moments.parquet"
    return squashcli.profile(tmp_path / "day.csv", against=against, max_drift=0.1, **options)


def test_the_index_is_the_usual_one(folder, tmp_path):
    old, day = loans(20_000), loans(5000, 1).assign(age=lambda rows: rows.age + 2)
    found = {own["column"]: own["psi"] for own in gate(folder, day, tmp_path).summary["columns"]}
    edges = [-np.inf, *old.age.quantile(np.arange(1, 10) / 10, interpolation="lower"), np.inf]
    a, b = (pd.cut(own.age, edges).value_counts(normalize=True) for own in (old, day))
    assert found["age"] == pytest.approx(((a - b) * np.log(a / b)).sum())
    assert found.keys() == {*PREDICTORS, "bad"}


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("income", lambda day: day.assign(income=day.income * 1000)),
        ("region", lambda day: day[day.region != "west"]),
        ("region", lambda day: day.assign(region=day.region.str.upper())),
        ("region", lambda day: day.assign(region=None)),
        ("debt", lambda day: day.assign(debt=None)),
        ("debt", lambda day: day.drop(columns="debt")),
    ],
)
def test_the_gate_names_the_column(folder, tmp_path, column, change):
    outputs = {"output": tmp_path / "drift.csv", "report": tmp_path / "drift.html"}
    outputs = outputs if column == "income" else {}
    with pytest.raises(QualityError, match=f':\n  "{column}": [^\n]*$'):
        gate(folder, change(loans(5000, 1)), tmp_path, **outputs)
    assert [path.exists() for path in outputs.values()] in ([], [False, True])


def test_rare_levels_pass_and_a_unit_among_zeros_does_not(tmp_path):
    def day(rows, seed, unit=1):
        rng, path = np.random.default_rng(seed), tmp_path / f"{seed}.parquet"
        paid = rng.lognormal(size=rows) * (rng.random(rows) < 0.08) * unit
        shop = [f"s{own}" for own in rng.zipf(1.1, rows) % 900]
        pd.DataFrame({"shop": shop, "paid": paid}).to_parquet(path)
        return path

    squashcli.moments(day(30_000, 0), output=(against := tmp_path / "moments.parquet"))
    for seed in range(1, 9):
        columns = squashcli.profile(day(5000, seed), against=against).summary["columns"]
        assert max(own["psi"] for own in columns) < 0.04
    with pytest.raises(QualityError, match="paid"):
        squashcli.profile(day(5000, 9, 100), against=against, max_drift=0.1)


def test_a_quiet_gate_that_passes_says_nothing(folder):
    path = folder / "moments.parquet"
    done = run("profile", path, "--against", path, "--max-drift", "0.1", "-q")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_drift": 0.1}, "--against"),
        ({"by": "agee"}, "Did you mean"),
        ({"by": "bands(region, 3)"}, "labels"),
        ({"by": "log(age)"}, "--by takes"),
        ({"response": "claims"}, "moments"),
    ],
)
def test_refusals(folder, options, message):
    with pytest.raises(UsageError, match=message):
        squashcli.profile(folder / "moments.parquet", **options)


def test_evaluate_by_column_and_a_score_beside_the_model(folder, tmp_path):
    model, scored = tmp_path / "model.parquet", tmp_path / "scored.parquet"
    squashcli.fit(folder / "table.parquet", output=model, **CLAIMS)
    squashcli.predict(folder / "table.parquet", model=model, output=scored)
    rows, by = pd.read_parquet(scored), ["grade", "age"]
    result = squashcli.evaluate(scored, model=model, score="prediction", by=by, categorical="age")
    own, other = ({**record, "model": 0} for record in result.summary["models"])
    assert own == pytest.approx(other, abs=1e-6)
    assert own["mean_deviance"] == pytest.approx(
        mean_poisson_deviance(rows.claims, rows.prediction)
    )
    for column in by:
        found = result.table.to_pandas().query("column == @column and model == 'prediction'")
        expected = rows.groupby(column)[["claims", "prediction", "years"]].sum()
        assert_allclose(found[["actual", "expected", "exposure"]], expected)


def test_evaluate_scores_without_a_model(folder):
    rows = loans(20_000)
    result = squashcli.evaluate(folder / "table.parquet", response="bad", score="score,debt")
    ranks, chances = result.summary["models"]
    assert ranks["deviance"] is None
    assert ranks["gini"] == pytest.approx(2 * roc_auc_score(rows.bad, rows.score) - 1)
    assert ranks["ks"] == pytest.approx(ks_2samp(*(own for _, own in rows.groupby("bad").score))[0])
    assert chances["mean_deviance"] == pytest.approx(2 * log_loss(rows.bad, rows.debt), rel=1e-3)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("cut(age, 30, 65)[(30, 65]]", "age[over 30 to 65]"),
        ("bands(`a b`, 4):region[(-inf, -1.5]:west]", "`a b`:region[up to -1.5:west]"),
        ("(2011-07-01, inf]", "over 2011-07-01"),
        ("region[(1, 2]]", "region[(1, 2]]"),
        ("cut(day, 366)[(366, inf]]", "day[over 1971-01-02]"),
    ],
)
def test_bands_print_in_words(name, shown):
    assert readable(name, dates=["day"]) == shown


def test_new_rows_without_an_outcome_are_held_against_a_filtered_baseline(tmp_path):
    rows = loans(3000)
    options = {"where": "grade <> 'C'", "derive": {"lost": "grade = 'B'", "old": "age > 60"}}
    baseline = squashcli.moments(
        rows, response="lost", predictors="old,debt", output=tmp_path / "m.parquet", **options
    )
    result = squashcli.profile(rows.drop(columns="grade"), against=baseline, max_drift=0.1)
    assert {own["column"] for own in result.summary["columns"]} == {"old", "debt"}
    assert sum("is not applied" in note for note in result.summary["notes"]) == 2
