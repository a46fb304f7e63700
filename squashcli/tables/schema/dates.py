"""Dates that are written as text, in the spellings that can mean only one day."""

from __future__ import annotations

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError, quote
from squashcli.numerics.arrays import Floats, Ints

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    "(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAYS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",  # 2021-03-04
    rf"(?P<day>\d\d?)[-/ ]?{_MONTH}[-/ ]?(?P<year>\d\d(?:\d\d)?)",  # 04MAR2021, 04-MAR-21
    rf"{_MONTH} +(?P<day>\d\d?),? (?P<year>\d{{4}})",  # Mar  4 2021
    rf"{_MONTH}[- ]?(?P<day>)(?P<year>\d{{4}})",  # Mar-2021, which stands for its first day
)
_TIME = (
    r"(?:(?:t|:| +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,:](?P<fraction>\d{1,9}))?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_SPELLINGS = tuple(f"(?i)^{day}{_TIME}$" for day in _DAYS)
_DAY_OR_MONTH_FIRST = r"^\d\d?([-/.])\d\d?[-/.](\d\d(?:\d\d)?)([T ]\d\d?:\d\d.*)?$"
_CENTURY_TURN = 50  # Oracle's rule for a year of two digits: 49 is 2049, and 50 is 1950
_TICKS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}

TIME_OF_DAY = r"^\d\d?:\d\d:\d\d(\.\d+)?$"
# Whatever looks like a date or a time of day, whether or not it can be read.
DATE_LIKE = (
    "(?i)"
    + "|".join(re.sub(r"\?P<\w+>", "?:", f"^{day}{_TIME}$") for day in _DAYS)
    + f"|{_DAY_OR_MONTH_FIRST}|{TIME_OF_DAY}"
    + r"|^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?, \d{4})"
    + r"([T ]\d\d?:\d\d.*)?$"
)


def has_days(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind) or pa.types.is_duration(kind)


def to_days(cells: pa.ChunkedArray) -> Floats:
    """Days since 1970-01-01 UTC, or the days that a duration lasts. NaN is missing."""
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
    return ticks.to_numpy() / _TICKS_A_DAY[cells.type.unit]


def parse_dates(text: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Trimmed text as timestamps, in UTC where it has a zone. Raises RowError for other text."""
    try:
        text[:100].cast(pa.timestamp("us"))  # a cast that fails is slow to say so
        return text.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        encoded = text.combine_chunks().dictionary_encode()
    values = encoded.dictionary
    moments = np.full(len(values), np.datetime64("NaT", "us"))
    for spelling in _SPELLINGS:
        unread = np.flatnonzero(np.isnat(moments))
        parts = pc.extract_regex(values.take(unread), spelling)
        moments[unread[parts.is_valid().to_numpy(False)]] = _moments(parts.drop_null())
    if np.isnat(moments).any():
        value = values[int(np.isnat(moments).argmax())].as_py()
        raise RowError(pc.index(text, value).as_py(), name, _not_a_date(value, name))
    return pa.chunked_array([pa.array(moments).take(encoded.indices)])


def _moments(parts: pa.StructArray) -> np.ndarray:
    """NaT where there is no such day or time."""

    def whole(digits: pa.Array) -> Ints:
        return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()

    def spelled(part: str, word: str) -> np.ndarray:
        return pc.equal(pc.utf8_lower(parts.field(part)), word).to_numpy(False)

    year, day, hour, minute, second, zone_hour, zone_minute = (
        whole(parts.field(part))
        for part in ("year", "day", "hour", "minute", "second", "zone_hour", "zone_minute")
    )
    is_short = pc.binary_length(parts.field("year")).to_numpy() == 2
    year = np.where(is_short, year + np.where(year < _CENTURY_TURN, 2000, 1900), year)
    day = np.where(spelled("day", ""), 1, day)
    names = pc.utf8_lower(pc.utf8_slice_codeunits(parts.field("month"), 0, 3))
    named = pc.index_in(names, pa.array(_MONTHS))
    month = whole(names) if named.null_count else named.to_numpy() + 1
    hour = np.where(spelled("half", ""), hour, hour % 12 + 12 * spelled("half", "pm"))
    zone = np.where(spelled("sign", "-"), -1, 1) * (60 * zone_hour + zone_minute)
    micro = whole(pc.utf8_slice_codeunits(pc.utf8_rpad(parts.field("fraction"), 6, "0"), 0, 6))

    months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype("timedelta64[D]")
    seconds = 60 * (60 * hour + minute - zone) + second
    moments = days + (1_000_000 * seconds + micro).astype("timedelta64[us]")
    is_day = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    is_time = (hour < 24) & (minute < 60) & (second <= 60)
    return np.where(is_day & is_time, moments, np.datetime64("NaT", "us"))


def _not_a_date(value: str, name: str) -> str:
    if match := re.match(_DAY_OR_MONTH_FIRST, value):
        layout = match[1].join(["%d", "%m", "%Y" if len(match[2]) == 4 else "%y"])
        layout += " %H:%M:%S" if match[3] else ""
        column = name if name.isidentifier() else f'\\"{name}\\"'
        return (
            f"dates such as {quote(value)} may have the day or the month first.\nSay which, as in"
            f" --derive \"day = strptime({column}, '{layout}')\", and use that column."
            " For labels, pass --categorical."
        )
    return (
        f"{quote(value)} is not a date that squashcli can read.\nIf it means a missing value, pass"
        f" --missing {quote(value)}. For another spelling, --derive a column with strptime."
    )
