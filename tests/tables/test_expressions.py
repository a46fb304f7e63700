import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli import DataError, UsageError
from squashcli.files.metadata import footer_metadata
from squashcli.tables.expressions.parser import parse_expression
from tests.support import loans

JOB = {
    "where": "status in ('paid', 'lost')",
    "derive": {"lost": "status = 'lost'", "days": "issued - opened", "load": "debt * days / 365"},
    "holdout_where": "issued >= '2021-07-01'",
    "response": "lost",
    "predictors": "age,income,days,load,region",
}


@pytest.fixture(scope="module")
def raw():
    table, rng = loans(6000), np.random.default_rng(1)
    issued = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 730, 6000), "D")
    status = np.where(table.bad == 1, "lost", "paid")
    return table[["age", "income", "debt", "region"]].assign(
        status=np.where(rng.random(6000) < 0.2, "open", status),
        issued=issued.date,
        opened=(issued - pd.to_timedelta(rng.integers(100, 9000, 6000), "D")).date,
    )


def prepared(raw):
    days = (pd.to_datetime(raw.issued) - pd.to_datetime(raw.opened)).dt.days
    return raw.assign(lost=raw.status == "lost", days=days, load=raw.debt * days / 365)


def save(table, path):
    table.to_csv(path, index=False) if path.suffix == ".csv" else table.to_parquet(path)
    return path


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_job_on_raw_rows_equals_one_prepared_in_pandas(raw, tmp_path, suffix):
    ready = prepared(raw)
    done, is_late = ready[ready.status != "open"], ready.issued >= pd.Timestamp("2021-07-01").date()
    source = save(raw, tmp_path / f"raw.{suffix}")
    early = save(done[~is_late[done.index]], tmp_path / "early.parquet")
    late = save(done[is_late[done.index]], tmp_path / "late.parquet")
    small, ours, theirs = (tmp_path / f"{name}.parquet" for name in ("small", "ours", "theirs"))
    summary = squashcli.squash(source, rows=6000, output=small, **JOB).summary
    assert summary["rows_filtered_out"] == len(raw) - len(done)
    assert summary["rows_held_out"] == is_late[done.index].sum()
    fitted = squashcli.fit(small, output=ours).table["estimate"]
    wanted = squashcli.fit(early, response="lost", predictors=JOB["predictors"], output=theirs)
    np.testing.assert_allclose(fitted, wanted.table["estimate"], rtol=1e-6)

    # New rows have no status yet, and every one is scored.
    new = save(raw.drop(columns="status"), tmp_path / f"new.{suffix}")
    scores = squashcli.predict(new, model=ours).table["prediction"]
    everything = save(ready, tmp_path / "ready.parquet")
    wanted = squashcli.predict(everything, model=theirs).table["prediction"]
    np.testing.assert_allclose(scores, wanted, rtol=1e-6)

    judged = squashcli.roc(source, model=ours, holdout_where=JOB["holdout_where"]).summary
    wanted = squashcli.roc(late, model=theirs).summary
    assert judged["rows"] == wanted["rows"]
    assert judged["curves"][0]["auc"] == pytest.approx(wanted["curves"][0]["auc"])
    with pytest.raises(UsageError, match="Its own was --holdout-where"):
        squashcli.evaluate(source, model=ours, holdout_where="issued >= '2021-01-01'")


@pytest.mark.parametrize(
    "text",
    [
        "(select count(*) from read_csv('other.csv')) > 0",
        "exists (from 'other.csv')",
        "read_text('other.csv') is null",
        "1) from 'other.csv' where (true",
        "1); copy (select 1) to 'made.csv'; select (1",
        "1) union select (2",
        "sum(age) > 0",
        "geomean(age) > 0",
        "row_number() over () > 5",
        "unnest([true, false])",
        "columns('age') > 1",
        "random() < 0.5",
        "list_transform([1], lambda x: random())[1] < 0.5",
        "now() > issued",
        "current_date > issued",
        "ago(interval 1 day) > issued",
        "age(issued) > interval 1 day",
        "current_setting('threads') > 1",
        "getenv('HOME') = ''",
        "pg_sleep(1) is null",
        "$1 > 0",
        "",
    ],
)
def test_only_a_repeatable_function_of_one_row_passes(text):
    with pytest.raises(UsageError, match="--where"):
        parse_expression(text, "--where")


def test_ordinary_sql_passes():
    text = (
        "case when nullif(a, 0) between 1 and 2 then year(d) else age(d, e)::varchar::int end"
        ' + list_sum(list_transform(l, lambda v: v * "b c")) -- why'
    )
    names = {parts[0] for parts in parse_expression(text, "--where").references}
    assert names == {"a", "d", "e", "l", "b c"}


