"""Which columns predict, the parsing of lists, and squashes as input."""

import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli import DataError, UsageError
from squashcli.options.resolve import build_settings
from squashcli.options.stated import stated_roles
from tests.reading import said, save, whole
from tests.support import PREDICTORS, loans

COLUMNS = ["a", "b", "a,b", "x=y"]


def stated(**options):
    return stated_roles(build_settings("moments", {"input": "t.csv", **options}), COLUMNS).roles


@pytest.mark.parametrize(
    ("options", "general", "own"),
    [
        ({"missing": ["-1, ?", -9]}, ("-1", "?", "-9"), {}),
        ({"missing": ["a=1,2,b=3", "4"]}, ("4",), {"a": ("1", "2"), "b": ("3",)}),
        ({"missing": ["a,b=1", "x=y=2"]}, (), {"a,b": ("1",), "x=y": ("2",)}),
        ({"missing": ["a=>=99", "="]}, ("=",), {"a": (">=99",)}),
        ({"missing": "-1,5", "decimal": ","}, ("-1,5",), {}),
    ],
)
def test_missing_codes_are_for_all_columns_or_for_one(options, general, own):
    roles = stated(**options)
    assert (roles.missing, roles.missing_in) == (general, own)


def test_a_code_for_no_column_is_refused():
    with pytest.raises(UsageError, match=r'no column "A". Did you mean "a"'):
        stated(missing="A=1")


def test_a_value_that_is_a_columns_name_is_that_column():
    assert stated(predictors=["a,b", "b, a"]).predictors == ("a,b", "b", "a")


def test_dates_ids_and_free_text_are_left_out_and_named(tmp_path):
    frame = loans(3000)[["id", "age", "bad"]].assign(
        opened="2024-01-31",
        customer_id=7,
        note=[f"note {row % 1200}" for row in range(3000)],
        one=1,
    )
    result = squashcli.moments(save(tmp_path / "t.csv", frame), response="bad")
    assert result.summary["predictors"] == ["age"]
    for name in ("id", "opened", "customer_id", "note", "one"):
        assert f'"{name}"' in said(result)


def totals(frame, weights):
    return weights @ np.c_[np.ones(len(frame)), frame.bad, frame.age, frame.debt * frame.bad]


def test_input_weights_count_as_repeated_rows(tmp_path):
    frame = loans(2000)[[*PREDICTORS, "bad"]].assign(times=np.arange(2000) % 5)
    path = save(tmp_path / "t.csv", frame)
    result = squashcli.squash(path, rows=200, response="bad", weights="times", pool=500)
    small = result.table.to_pandas()
    np.testing.assert_allclose(totals(small, small.squash_weight), totals(frame, frame.times), 1e-6)
    assert small.times.min() > 0
    assert "times" not in result.summary["predictors"]


@pytest.mark.parametrize("weight", [-1, None])
def test_a_weight_must_be_there_and_not_negative(tmp_path, weight):
    path = save(tmp_path / "t.csv", pd.DataFrame({"x": [1, 2], "w": [1, weight]}))
    with pytest.raises(DataError, match='row 2, column "w"'):
        whole(path, weights="w")


@pytest.mark.parametrize(("suffix", "roles"), [("parquet", {}), ("csv", {"response": "bad"})])
def test_stacked_squashes_squash_again_to_the_sums_of_their_tables(tmp_path, suffix, roles):
    frames = [loans(rows, seed)[[*PREDICTORS, "bad"]] for seed, rows in enumerate([1000, 3000])]
    for place, frame in enumerate(frames):
        output = tmp_path / "small" / f"{place}.{suffix}"
        squashcli.squash(save(tmp_path / "t.csv", frame), rows=200, response="bad", output=output)
    result = squashcli.squash(tmp_path / "small", rows=120, **roles)
    small, both = result.table.to_pandas(), pd.concat(frames)
    assert list(small) == [*both, "squash_weight"]
    np.testing.assert_allclose(
        totals(small, small.squash_weight), totals(both, np.ones(4000)), 1e-5
    )


def test_a_squash_of_mean_weight_one_is_not_stacked(tmp_path):
    path = save(tmp_path / "t.csv", loans(300)[PREDICTORS])
    squashcli.squash(path, rows=100, weight_scale="mean", output=tmp_path / "s.parquet")
    with pytest.raises(DataError, match="weights of mean 1"):
        squashcli.squash(tmp_path / "s.parquet", rows=50)


def test_numbers_that_a_squash_holds_as_text_are_numbers_to_the_next_step(tmp_path):
    frame = loans(300)[["debt", "bad"]]
    frame["debt"] = frame.debt.map("{:.4f}0000000000000000001".format)
    whole(save(tmp_path / "t.csv", frame), response="bad", output=tmp_path / "s.parquet")
    assert pd.read_parquet(tmp_path / "s.parquet").debt.tolist() == frame.debt.tolist()
    assert squashcli.fit(tmp_path / "s.parquet").table["term"].to_pylist()[1:] == ["debt"]
