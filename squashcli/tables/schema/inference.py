"""What each column holds, as far as the head of the table shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.errors import RowError
from squashcli.tables.schema.dates import DATE_LIKE, TIME_OF_DAY, has_days, parse_dates
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.kinds import Kind
from squashcli.tables.schema.numbers import (
    CODE,
    NUMBER,
    number_text,
    parse_numbers,
    present_text,
    spelling_hint,
)
from squashcli.tables.storage.arrow_types import (
    as_text,
    decoded,
    is_bytes,
    is_number,
    is_text,
    nearest_floats,
)

Missing = Mapping[str, tuple[str, ...]]  # each column's codes for a missing value

_ID_NAME = re.compile(r"^$|^Unnamed: |^__index_|(?i:(^|[\W_])id$|^id[\W_])|[a-z]I[dD]$|^ID[a-z]")
_COUNTER_NAME = re.compile(
    r"(?i)(^|[\W_])(row|rownum|index|idx|key|pk|seq|obs|no|nr|number)[\W_]?$"
)
_LEAST_STEPS = 20  # measured numbers would then be without a tie once in 20,000 tables
_LONGEST_SERIES = 200  # rows of a table that has one for each age or year
_LONGEST_KEY = 64  # bytes, as of a hash
_FLAGS = ("true", "false")
# A number with marks around it or a short unit after it: (12.50), '7, <5, 80 kg.
# Python's own, as Arrow compiles Unicode's letters anew, and slowly, for each column.
_DRESSED = re.compile(r"[\W_]{0,4}\d([\d.,' ]*\d)?([\W_]{0,3}|\s?[^\W\d_]{1,3})")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class HeadColumn:
    """A column's kind, and what else its first rows show."""

    kind: Kind
    is_id: bool = False
    is_whole: bool = False  # numbers spelled without a fraction
    distinct: int = 0  # of labels
    has_numbers: bool = False  # text, much of which reads as numbers
    may_be_grouped: bool = False  # 950 beside 1.250: the point may group digits
    keeps_spaces: bool = False  # its padding is within quotes, so it is meant
    only_rises: bool = False  # a sorted predictor, or else what a sample has left of a row number
    has_days: bool = False  # a date or a duration, and no time of day
    is_index: bool = False  # of a pandas frame
    is_category: bool = False  # its writer says so, whatever its values
    derived_from: frozenset[str] = frozenset()


def describe(
    name: str, cells: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect
) -> HeadColumn:
    """Where the file has types of its own, they are believed."""
    cells = decoded(cells)
    if cells.type == pa.uuid():
        return HeadColumn("text", is_id=True)
    if is_bytes(cells.type):
        if not is_unmarked_text(cells):
            is_key = pc.max(pc.binary_length(cells)).as_py() <= _LONGEST_KEY
            return HeadColumn("text", is_id=True) if is_key else HeadColumn("nested")
        cells = as_text(cells)
    kind = cells.type
    if is_number(kind):
        cells = nearest_floats(cells) if pa.types.is_decimal(kind) else cells
        return _numbers(name, cells.cast(pa.float64(), safe=False).drop_null().to_numpy())
    if not is_text(kind):
        return HeadColumn(kind_of_type(kind), has_days=has_days(kind))
    if dialect.is_untyped and (column := _all_numbers(name, cells, codes, dialect)):
        return column
    return _mixed(name, cells, codes, dialect)


def kind_of_type(stored: pa.DataType) -> Kind:
    if pa.types.is_timestamp(stored):
        return "instant" if stored.tz else "timestamp"
    tests: dict[Kind, Callable[[pa.DataType], bool]] = {
        "number": is_number,
        "text": is_text,
        "flag": pa.types.is_boolean,
        "date": pa.types.is_date,
        "duration": pa.types.is_duration,
        "time": pa.types.is_temporal,
        "empty": pa.types.is_null,
    }
    return next((kind for kind, test in tests.items() if test(stored)), "nested")


def _spelled_kind(dates: pa.ChunkedArray) -> Kind:
    try:
        parse_dates(dates.filter(pc.match_substring_regex(dates, DATE_LIKE)), "")
    except RowError:
        return "time"
    has_times = pc.any(pc.match_substring_regex(dates, r"\d[T :]+\d\d?[:.]\d\d")).as_py()
    return "timestamp" if has_times else "date"


def is_unmarked_text(cells: pa.ChunkedArray) -> bool:
    """Impala and older writers store text as plain bytes."""
    try:
        text = cells.cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return not pc.any(pc.match_substring_regex(text, r"[\x00-\x08\x0e-\x1f]")).as_py()


def _numbers(name: str, values: np.ndarray) -> HeadColumn:
    if not len(values) or (values != np.floor(values)).any() or np.isinf(values).any():
        return HeadColumn("number")
    only_rises = len(values) >= 30 and bool((values[1:] > values[:-1]).all())
    is_counter = only_rises and (bool(_COUNTER_NAME.search(name)) or _counts_rows(values))
    is_id = bool(_ID_NAME.search(name)) or is_counter
    return HeadColumn("number", is_id, only_rises=only_rises and not is_id)