def test_a_model_from_a_stranger_runs_nothing(raw, tmp_path):
    source, model = save(raw, tmp_path / "raw.parquet"), tmp_path / "model.parquet"
    squashcli.fit(source, output=model, **JOB)
    text = pq.read_metadata(model).metadata[b"squashcli"]
    forged = json.loads(text.replace(b"issued - opened", b"(from 'raw.parquet' select 1)"))
    table = pq.read_table(model).replace_schema_metadata(footer_metadata("model", forged))
    pq.write_table(table, model)
    with pytest.raises(UsageError, match="subquery"):
        squashcli.predict(source, model=model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "agee > 3"}, 'no column "agee". Did you mean "age"'),
        ({"where": 'status = "paid"'}, "single quotes"),
        ({"where": "age + 1"}, "must be true or false"),
        ({"where": "issued > 'July'"}, "invalid date"),
        ({"where": "age >"}, "syntax error"),
        ({"derive": "x = lower(age)"}, '--derive "x"'),
        ({"derive": "age = age + 1"}, "already"),
        ({"derive": "age >= 3"}, "NAME=EXPR"),
        ({"derive": ["a = b", "b = 1"]}, 'no column "b"'),
        ({"holdout": 0.1, "holdout_where": "true"}, "together"),
    ],
)
def test_a_bad_expression_is_named(raw, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        squashcli.moments(save(raw, tmp_path / "raw.parquet"), **options)


def test_an_error_names_the_row_as_the_file_has_it(tmp_path):
    text = ["skip"] * 20_000 + ["1", "2", "x"]
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"text": text}), path, row_group_size=15_000)
    with pytest.raises(DataError, match="row 20003: --derive"):
        squashcli.moments(path, where="text != 'skip'", derive="n = text::int")
    with pytest.raises(DataError, match='row 20002, column "w"'):
        squashcli.moments(path, where="text in ('1', '2')", derive="w = 1 - text::int", weights="w")


def test_missing_codes_and_nan_are_null_to_an_expression(tmp_path):
    table = pa.table({"x": [1.0, -9.0, float("nan"), 4.0], "k": ["a", "?", "a", "b"]})
    pq.write_table(table, path := tmp_path / "t.parquet")
    result = squashcli.squash(
        path, rows=9, missing="-9,?", derive=["big = x > 2", "known = k is not null"]
    )
    assert result.table["big"].to_pylist() == [False, None, None, True]
    assert result.table["known"].to_pylist() == [True, False, True, True]


def test_a_derived_response_does_not_predict_itself(raw, tmp_path):
    options = {name: JOB[name] for name in ("where", "derive", "response")}
    summary = squashcli.moments(save(raw, tmp_path / "raw.parquet"), **options).summary
    assert summary["left_out"]["status"] == "the response is derived from it"


def test_a_drawn_holdout_is_the_same_under_a_further_filter(raw, tmp_path):
    source = save(raw.assign(row=range(len(raw))), tmp_path / "raw.parquet")
    model, held = tmp_path / "model.parquet", tmp_path / "held.parquet"
    job = JOB | {"holdout_where": None, "holdout": 0.3}
    squashcli.fit(source, output=model, holdout_output=held, **job)
    rows = squashcli.predict(source, model=model, holdout=0.3, where="status = 'lost'").table
    assert rows["row"].to_pylist() == pd.read_parquet(held).query("lost").row.tolist()


def test_moments_of_other_filters_do_not_merge(raw, tmp_path):
    for name, part in {"a": raw[:3000], "b": raw[3000:]}.items():
        source = save(part, tmp_path / f"{name}.csv")
        squashcli.moments(source, where=f"region != '{name}'", output=tmp_path / f"{name}.parquet")
    with pytest.raises(DataError, match="--where"):
        squashcli.merge([tmp_path / "a.parquet", tmp_path / "b.parquet"])


def test_a_config_serves_every_step(raw, tmp_path):
    save(raw, tmp_path / "raw.csv")
    config = tmp_path / "job.yaml"
    config.write_text(
        "input: raw.csv\nwhere: status != 'open'\nderive:\n  lost: status = 'lost'\n"
        "  older: age // 10\nresponse: lost\npredictors: [older, debt]\n"
        "holdout_where: year(issued) = 2021\nsquash: {rows: 300, output: small.csv}\n"
        "fit: {output: model.parquet}\n"
    )
    for step in (squashcli.squash, squashcli.fit):
        step(config=config)
    late = (raw.status != "open") & (pd.to_datetime(raw.issued).dt.year == 2021)
    assert squashcli.roc(config=config).summary["rows"] == late.sum()
    scored = squashcli.predict(tmp_path / "raw.csv", model=tmp_path / "model.parquet").table
    assert scored["older"].to_pylist() == (raw.age // 10).tolist()
