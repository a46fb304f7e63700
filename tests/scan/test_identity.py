"""Which rows are which: the keys of the pool, merges, and the holdout."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import squashcli
from tests.reading import said, save, small_pieces, stored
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


def snapshots(folder, days, changed=slice(None)):
    """Simulated: the same accounts in the same order, with a rare response that moves."""
    rng, accounts = np.random.default_rng(0), FRAME[["id", "age", "debt"]].assign(late=0)
    for day in range(days):
        late = np.zeros(len(accounts), int)
        late[rng.choice(np.arange(len(late))[changed], 20, replace=False)] = 1
        yield save(folder / f"{day:02}.parquet", accounts.assign(late=late), row_group_size=500)


@pytest.mark.parametrize("changed", [slice(None), slice(-400, None), slice(-20, None)])
def test_snapshots_have_independent_keys(tmp_path, monkeypatch, changed):
    """Also where most pieces, or all of them, are the same on every day."""
    small_pieces(monkeypatch)
    days = list(snapshots(tmp_path, 20, changed))
    rows = squashcli.squash(days, response="late", rows=800, method="random", pool=3000).table
    expected = len(FRAME) * (1 - np.exp(-800 / len(FRAME)))
    assert len(set(rows["id"].to_pylist())) == pytest.approx(expected, rel=0.08)


def test_snapshots_have_independent_holdouts(tmp_path):
    held = held_rows(list(snapshots(tmp_path / "days", 2)), tmp_path)
    assert held.id.duplicated().sum() == pytest.approx(0.3**2 * len(FRAME), rel=0.25)


def moments_of(paths, **options):
    outputs = [path.with_name(f"m-{path.stem}.parquet") for path in paths]
    for path, output in zip(paths, outputs, strict=True):
        squashcli.moments(path, output=output, **options)
    return outputs


def test_like_days_merge_and_days_that_share_pieces_are_named(tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    alike = squashcli.merge(moments_of(list(snapshots(tmp_path / "a", 3)), response="late"))
    assert (alike.summary["rows_in"], alike.summary["warnings"]) == (6000, [])
    days = list(snapshots(tmp_path / "b", 2, slice(-400, None)))
    assert "repeats a stretch" in said(squashcli.merge(moments_of(days, response="late")))


def test_a_file_under_two_seeds_or_in_two_formats_is_the_same_data(tmp_path):
    frame = FRAME.drop(columns="id")
    (first,) = moments_of([save(tmp_path / "a.csv", frame)], holdout=0.2, seed=1)
    (second,) = moments_of([save(tmp_path / "b.parquet", frame)], holdout=0.2, seed=2)
    with pytest.raises(squashcli.DataError, match="the same data"):
        squashcli.merge([first, second])


def test_a_copy_that_is_cut_otherwise_is_named(tmp_path, monkeypatch):
    small_pieces(monkeypatch)
    paths = [save(tmp_path / f"{n}.parquet", FRAME, row_group_size=n) for n in (500, 1000)]
    assert "the very sums" in said(squashcli.merge(moments_of(paths, response="bad")))


def test_a_path_that_comes_again_with_other_contents_is_named(tmp_path):
    files = []
    for turn in range(3):
        files.append(tmp_path / f"m{turn}.parquet")
        squashcli.moments(save(tmp_path / "day.csv", FRAME[turn:]), output=files[-1])
    (warning,) = squashcli.merge(files[:2]).summary["warnings"]
    assert "day.csv is in both" in warning
    # A name that is filled anew each day is no reason to wake anybody.
    assert squashcli.merge(files).summary["warnings"] == []


class TestJudging:
    @pytest.fixture
    def held(self, tmp_path, monkeypatch):
        """The ids set aside from two shards with a seed each, on the way to model.parquet."""
        small_pieces(monkeypatch)
        monkeypatch.chdir(tmp_path)
        for seed, rows in enumerate((FRAME[:1000], FRAME[1000:])):
            path = save(tmp_path / f"data/{seed}.parquet", rows, row_group_size=500)
            files = {"output": f"m{seed}.parquet", "holdout_output": f"held/{seed}.parquet"}
            squashcli.moments(path, response="bad", holdout=0.3, seed=seed, **files)
        squashcli.squash(["m0.parquet", "m1.parquet"], rows=200, output="small.parquet")
        squashcli.fit("small.parquet", output="model.parquet")
        return pd.read_parquet("held").id.tolist()

    def judged(self, source="data", **options):
        result = squashcli.predict(source, **{"model": "model.parquet", "holdout": 0.3} | options)
        return result.table["id"].to_pylist()

    def test_shards_with_other_seeds_give_their_own_rows(self, held):
        assert self.judged() == held
        assert self.judged("data/1.parquet") == [name for name in held if int(name) >= 1000]
        assert set(self.judged(holdout=0.1)) < set(held)

    def test_a_new_column_changes_nothing(self, held, tmp_path):
        wider = FRAME[:1000].assign(bureau=1.5).astype({"age": float, "region": "category"})
        path = save(tmp_path / "scored.parquet", wider, row_group_size=500)
        assert self.judged(path) == [name for name in held if int(name) < 1000]

    @pytest.mark.parametrize(
        ("rows", "group"), [(FRAME[:1000], 700), (FRAME[999::-1], 500), (FRAME[1:1001], 500)]
    )
    def test_a_rewritten_file_is_refused(self, held, tmp_path, rows, group):
        with pytest.raises(squashcli.DataError, match="--holdout-output"):
            self.judged(save(tmp_path / "again.parquet", rows, row_group_size=group))

    @pytest.mark.parametrize("options", [{"holdout": 0.4}, {"seed": 7}, {"split_by": "id"}])
    def test_another_holdout_is_refused(self, held, options):
        with pytest.raises(squashcli.UsageError, match="has seen some of the rows"):
            self.judged(**options)


def test_a_model_of_the_first_release_gets_its_rows():
    folder = Path(__file__).parents[1] / "format_1"
    here = Path(__file__).parent / "first_release"
    rows = squashcli.predict(folder / "table.csv", model=here / "model.parquet", holdout=0.2).table
    assert rows["income"].to_pylist() == pq.read_table(here / "held.parquet")["income"].to_pylist()
