"""A stored schema holds for later tables, and an expression does not see how a column is stored."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import squashcli
from squashcli import DataError
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.sources.streams import may_reorder
from tests.reading import said, save, whole


def test_a_long_float32_column_is_widened_to_its_shortest_decimals():
    rng = np.random.default_rng(0)
    anything = rng.integers(0, 2**32, 100_000, np.uint32).view(np.float32)
    short = rng.integers(-(10**6), 10**6, 50_000) / 10.0 ** rng.integers(-4, 10, 50_000)
    singles = np.r_[anything, short, 2.0 ** np.arange(-45, 45), 0, np.inf].astype(np.float32)
    found = Meaning("x", "number").numbers(pa.chunked_array([singles]))
    np.testing.assert_array_equal(found, [float(str(single)) for single in singles])


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        ("n * 1000", [7000, -3000, 0, None]),
        ("n // 2", [3, -1, 0, None]),
        ("n % 4", [3, -3, 0, None]),
        ("5 // n", [0, -1, None, None]),
        ("n * 0.1 > 0.7", [7 * 0.1 > 0.7, False, False, None]),
        ("n / n > 0.5", [True, True, None, None]),
        ("coalesce(n / n, 9)", [1, 1, 9, 9]),
        ("concat(n, '/', n / 2)", ["7/3.5", "-3/-1.5", "0/0.0", "/"]),
        ("(n + 1)::varchar", ["8", "-2", "1", None]),
        ("printf('%03d', n)", ["007", "-03", "000", None]),
        ("hash(n) = hash(7::bigint)", [True, False, False, False]),
        ("repeat('a', abs(n) % 3) || '.'", ["a.", ".", ".", None]),
        ("day(date '2020-01-10' + n)", [17, 7, 10, None]),
    ],
)
def test_a_whole_number_is_one_in_any_storage(tmp_path, expression, wanted):
    cells = pa.array([7, -3, 0, None])
    tables = [pa.table({"n": cells.cast(kind)}) for kind in ("int8", "float32", "float64")]
    for source in [*tables, save(tmp_path / "t.csv", "n,k\n7,a\n-3,a\n0,a\nNA,a\n")]:
        assert whole(source, derive={"x": expression}).table["x"].to_pylist() == wanted


def test_a_fraction_where_a_whole_number_is_needed_names_its_row():
    with pytest.raises(DataError, match=r"row 2: .* 1\.5 is no whole number"):
        whole(pa.table({"n": [1.0, 1.5]}), derive="x = repeat('a', n)")


@pytest.mark.parametrize(
    ("where", "options", "count"),
    [
        ("k = 'north'", {}, 2),
        ("k = 'north  '", {}, 2),
        ("k in ('North')", {"fold_case": True}, 3),
        ("k = 'TRUE'", {}, 1),
        ("k = ''", {}, 2),
        ("k is null", {"missing": "?"}, 3),
    ],
)
def test_a_filter_keeps_the_rows_of_a_level(where, options, count):
    table = pa.table({"k": ["north", " north\t", "NORTH", "True", "", None, "?"]})
    assert len(whole(table, where=where, **options).table) == count


def test_labels_that_start_as_numbers_may_go_on_with_words(tmp_path):
    path = save(tmp_path / "t.csv", "doors,k\n" + "2,a\n4.0,b\n" * 6000 + "5+,a\n")
    found = squashcli.moments(path, categorical="doors", where="doors in ('4', '5+')")
    assert found.summary["rows_in"] == 6001


@pytest.mark.parametrize(
    ("expression", "word"),
    [
        ("least(cost, 50)", "least() passes over a missing"),
        ("least(coalesce(cost, 0), 50)", None),
        ("if(cost is null, null, greatest(cost, 50))", None),
        ("cost = -9", "Write IS NULL"),
    ],
)
def test_what_misleads_about_gaps_gets_a_warning(expression, word):
    result = whole(pa.table({"cost": [10, -9, 90]}), missing="-9", derive={"x": expression})
    assert (word in said(result)) if word else not result.summary["warnings"]


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "zip": rng.choice(["01234", "94110"], 200),
            "opened": pd.to_datetime(rng.integers(18000, 19000, 200), unit="D").date,
            "age": rng.integers(18, 90, 200),
            "owns": rng.random(200) < 0.5,
            "y": rng.normal(size=200),
        }
    )
    formula = "area + opened + age + owns"
    return squashcli.fit(table, response="y", derive="area = zip[1]", formula=formula)


ROW = {"zip": "94110", "opened": dt.date(2021, 4, 11), "age": 40, "owns": True}


@pytest.mark.parametrize(
    "change",
    [{"opened": "11APR2021"}, {"opened": dt.datetime(2021, 4, 11)}, {"age": " 40"}, {"owns": 1}],
)
def test_another_storage_is_read_as_the_fit_read_it(model, change):
    rows = (pa.Table.from_pylist([row]) for row in (ROW, ROW | change))
    wanted, found = (squashcli.predict(row, model=model) for row in rows)
    assert found.table["prediction"] == wanted.table["prediction"]
    assert not found.summary["warnings"]


@pytest.mark.parametrize(
    "change",
    [{"opened": 20210411}, {"age": dt.date(1980, 1, 1)}, {"age": "1980-01-01"}, {"zip": 1234}],
)
def test_another_kind_is_refused_by_name(model, change):
    with pytest.raises(DataError, match=f'row 1, column "{next(iter(change))}"'):
        squashcli.predict(pa.Table.from_pylist([ROW | change]), model=model)


def test_moments_of_dates_do_not_merge_with_those_of_numbers():
    days = [pa.table({"opened": [cell] * 3}) for cell in (dt.date(2021, 4, 11), 20210411)]
    with pytest.raises(DataError, match="dates in some files and numbers in others"):
        squashcli.merge([squashcli.moments(day, predictors="opened") for day in days])


def test_a_day_is_one_level_as_a_date_a_timestamp_and_text():
    cells = [dt.date(2021, 3, 4), dt.datetime(2021, 3, 4), "2021-03-04T00:00:00.000Z"]
    names = {Meaning("d", "date").labels(pa.chunked_array([[cell]])).names[0] for cell in cells}
    assert names == {"2021-03-04"}


@pytest.mark.parametrize(
    ("query", "is_open"),
    [
        ("from 'a.parquet' where x > 0", False),
        ("from a union all from b", False),
        ("from a join b using (k) order by k", False),
        ("set threads = 1; select x + 1 from (from a join b using (k) order by k)", False),
        ("from a join b using (k)", True),
        ("with c as (select k, sum(x) from a group by all) from c", True),
        ("select distinct k from a", True),
        ("select lag(x) over (partition by k) from a", True),
        ("create view v as from a, b; from v", True),
    ],
)
def test_a_query_whose_order_is_open_is_known(query, is_open):
    assert may_reorder(query) == is_open