def _counts_rows(rising: np.ndarray) -> bool:
    """Whether whole numbers that only rise were handed out, and are not measured and sorted.

    Measured numbers tie about half as often as they differ by their least step. So many least
    steps without one tie are no accident.
    """
    if len(rising) < _LONGEST_SERIES and rising[0] not in (0, 1):
        return False
    steps = np.diff(rising)
    return bool(np.count_nonzero(steps == steps.min()) >= _LEAST_STEPS)


def loses_digits(text: pa.ChunkedArray) -> bool:
    """Whether any of these numbers has leading zeros, or digits that a float64 would round."""
    zeros = pc.and_not(pc.starts_with(text, "0"), pc.starts_with(text, "0."))
    zeros = pc.or_(zeros, pc.starts_with(text, "+"))
    long = pc.greater(pc.binary_length(text), 15)
    text = text.filter(pc.or_(zeros, long))
    if pc.any(pc.match_substring_regex(text, CODE)).as_py():
        return True
    precise = text.filter(pc.match_substring_regex(text, r"^-?[0.]*[1-9](\.?\d){17,}$"))
    return any(
        f"{float(cell):.{len(cell.partition('.')[2])}f}" != cell
        and len(cell.replace(".", "").strip("-0")) > 17
        for cell in precise.to_pylist()
    )


def _all_numbers(
    name: str, cells: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect
) -> HeadColumn | None:
    try:
        parse_numbers(cells[:100], codes, dialect)  # text fails here, and quickly
        numbers, text = parse_numbers(cells, codes, dialect)
    except pa.ArrowInvalid:
        return None
    values = numbers.drop_null().to_numpy()
    values = values[~np.isnan(values)]
    if not len(values):
        return HeadColumn("empty")
    is_integral = bool((values == np.floor(values)).all())
    is_whole = is_integral and not pc.any(pc.match_substring_regex(text, "[.eE]")).as_py()
    if is_whole and loses_digits(text):
        distinct = pc.count_distinct(text).as_py()
        return HeadColumn("code", _is_text_id(name, distinct, len(values)), distinct=distinct)
    may_be_grouped = not is_whole and dialect.plain_numbers and _may_be_grouped(text)
    return replace(_numbers(name, values), is_whole=is_whole, may_be_grouped=may_be_grouped)


def _may_be_grouped(text: pa.ChunkedArray) -> bool:
    cells = text[:200].drop_null().to_pylist()
    whole = {cell for cell in cells if re.fullmatch(r"-?[1-9]\d\d", cell)}
    dotted = {cell for cell in cells if "." in cell}
    return bool(whole) and len(dotted) >= 5 and all(map(_GROUPED.fullmatch, dotted))


def _is_text_id(name: str, distinct: int, rows: int) -> bool:
    return distinct > 0.9 * rows and (distinct > 100 or (rows > 5 and bool(_ID_NAME.search(name))))


def _mixed(
    name: str, cells: pa.ChunkedArray, codes: tuple[str, ...], dialect: Dialect
) -> HeadColumn:
    counted = pc.value_counts(present_text(cells, codes).drop_null())
    values, counts = pa.chunked_array([counted.field(0)]), counted.field(1).to_numpy()
    if not len(values):
        return HeadColumn("text")
    if pc.all(pc.is_in(pc.utf8_lower(values), pa.array(_FLAGS, values.type))).as_py():
        return HeadColumn("flag")
    if counts[pc.match_substring_regex(values, DATE_LIKE).to_numpy()].sum() > 0.9 * counts.sum():
        is_time = pc.any(pc.match_substring_regex(values, TIME_OF_DAY)).as_py()
        return HeadColumn(_spelled_kind(values), has_days=not is_time)
    numeric = pc.match_substring_regex(number_text(values, (), dialect), NUMBER)
    numeric = numeric.to_numpy()
    words = values.filter(~numeric)[:200].to_pylist()
    share = counts[numeric].sum() / counts.sum()
    is_respelled = sum(spelling_hint(word) is not None for word in words) > 0.8 * len(words)
    # Many numbers and few words is a numeric column with a fault, which must not pass as labels.
    is_faulty = numeric.sum() >= 10 and (share >= 0.9 or len(words) <= 3)
    is_id = _is_text_id(name, len(values), counts.sum())
    if dialect.is_untyped and (is_respelled or is_faulty):
        return HeadColumn("number", is_id and bool(_ID_NAME.search(name)))
    is_dressed = np.array([bool(_DRESSED.fullmatch(cell)) for cell in values[:1000].to_pylist()])
    has_numbers = share > 0.5 or numeric.mean() > 0.5
    has_numbers = has_numbers or (is_dressed.sum() >= 10 and is_dressed.mean() > 0.8)
    return HeadColumn("text", is_id, distinct=len(values), has_numbers=bool(has_numbers))
