"""Arrow IPC, queries, data frames and results give what the same rows in a file give."""

import datetime as dt
import io
import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather

import squashcli
from squashcli import DataError, UsageError
from squashcli.reporting import Reporter
from squashcli.tables.formats.arrow import table as arrow_table
from squashcli.tables.opening import open_table
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.sources.python_object import Given
from tests.reading import cells, said, save, whole
from tests.support import PREDICTORS, loans, run

FRAME = loans(1500)[["id", *PREDICTORS, "bad"]]
ROWS = pa.Table.from_pandas(FRAME, preserve_index=False)
QUICK = {"rows": 100, "response": "bad", "method": "random"}


def ipc(make=pa.ipc.new_stream, rows=400):
    sink = io.BytesIO()
    with make(sink, ROWS.schema) as writer:
        writer.write_table(ROWS, rows)
    return sink.getvalue()


def reader(rows=70):
    return pa.RecordBatchReader.from_batches(ROWS.schema, iter(ROWS.to_batches(rows)))


def feather_file(path):
    feather.write_feather(ROWS, path, chunksize=333)
    return path


INPUTS = {
    "pandas": lambda folder: {"input": FRAME},
    "polars": lambda folder: {"input": pl.from_arrow(ROWS)},
    "batches": lambda folder: {"input": reader()},
    "relation": lambda folder: {"input": duckdb.connect().from_arrow(ROWS)},
    "query": lambda folder: {"query": f"SET threads = 1; FROM '{folder}/t.parquet'"},
    "feather": lambda folder: {"input": feather_file(folder / "t.feather")},
    "stream": lambda folder: {"input": save(folder / "t.arrows", ipc())},
    "no suffix": lambda folder: {"input": save(folder / "t", ipc(pa.ipc.new_file))},
    "stated": lambda folder: {"input": save(folder / "t.dat", ipc()), "format": "arrow"},
}


@pytest.mark.parametrize("name", INPUTS)
def test_the_squash_and_the_fit_are_those_of_a_parquet_file(tmp_path, name):
    path = save(tmp_path / "t.parquet", FRAME)
    found = squashcli.squash(**INPUTS[name](tmp_path), **QUICK)
    assert found.table.to_pydict() == squashcli.squash(path, **QUICK).table.to_pydict()
    found = squashcli.fit(**INPUTS[name](tmp_path), response="bad", pool=500)
    wanted = squashcli.fit(path, response="bad")
    assert np.allclose(found.table["estimate"], wanted.table["estimate"], rtol=1e-6)


def test_how_a_library_cuts_its_batches_changes_nothing(monkeypatch):
    monkeypatch.setattr(arrow_table, "PIECE_ROWS", 256)
    first, second = (squashcli.squash(reader(rows), **QUICK).table for rows in (7, 1000))
    assert first.equals(second)


def test_a_worker_is_sent_only_the_rows_of_its_piece(monkeypatch):
    monkeypatch.setattr(arrow_table, "PIECE_ROWS", 50)
    table = open_table(find_sources([Given("rows", ROWS)], Reporter()), TYPED, Reporter())
    sent = pickle.dumps(list(table.pieces(Reporter()))[1])
    assert len(sent) < ROWS.nbytes / 5
    assert pickle.loads(sent).read()[0]["id"].equals(ROWS["id"][50:100])


@pytest.mark.parametrize("format", ["arrow", "parquet"])
def test_a_pipe_is_read_in_its_stated_format(tmp_path, format):
    data = save(tmp_path / "t.parquet", FRAME).read_bytes()
    data = data if format == "parquet" else ipc(pa.ipc.new_file)
    done = run("squash", "-", "-n", 2000, "--format", format, input=data, text=False)
    assert pd.read_csv(io.BytesIO(done.stdout)).age.tolist() == FRAME.age.tolist()


def test_a_stream_that_is_cut_anywhere_is_an_error(tmp_path):
    data = ipc()
    messages = pa.ipc.MessageReader.open_stream(source := pa.BufferReader(data))
    ends = [source.tell() for _ in messages]
    for end in [*ends, 9, ends[1] + 4, ends[2] - 100]:
        with pytest.raises(DataError, match=r"t\.arrows broke off"):
            whole(save(tmp_path / "t.arrows", data[:end]))
    with pytest.raises(DataError, match="goes on after the end"):
        whole(save(tmp_path / "t.arrows", data + data))
    with pytest.raises(DataError, match=r"cannot read .*t\.arrow"):
        whole(save(tmp_path / "t.arrow", ipc(pa.ipc.new_file)[:-30]))


