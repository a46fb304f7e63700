"""Moments files of days and shards, merged; and options held against a moments file."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

import squashcli
from squashcli import DataError, UsageError
from tests.reading import said, save, stored
from tests.support import PREDICTORS, loans

COLUMNS = [*PREDICTORS, "bad"]


def day(seed, rows=400, **changes):
    return loans(rows, seed)[COLUMNS].assign(**changes)


def moments_of(folder, frames, suffix="csv", **options):
    paths = []
    for place, frame in enumerate(frames):
        source = save(folder / "days" / f"{place}.{suffix}", frame)
        paths.append(folder / "moments" / f"{place}.parquet")
        squashcli.moments(source, output=paths[-1], **{"response": "bad", **options})
    return paths


def weighted_mean(frame, name):
    present = frame[frame[name].notna()]
    return np.average(present[name], weights=present.squash_weight)


UNEVEN_DAYS = {
    "a new level": lambda: [day(0), day(1, region="centre")],
    "empty days": lambda: [day(0)[:0], day(1), day(2)[:0], day(3)],
    "drifting means": lambda: [day(s, age=lambda f, s=s: f.age + 1e9 + 40 * s) for s in range(3)],
    "no numbers at first": lambda: [day(0, income=np.nan), day(1)],
    "no labels at first": lambda: [day(0, region=None), day(1)],
    "no labels later": lambda: [day(0), day(1, region=None), day(2)],
    "one class a day": lambda: [day(0, bad=0), day(1, bad=1), day(2)],
    "no response on one day": lambda: [day(0, bad=None), day(1)],
    "whole numbers on one day": lambda: [day(0, debt=0), day(1)],
    "columns in another order": lambda: [day(0), day(1).iloc[:, ::-1]],
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("name", UNEVEN_DAYS)
def test_merged_days_give_the_means_and_counts_of_all_their_rows(tmp_path, name, suffix):
    frames = UNEVEN_DAYS[name]()
    paths = moments_of(tmp_path, frames, suffix, pool=400)
    squashcli.merge(paths, output=tmp_path / "all.parquet")
    result = squashcli.squash(tmp_path / "all.parquet", rows=150)
    small = result.table.to_pandas()
    rows = [row for frame in frames for row in frame.to_dict("records")]
    table = pa.Table.from_pylist(rows).to_pandas().assign(squash_weight=1.0)
    known, small_known = table[table.bad.notna()], small[small.bad.notna()]
    assert result.summary["family"] == "binomial"
    assert small.squash_weight.sum() == pytest.approx(len(table))
    for column in ["age", "income", "debt", "bad"]:
        wanted = pytest.approx(known[column].mean(), abs=1e-4 * known[column].std())
        assert weighted_mean(small_known, column) == wanted
    counts = small_known.groupby("region").squash_weight.sum().to_dict()
    assert counts == pytest.approx(known.region.value_counts().to_dict(), rel=1e-4)


def test_merging_gives_the_sums_and_the_pool_of_one_pass(tmp_path):
    paths = moments_of(tmp_path, [day(seed) for seed in range(4)], pool=300)
    squashcli.merge(paths[:3], output=tmp_path / "three.parquet")
    merged = squashcli.merge([tmp_path / "three.parquet", paths[3]])
    at_once = squashcli.moments(tmp_path / "days", response="bad", pool=300)
    assert merged.summary["classes"] == at_once.summary["classes"]
    assert merged.table["squash_key"].equals(at_once.table["squash_key"])
    np.testing.assert_allclose(merged.table["squash_chance"], at_once.table["squash_chance"])
    assert squashcli.squash(paths, rows=80).summary["rows_in"] == 1600


def test_a_text_response_may_be_empty_on_one_day_and_gain_a_class_on_another(tmp_path):
    frames = [day(0, bad=None), day(1, bad=["a", "b"] * 200), day(2, bad="c")]
    summary = squashcli.squash(moments_of(tmp_path, frames), rows=200).summary
    assert (summary["family"], summary["classes"]) == (
        "multinomial",
        {"a": 200, "b": 200, "c": 400},
    )


def test_a_day_without_the_positive_class_is_kept_for_the_merge(tmp_path):
    frames = [day(0, bad="no"), day(1, bad=["no", "yes"] * 200)]
    paths = moments_of(tmp_path, frames, positive="yes", power="auto", impute="class-midpoint")
    assert squashcli.squash(paths, rows=200).summary["classes"] == {"no": 600, "yes": 200}
    with pytest.raises(DataError, match='--positive "yes" is not a value'):
        squashcli.squash(paths[0], rows=200)


def test_a_column_left_out_on_one_day_is_left_out_of_all_and_named(tmp_path):
    frames = [day(0, note=None), day(1, note="2024-01-01")]
    result = squashcli.squash(moments_of(tmp_path, frames), rows=100)
    assert result.summary["predictors"] == PREDICTORS
    assert 'not a predictor (a date): "note"' in said(result)


@pytest.mark.parametrize(
    "other",
    [
        {"response": "age"},
        {"missing": "-1"},
        {"missing": "age=18"},
        {"predictors": "age"},
        {"match": "age^2"},
        {"categorical": "age"},
        {"holdout": 0.1},
    ],
    ids=str,
)
def test_other_roles_are_refused_with_the_option(tmp_path, other):
    paths = moments_of(tmp_path / "a", [day(0)]) + moments_of(tmp_path / "b", [day(1)], **other)
    with pytest.raises(DataError, match=f"other roles.*--{next(iter(other))}"):
        squashcli.merge(paths)


def test_days_that_set_other_groups_aside_are_refused(tmp_path):
    options = {"holdout": 0.2, "split_by": "age"}
    first = moments_of(tmp_path / "a", [day(0)], **options)
    with pytest.raises(DataError, match="another --seed"):
        squashcli.merge(first + moments_of(tmp_path / "b", [day(1)], seed=1, **options))


def test_numbers_that_become_labels_are_refused(tmp_path):
    with pytest.raises(DataError, match='"age" holds numbers'):
        squashcli.merge(moments_of(tmp_path, [day(0), day(1, age="old")]))


@pytest.mark.parametrize("pool", [300, 500, 5000])
@pytest.mark.parametrize("has_extra", ["011", "100", "010"])
@pytest.mark.parametrize(
    "extra", [np.arange(400) % 9 / 2, ["u", "v"] * 200], ids=["number", "label"]
)
def test_a_column_that_only_some_days_have_is_null_in_the_others(tmp_path, extra, has_extra, pool):
    days = [day(s, extra=extra) if has == "1" else day(s) for s, has in enumerate(has_extra)]
    merged = squashcli.merge(moments_of(tmp_path, days, pool=pool), output=tmp_path / "m.parquet")
    assert merged.summary["left_out"] == {"extra": "only some files have it"}
    assert merged.summary["predictors"] == PREDICTORS
    assert 0.2 < merged.table["extra"].null_count / merged.table.num_rows < 0.8
    sums = stored(tmp_path / "m.parquet").sums
    assert sums.mean()[0] == pytest.approx(np.mean([frame.age for frame in days]))


def test_later_days_may_ignore_their_new_column(tmp_path):
    later = moments_of(tmp_path / "b", [day(1, extra=1)], ignore="extra")
    merged = squashcli.merge(moments_of(tmp_path / "a", [day(0)]) + later)
    assert merged.table["extra"].null_count == 400
    assert 'the new column "extra"' in said(merged)


def test_the_same_data_twice_is_refused_under_any_name_seed_or_merge(tmp_path):
    paths = moments_of(tmp_path / "a", [day(0), day(1)])
    squashcli.merge(paths, output=tmp_path / "both.parquet")
    again = moments_of(tmp_path / "b", [day(1)], "csv.gz", seed=5)
    for inputs in ([paths[1], *again], [tmp_path / "both.parquet", paths[0]]):
        with pytest.raises(DataError, match="hold the same data"):
            squashcli.merge(inputs)
    with pytest.raises(UsageError, match="given twice"):
        squashcli.merge([paths[0], paths[0]])


def test_days_that_differ_only_in_their_dates_are_not_the_same_data(tmp_path):
    frames = [day(0, 2, when=np.datetime64(f"2024-01-0{date}T12:00", "ns")) for date in (1, 2)]
    assert squashcli.merge(moments_of(tmp_path, frames, "parquet")).summary["rows_in"] == 4


def test_memory_does_not_grow_with_the_days(tmp_path):
    paths = moments_of(tmp_path, [day(seed, 1000) for seed in range(40)], "parquet", pool=1000)
    peaks = []
    for count in (10, 40):
        tracemalloc.start()
        squashcli.merge(paths[:count], threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


MADE_WITH = {"match": ["age^2", "age:debt"], "missing": ["-1", "-2"], "ignore": "income"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return moments_of(tmp_path_factory.mktemp("made"), [day(0, 600)], **MADE_WITH)[0]


@pytest.mark.parametrize(
    ("options", "key", "wanted"),
    [
        ({**MADE_WITH, "response": "bad", "missing": "-2,-1"}, "match", MADE_WITH["match"]),
        ({"predictors": "age,debt"}, "predictors", ["age", "debt"]),
        ({"predictors": "age,income", "ignore": "income"}, "predictors", ["age"]),
        ({"ignore": "region"}, "predictors", ["age", "debt"]),
        ({"match": "age^2"}, "match", ["age^2"]),
        ({"family": "binomial", "categorical": "region"}, "family", "binomial"),
        ({"positive": "0"}, "positive", "0"),
    ],
    ids=str,
)
def test_a_moments_file_honours_what_its_sums_allow(made, options, key, wanted):
    result = squashcli.squash(made, rows=100, **options)
    assert result.summary[key] == wanted
    assert not result.summary["off"]
    assert stored(made).rows == result.summary["rows_in"]


@pytest.mark.parametrize(
    "options",
    [
        {"response": "age"},
        {"family": "gaussian"},
        {"predictors": "income"},
        {"ignore": "nothing"},
        {"categorical": "age"},
        {"match": "debt^2"},
        {"strata": "region"},
        {"missing": "-3"},
        {"weights": "debt"},
        {"exposure": "debt"},
        {"holdout": 0.1},
        {"pool": 500},
        {"delimiter": ";"},
        {"refine": True},
        {"scheduler": "tcp://127.0.0.1:1"},
    ],
    ids=str,
)
def test_a_moments_file_refuses_what_needs_another_pass(made, options):
    with pytest.raises(UsageError, match=f"--{next(iter(options))}"):
        squashcli.squash(made, rows=100, **options)
