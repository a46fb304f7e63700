"""The pilot: on a table fifty times the pool, the squash's fit is the table's."""

import functools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm

import squashcli
from squashcli import UsageError
from squashcli.scan import pieces
from squashcli.sums.pilot import GIVEN
from tests.reading import save, small_pieces, stored
from tests.support import loans

ROWS, POOL = 100_000, 2000
PREDICTORS = ["age", "debt", "region"]
GAMMA = sm.families.Gamma(sm.families.links.Log())
# The options of the squash, and the family in statsmodels of the response that is judged.
MODELS = {
    "binomial": ({"response": "bad"}, "bad", sm.families.Binomial()),
    "poisson": ({"response": "claims", "exposure": "years"}, "claims", sm.families.Poisson()),
    "gamma": ({"response": "amount", "family": "gamma"}, "amount", GAMMA),
    "trials": ({"response": "hits", "trials": "tries"}, "hits", sm.families.Binomial()),
    "also": ({"response": "score", "also": ["response=amount,family=gamma"]}, "amount", GAMMA),
}


@functools.cache
def table():
    frame, rng = loans(ROWS).drop(columns=["id", "income", "grade"]), np.random.default_rng(1)
    tries = rng.integers(1, 9, ROWS)
    hits = rng.binomial(tries, 1 / (1 + np.exp(0.02 * frame.age - 3 * frame.debt)))
    return frame.assign(tries=tries, hits=hits)


def fit(frame, model):
    options, response, family = MODELS[model]
    x = np.c_[
        frame.age, frame.debt, frame.region.to_numpy(str)[:, None] == ["east", "west", "north"]
    ]
    y, weights = frame[response], frame.get("squash_weight", np.ones(len(frame)))
    if "trials" in options:
        y, weights = y / frame.tries, weights * frame.tries
    exposure = frame.years if "exposure" in options else None
    return sm.GLM(y, sm.add_constant(x), family, exposure=exposure, var_weights=weights).fit()


@functools.cache
def whole_fit(model):
    found = fit(table(), model)
    return found.params, np.linalg.inv(found.cov_params())


def distance(result, model):
    """The root mean square error of the coefficients, in the table's standard errors."""
    wanted, precision = whole_fit(model)
    error = fit(result.table.to_pandas(), model).params - wanted
    return np.sqrt(error @ precision @ error / len(error))


def options_of(model, **more):
    return MODELS[model][0] | {"predictors": PREDICTORS, "pool": POOL} | more


@pytest.fixture
def sorted_file(tmp_path, monkeypatch):
    small_pieces(monkeypatch, parquet_rows=5000)
    return save(tmp_path / "t.parquet", table().sort_values("age"), row_group_size=5000)


@pytest.mark.parametrize("model", MODELS)
def test_a_sorted_table_is_as_good_as_itself(sorted_file, model):
    assert distance(squashcli.squash(sorted_file, rows=600, **options_of(model)), model) < 0.3


def test_without_a_pilot_the_pool_sets_a_ceiling(sorted_file, monkeypatch):
    monkeypatch.setattr("squashcli.sums.moments.needs_pilot", lambda roles: False)
    assert distance(squashcli.squash(sorted_file, rows=600, **options_of("gamma")), "gamma") > 0.6


def test_a_stream_fits_its_pilot_as_it_goes():
    rows = pa.Table.from_pandas(table())
    stream = pa.RecordBatchReader.from_batches(rows.schema, rows.to_batches(2000))
    assert distance(squashcli.squash(stream, rows=600, **options_of("gamma")), "gamma") < 0.3


def test_days_that_each_fit_in_the_pool_get_a_pilot_in_the_merge():
    days = [table()[start : start + 10_000] for start in range(0, ROWS, 10_000)]
    parts = [squashcli.moments(day, **options_of("gamma", pool=10_000)) for day in days]
    assert not any("squash_pilot" in part.table.column_names for part in parts)
    merged = squashcli.merge(parts)
    assert "squash_pilot" in merged.table.column_names
    assert distance(squashcli.squash(merged, rows=600), "gamma") < 0.15


def test_a_tenth_at_most_is_read_twice_and_threads_change_no_byte(sorted_file, monkeypatch):
    counts, load = [], pieces.load_selected

    def counted(*arguments):
        found = load(*arguments)
        counts.append(found[0].num_rows)
        return found

    monkeypatch.setattr(pieces, "load_selected", counted)
    files = [sorted_file.with_name(f"{threads}.parquet") for threads in (1, 7)]
    for file in files:
        squashcli.moments(sorted_file, output=file, **options_of("poisson", threads=int(file.stem)))
    assert ROWS < sum(counts) / 2 <= 1.1 * ROWS
    assert files[0].read_bytes() == files[1].read_bytes()


def test_a_given_pilots_residuals_are_summed_exactly(tmp_path):
    frame, roles = table()[:6000], MODELS["poisson"][0] | {"predictors": PREDICTORS}
    model = squashcli.fit(frame[:3000], **roles)
    squashcli.moments(frame, pilot=model, pool=500, output=tmp_path / "m.parquet", **roles)
    x = np.c_[frame.age, frame.debt, pd.get_dummies(frame.region)].astype(float)
    theirs = sm.GLM(
        frame.claims[:3000], x[:3000], sm.families.Poisson(), exposure=frame.years[:3000]
    )
    residuals = frame.claims - theirs.fit(tol=1e-12).predict(x, exposure=frame.years)
    moments = stored(tmp_path / "m.parquet")
    (key,) = (name for name in moments.sums.pilots if name.startswith(GIVEN))
    sums = moments.sums.select(["age", "debt", key], []).about(np.zeros(3))
    wanted = np.c_[np.ones(6000), x[:, :2]].T @ residuals
    np.testing.assert_allclose(sums.gram.sum(0)[:3, 3], wanted, rtol=1e-4)
    assert np.isin(moments.pool.pilot[key].round(3), residuals.round(3)).mean() > 0.99


def test_a_poor_pilot_does_no_harm(sorted_file):
    wrong = table()[:300].assign(age=lambda frame: 110 - frame.age, debt=lambda f: f.debt / 30)
    model = squashcli.fit(wrong, **MODELS["gamma"][0], predictors=PREDICTORS)
    result = squashcli.squash(sorted_file, rows=600, pilot=model, **options_of("gamma"))
    assert distance(result, "gamma") < 0.3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"response": "bad"}, 'its --response is "amount"'),
        ({"response": "amount", "family": "gaussian"}, "its family is gamma"),
    ],
)
def test_a_pilot_of_another_model_is_refused(options, message):
    model = squashcli.fit(table()[:300], **MODELS["gamma"][0], predictors=PREDICTORS)
    with pytest.raises(UsageError, match=message):
        squashcli.moments(table()[:300], pilot=model, **options)