@pytest.mark.parametrize("command", [squashcli.moments, squashcli.fit])
def test_a_library_that_fails_late_is_an_error_and_nothing_is_written(tmp_path, command):
    def batches():
        yield from ROWS.to_batches() * 10
        raise ConnectionError("the server went away")

    output = tmp_path / "out.parquet"
    stream = pa.RecordBatchReader.from_batches(ROWS.schema, batches())
    with pytest.raises(DataError, match=r"broke off after 15,000 rows.*the server went away"):
        command(stream, response="bad", output=output)
    query = "SELECT i % 2 bad, if(i < 900_000, i % 7, error('late')) x FROM range(1e6::INT) t(i)"
    with pytest.raises(DataError, match=r"the query.*late"):
        command(query=query, response="bad", output=output)
    assert not output.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query": "SELECT nothing FROM range(3)"}, '--query: .*"nothing" .*not found'),
        ({"query": "CREATE TABLE t (x INT)"}, "must end with a SELECT"),
        ({"query": "SELECT 1", "input": "t.csv"}, "takes the place of INPUT"),
        ({"query": "SELECT 1", "delimiter": ";"}, "--delimiter cannot be used with the query"),
        ({"query": "SELECT 1", "format": "csv"}, "--format cannot be used with --query"),
        ({"query": "SELECT 1", "refine": True}, "reads the table again"),
        ({"query": "FROM 't.csv'", "output": "t.csv"}, "would replace an input"),
        ({"query": "SELECT union_value(a := 1) u"}, '"u" is a .*Parquet cannot hold'),
        ({"input": {"x": [1]}}, "a Result or an Arrow stream, not a dict"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_usage(options, message):
    with pytest.raises(UsageError, match=message):
        squashcli.squash(rows=10, **options)


def test_a_query_keeps_its_types_and_no_file_holds_its_text(tmp_path):
    query = """SELECT i % 3 x, (i / 4)::DECIMAL(9, 2) d, INTERVAL (i) HOUR wait, [i] l,
        'a'::ENUM('a', 'b') e, DATE '2020-01-01' + i::INT AS day FROM range(9) t(i) -- secret"""
    squashcli.moments(query=query, output=tmp_path / "m.parquet")
    row = whole(tmp_path / "m.parquet").table.to_pylist()[5]
    assert (row["d"], row["wait"], row["l"]) == (1.25, dt.timedelta(hours=5), [5])
    assert (row["e"], row["day"]) == ("a", dt.date(2020, 1, 6))
    assert b"secret" not in (tmp_path / "m.parquet").read_bytes()


def test_a_config_may_hold_a_query_whose_paths_start_at_it(tmp_path):
    save(tmp_path / "t.parquet", FRAME)
    text = (
        "query: FROM 't.parquet' LIMIT 900\nresponse: bad\nsquash: {rows: 200, output: s.parquet}"
    )
    config = save(tmp_path / "job.yaml", text)
    assert squashcli.squash(config=config, method="random").summary["rows_in"] == 900
    assert squashcli.fit(config=config).summary["rows"] == 200
    assert squashcli.moments(FRAME, config=config).summary["rows_in"] == 1500


def test_results_chain_as_their_files_do(tmp_path):
    def chain(step):
        roles = {"response": "bad", "holdout": 0.2, "derive": {"twice": "2 * age + debt ^ 2"}}
        days = [step(squashcli.moments, part, **roles) for part in (FRAME[:700], FRAME[700:])]
        small = step(squashcli.squash, step(squashcli.merge, days), rows=200)
        model = step(squashcli.fit, small)
        judged = squashcli.evaluate([FRAME[:700], FRAME[700:]], model=model, holdout=0.2).table
        scored = squashcli.predict(FRAME, model=model)
        curve = squashcli.roc(scored, score="prediction", response="bad").table
        return squashcli.show(model).summary, judged.drop_columns("model"), scored.table, curve

    def through_file(command, source, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        command(source, output=path, **options)
        return path

    assert chain(lambda command, source, **options: command(source, **options)) == chain(
        through_file
    )


def test_a_result_survives_a_pickle_and_is_checked_for_its_kind():
    small = pickle.loads(pickle.dumps(squashcli.squash(FRAME, **QUICK)))
    assert squashcli.fit(small).summary["response"] == "bad"
    with pytest.raises(DataError, match="the model is not a model file: it is a squash file"):
        squashcli.predict(FRAME, model=small)
    with pytest.raises(DataError, match="the model is not a model file"):
        squashcli.predict(FRAME, model=FRAME)


def test_what_a_data_frame_says_of_its_columns_is_believed():
    frame = FRAME.assign(band=pd.cut(FRAME.age, [0, 40, 99]), shop=pd.Categorical(FRAME.age % 3))
    frame = frame.set_index(pd.Index(np.random.default_rng(0).permutation(1500), name="loan"))
    small = whole(frame, response="bad", ignore="age")
    assert 'the data frame\'s index): "loan"' in said(small)
    assert cells(small)["band"] == frame.band.astype(str).tolist()
    assert {"band[(40, 99]]", "shop[2]"} <= {*squashcli.fit(small).table["term"].to_pylist()}
    with pytest.raises(DataError, match=r"cannot read the input.*column mixed"):
        whole(FRAME.assign(mixed=[1, "a"] * 750))
