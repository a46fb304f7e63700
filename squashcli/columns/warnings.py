"""Signs that a column is not what it was taken for. Every command that reads a table gives them."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.columns.classes import Names
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, listing, quote
from squashcli.numerics.arrays import Floats
from squashcli.reporting import Reporter
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.schema.numbers import MISSING_NUMBERS, NUMBER, number_text, to_numbers
from squashcli.tables.storage.arrow_types import as_text, is_number, is_text

_EXPOSURE_NAME = re.compile(
    r"(^|[\W_])(expo|exposures?|(person|policy|earned)[\W_]?years?)($|[\W_])", re.I
)
_LEAST_ZEROS = 0.2  # their share of a response that looks like a count


def hint_at_roles(roles: Roles, reporter: Reporter) -> None:
    if name := likely_exposure(roles):
        reporter.note(f"{quote(name)} is taken as a predictor. For an offset, pass --exposure.")


def likely_exposure(roles: Roles) -> str | None:
    if roles.exposure or roles.predictors_named or roles.response in (None, *roles.labels):
        return None
    numbers = (name for name in roles.predictors if name not in roles.labels)
    return next(filter(_EXPOSURE_NAME.search, numbers), None)


def looks_like_count(values: Floats, weights: Floats) -> bool:
    """The values are distinct, and rise."""
    is_whole = len(values) > 2 and not (values % 1).any()
    return is_whole and values[0] == 0 and weights[0] >= _LEAST_ZEROS * weights.sum()


def warn_of_labels(
    roles: Roles, classes: Names, levels: Mapping[str, Names], reporter: Reporter
) -> None:
    for name in filter(None, classes):
        if name.lower() in MISSING_NUMBERS:
            code = quote(f"{roles.response}={name}")
            reporter.warn(f"{quote(name)} counts as a class. If it is not, pass --missing {code}.")
    _warn_of_forms(str(roles.response), list(filter(None, classes)), reporter)
    for name, found in levels.items():
        present = [level for level in found if level]
        _warn_of_spellings(name.removeprefix("="), present, reporter)
        _warn_of_forms(name.removeprefix("="), present, reporter)
        meaning = roles.meaning(name)
        if name in roles.predictors and not (meaning.is_categorical or meaning.is_numeric):
            _warn_of_late_numbers(name, present, reporter)


def _warn_of_spellings(name: str, levels: list[str], reporter: Reporter) -> None:
    spellings: dict[str, str] = {}
    for level in levels:
        if (other := spellings.setdefault(level.lower(), level)) != level:
            both = listing(sorted([other, level]))
            reporter.warn(
                f"{quote(name)} has the levels {both}. If they are one, pass --fold-case."
            )
            return


def _warn_of_forms(name: str, levels: list[str], reporter: Reporter) -> None:
    forms: dict[str, str] = {}
    for level in levels:
        if (other := forms.setdefault(_as_printed(level), level)) != level:
            reporter.warn(
                f"{quote(name)} has two levels that print alike: {other[:60]!a} and {level[:60]!a}."
                " If they are one, --derive a column with nfc_normalize or replace."
            )
            return


def _as_printed(level: str) -> str:
    """An accent may be a character of its own, and some characters print as a space or nothing."""
    if level.isascii():
        return level
    shown = (" " if c.isspace() else c for c in level if unicodedata.category(c) != "Cf")
    return unicodedata.normalize("NFC", "".join(shown))


def _warn_of_late_numbers(name: str, levels: list[str], reporter: Reporter) -> None:
    """A column whose first rows hold only a word for missing was taken for labels."""
    words = [level for level in levels if not re.match(NUMBER, level)]
    is_known = any(text.startswith(f"{quote(name)} is text") for text in reporter.warnings)
    if 0 < 4 * len(words) < len(levels) and not is_known:
        reporter.warn(
            f"{quote(name)} is text, though all but {listing(words, 3)} reads as numbers. If that"
            " means a missing value, pass --missing; if it holds labels, --categorical."
        )


def note_idle_codes(rows: pa.Table, roles: Roles, dialect: Dialect, reporter: Reporter) -> None:
    """`rows` are a pool, as read. It favours missing cells, so it shows even a rare code."""
    stated = [(code, rows.column_names, code) for code in roles.missing]
    stated += [
        (code, [name], f"{name}={code}")
        for name, codes in roles.missing_in.items()
        for code in codes
    ]
    for code, names, shown in stated if rows.num_rows else ():
        if code and not any(_holds(as_text(rows[name]), code, dialect) for name in names):
            reporter.note(
                f"--missing {quote(shown)} matches no cell of the {rows.num_rows:,} rows kept."
            )


def _holds(cells: pa.ChunkedArray, code: str, dialect: Dialect) -> bool:
    if pa.types.is_nested(cells.type) or isinstance(cells.type, pa.BaseExtensionType):
        return False
    if pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    values = pa.chunked_array([pc.unique(cells).drop_null()])
    if is_text(values.type):
        spelled = pc.utf8_lower(pc.utf8_trim_whitespace(values))
        if pc.any(pc.equal(spelled, code.lower())).as_py():
            return True
        values = number_text(values, (), dialect)
        values = values.filter(pc.match_substring_regex(values, NUMBER)).cast(pa.float64())
    elif not (is_number(values.type) or pa.types.is_temporal(values.type)):
        return code.lower() in map(str.lower, map(str, values[:2].to_pylist()))
    with contextlib.suppress(DataError):
        before, after = (to_numbers(values, "", codes, dialect) for codes in ((), (code,)))
        return bool(np.isnan(after).sum() > np.isnan(before).sum())
    return False
