"""The holdout: rows set aside before anything is summed."""

import numpy as np
import pandas as pd
import pytest

import squashcli
from tests.reading import save, small_pieces, stored
from tests.support import PREDICTORS, loans

FRAME = loans(2000)[["id", *PREDICTORS, "bad"]]


def read(path):
    is_parquet = path.suffix == ".parquet"
    return pd.read_parquet(path) if is_parquet else pd.read_csv(path, dtype={"id": str})


@pytest.mark.parametrize("suffix", ["parquet", "csv", "csv.gz"])
def test_the_holdout_and_the_sums_share_out_the_rows(tmp_path, monkeypatch, suffix):
    small_pieces(monkeypatch, csv_bytes=16_384)
    frame = FRAME.astype({"age": object})
    frame.loc[1900:, "age"] = 40.5
    output, moments = tmp_path / f"held.{suffix}", tmp_path / "m.parquet"
    options = {"response": "bad", "holdout": 0.25, "holdout_output": output, "output": moments}
    summary = squashcli.moments(save(tmp_path / "t.csv", frame), **options).summary
    held, frame = read(output), frame.astype({"age": float})
    is_held = frame.id.isin(held.id)
    pd.testing.assert_frame_equal(held, frame[is_held].reset_index(drop=True))
    assert summary["rows_held_out"] == len(held) == pytest.approx(500, abs=60)
    rest, kept = frame[~is_held], stored(moments)
    assert kept.pool.rows["id"].to_pylist() == rest.id.tolist()
    np.testing.assert_allclose(kept.sums.mean()[:3], rest[["age", "income", "debt"]].mean())


def held_rows(source, folder, **options):
    squashcli.moments(source, holdout=0.3, holdout_output=folder / "held.parquet", **options)
    return pd.read_parquet(folder / "held.parquet")


def test_the_holdout_follows_the_seed_and_not_the_roles(tmp_path):
    path = save(tmp_path / "t.csv", FRAME)
    first = held_rows(path, tmp_path).id.tolist()
    assert held_rows(path, tmp_path, response="bad", predictors="age").id.tolist() == first
    assert held_rows(path, tmp_path, seed=1).id.tolist() != first


def test_a_group_is_set_aside_whole_and_alike_in_every_file(tmp_path):
    other = loans(2000, seed=1)[list(FRAME)].astype({"age": float})
    held = held_rows(save(tmp_path / "a.csv", FRAME), tmp_path, split_by="age")
    assert len(held) == FRAME.age.isin(held.age).sum()
    assert 10 < held.age.nunique() < 35
    again = held_rows(save(tmp_path / "b.parquet", other), tmp_path, split_by="age")
    assert set(again.age) == set(held.age)
