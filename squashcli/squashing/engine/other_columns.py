"""The pool's columns that are no predictors, as an analyst would band or group them."""

from __future__ import annotations

from collections.abc import Container

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.columns.roles import Roles
from squashcli.errors import RowError
from squashcli.squashing.engine.arrays import PoolColumn
from squashcli.tables.schema.dates import DATE_LIKE, has_days
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.labels import to_labels
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.storage.arrow_types import decoded, is_number, is_text

_MOST_COLUMNS = 100  # dates come first, and then the table's order
_MOST_LEVELS = 24  # the others form one group
_LEAST_SHARE = 0.005  # of the pool's rows, for a level
_FIRST_ROWS = 2000  # tell dates from other text, and free text from labels


def other_columns(rows: pa.Table, without: Container[str | None], roles: Roles) -> list[PoolColumn]:
    names = [name for name in rows.column_names if name not in without]
    dates = {name for name in names if _is_date(rows[name])}
    columns: list[PoolColumn] = []
    for name in sorted(names, key=lambda name: name not in dates):
        if len(columns) < _MOST_COLUMNS:
            columns += filter(None, [_column(rows[name], name, name in dates, roles.codes(name))])
    return columns


def _is_date(cells: pa.ChunkedArray) -> bool:
    first = decoded(cells[:_FIRST_ROWS])
    if is_text(first.type):
        matches = pc.match_substring_regex(first, DATE_LIKE)
        return (pc.mean(matches).as_py() or 0) > 0.5
    return has_days(first.type)


def _column(
    cells: pa.ChunkedArray, name: str, is_date: bool, missing: tuple[str, ...]
) -> PoolColumn | None:
    first = decoded(cells[:_FIRST_ROWS])
    if is_date or is_number(first.type) or pa.types.is_boolean(first.type):
        try:
            values = Meaning(name, codes=missing).numbers(cells)
        except RowError:  # such as dates that may have the day or the month first
            pass
        else:
            return PoolColumn(name, values, is_date=is_date)
    if not is_text(first.type) or pc.count_distinct(first).as_py() > max(len(first) / 2, 10):
        return None
    codes = to_labels(cells, missing, TYPED).codes
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    common = common[counts[common] >= _LEAST_SHARE * len(codes)]
    recode = np.full(len(counts), len(common), np.int8)
    recode[common] = np.arange(len(common))
    return PoolColumn(name, recode[codes], len(common) + 1) if len(common) else None
