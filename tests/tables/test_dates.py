"""Dates as numbers of days, against Python's own calendar."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from squashcli.errors import RowError
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.inference import describe
from squashcli.tables.schema.kinds import MOMENTS
from squashcli.tables.schema.meaning import Meaning

DAY, EVENING = dt.datetime(2021, 3, 4), dt.datetime(2021, 3, 4, 22, 30)


def days(*cells, codes=(), kind=None):
    return Meaning("d", codes=codes).numbers(pa.chunked_array([pa.array(cells, kind)]))


def since_1970(moment):
    return (moment - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1)


SPELLINGS = {
    **dict.fromkeys(["2021-03-04", " 2021/3/4", "04MAR2021", "04-MAR-21", "4 March 2021"], DAY),
    "Mar 4, 2021": DAY,
    "Mar-2021": dt.datetime(2021, 3, 1),
    "04-MAR-68": dt.datetime(1968, 3, 4),
    "9999-12-31": dt.datetime(9999, 12, 31),
    "Mar  4 2021 12:05AM": DAY + dt.timedelta(minutes=5),
    "2021-03-04 22:30:01.5000000": EVENING + dt.timedelta(seconds=1.5),
    **dict.fromkeys(["2021-03-04T22:30:00Z", "2021-03-04 23:30:00.0000000 +01:00"], EVENING),
    **dict.fromkeys(["04MAR2021:22:30:00", "04-MAR-21 10.30.00.000000 PM"], EVENING),
    **dict.fromkeys(["Mar  4 2021 10:30:00:000PM", "2021-03-04 17:30:00-05"], EVENING),
}


@pytest.mark.parametrize(("text", "moment"), SPELLINGS.items())
def test_a_spelling(text, moment):
    assert days(None, text, "NA") == pytest.approx(
        [np.nan, since_1970(moment), np.nan], abs=1e-8, nan_ok=True
    )
    cells = pa.chunked_array([[text]])
    meaning = Meaning("d", describe("d", cells, (), TYPED).kind)
    want = moment.date() if moment.time() == dt.time() else moment
    assert meaning.values(cells).to_pylist() == [want]


def test_typed_dates_and_their_missing_codes():
    assert days(DAY.date(), dt.date(1969, 12, 31)).tolist() == [since_1970(DAY), -1]
    assert days(EVENING, kind=pa.timestamp("ns")) == pytest.approx(since_1970(EVENING), abs=1e-8)
    assert days(dt.timedelta(hours=36)).tolist() == [1.5]
    never = dt.datetime(9999, 12, 31, 23, 59)
    assert np.isnan(days(DAY, never, codes=("9999-12-31", "?"))).tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("01/02/2024", "day or the month first"), ("2021-02-30", "not a date"), ("soon", "--missing")],
)
def test_what_is_not_one_day_is_refused(text, cause):
    with pytest.raises(RowError, match=f"(?s)row 2.*{cause}"):
        days("04MAR2021", text)
    assert describe("d", pa.chunked_array([[text]]), (), TYPED).kind not in MOMENTS
