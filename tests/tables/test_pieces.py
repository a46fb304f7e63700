"""Pieces: coded text, some of their columns, and parts from all over a table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli.reporting import Reporter
from squashcli.tables.formats.parquet import file as parquet_file
from squashcli.tables.opening import open_table
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.labels import to_labels
from squashcli.tables.sources.paths import find_sources
from squashcli.tables.storage import dictionary_text as coded
from squashcli.tables.table import HEAD_BYTES, load
from tests.reading import save
from tests.support import loans


def opened(path):
    return open_table(find_sources([str(path)], Reporter()), Dialect(is_untyped=True), Reporter())


def loaded(table, pieces=None):
    return [load(piece, table.schema)[0] for piece in pieces or table.pieces(Reporter())]


def test_coded_text_is_written_in_its_own_type(tmp_path, monkeypatch):
    monkeypatch.setattr(coded, "_SLICE_BYTES", 500)
    words = np.array(["a", "bb", "?", None])[np.arange(600) % 4]
    rows = pa.table(
        {
            "x": np.arange(600.0) % 7,
            "plain": pa.array(words, pa.string()),
            "large": pa.array(words, pa.large_string()),
            "category": pa.array(words, pa.string()).dictionary_encode(),
        }
    )
    path = save(tmp_path / "t.parquet", rows, row_group_size=100)
    assert coded.is_coded(loaded(opened(path))[0].schema.field("plain"))
    out, held, model = (tmp_path / f"{name}.parquet" for name in ("out", "held", "model"))
    squashcli.squash(path, rows=600, holdout=0.3, holdout_output=held, output=out, missing="?")
    squashcli.fit(path, response="x", predictors="plain", output=model)
    squashcli.predict(path, model=model, output=tmp_path / "scored.parquet")
    for name in ("out", "held", "scored"):
        written = pq.read_table(tmp_path / f"{name}.parquet").select(rows.column_names)
        assert written.schema.equals(rows.schema, check_metadata=True)
    assert written["plain"].to_pylist() == list(words)


def test_a_long_text_that_repeats_is_held_once(tmp_path):
    texts = pa.array([f"{number:02}" * 20_000 for number in range(20)])
    note = pa.DictionaryArray.from_arrays(np.arange(20_000, dtype="i4") % 20, texts)
    table = opened(save(tmp_path / "t.parquet", pa.table({"note": note}), store_schema=False))
    assert table.schema.field("note").type == pa.string()
    assert HEAD_BYTES / 2 < table.head.nbytes < 1.1 * HEAD_BYTES
    (piece,) = table.pieces(Reporter())
    assert piece.decoded_size / 2 < loaded(table)[0].nbytes < 2 * piece.decoded_size < 5e6


def test_coding_leaves_the_cuts_of_a_huge_group(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_file, "_GROUP_BYTES", 100_000)
    how = {"dictionary_pagesize_limit": 1000, "data_page_size": 2000}
    (source,) = opened(save(tmp_path / "t.parquet", loans(), **how)).sources
    plain, with_codes = (
        [len(piece.read()[0]) for piece in parquet_file.parquet_pieces(source, frozenset(names))]
        for names in ((), ("id", "region"))
    )
    assert plain == with_codes and len(plain) > 5


@pytest.mark.parametrize("seed", range(5))
def test_labels_of_a_dictionary_are_those_of_its_text(seed):
    rng = np.random.default_rng(seed)
    chunks = []
    for size in rng.integers(0, 6000, 1 + seed % 2):
        words = rng.permutation(["a", " a", "b", "?", "", "rare", "unused"])
        shares = np.select([words == "rare", words == "unused"], [1e-3, 0], 1)
        codes = rng.choice(7, size, p=shares / shares.sum()).astype("i4")
        chunks.append(pa.DictionaryArray.from_arrays(codes, words, mask=rng.random(size) < 0.1))
    cells = pa.chunked_array(chunks)
    got, want = (to_labels(own, ("?",), TYPED) for own in (cells, cells.cast(pa.string())))
    assert got.names == want.names and (got.codes == want.codes).all()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("names", [["region", "age"], ["day"]])
def test_some_columns_of_a_piece(tmp_path, suffix, names):
    table = opened(save(tmp_path / "day=3" / f"t.{suffix}", loans(300)))
    (piece,) = table.pieces(Reporter())
    some = load(piece, pa.schema([table.schema.field(name) for name in names]))[0]
    assert some.equals(loaded(table)[0].select(names))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_parts_come_from_all_over_the_table(tmp_path, suffix):
    how = {"row_group_size": 1000} if suffix == "parquet" else {}
    for file, places in enumerate(np.split(np.arange(100_000, 160_000), [10_000])):
        save(tmp_path / f"{file}.{suffix}", pd.DataFrame({"place": places, "g": "a"}), **how)
    table = opened(tmp_path)
    parts = loaded(table, table.spread(10**6, 0.1))
    places = np.concatenate([part["place"].cast(pa.int64()) for part in parts]) - 100_000
    assert 5000 < len(places) == len(set(places)) <= 6000
    assert np.bincount(places // 10_000).min() > 700
