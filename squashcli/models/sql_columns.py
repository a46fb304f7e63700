"""A model's columns in SQL that DuckDB and SQLite read alike, with the meaning that they have in
tables/schema/meaning.py."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterable

import pyarrow as pa

from squashcli.columns.roles import Roles, operand_meaning
from squashcli.errors import RowError, UsageError, quote
from squashcli.tables.expressions.binding import BoundExpression, bind, matching
from squashcli.tables.expressions.database import identifier, real, text
from squashcli.tables.expressions.derived_table import derived_kind
from squashcli.tables.expressions.parser import parse_expression
from squashcli.tables.expressions.tree import INTEGERS, NUMBERS, Node
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.kinds import MOMENTS, Kind
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.schema.numbers import MISSING_NUMBERS, NUMBER, numeric_codes

STORAGE: dict[Kind | None, pa.DataType] = {
    "number": pa.float64(),
    "float": pa.float64(),
    "flag": pa.bool_(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
    "duration": pa.duration("us"),
}  # the other kinds are text
# All that the two split into the same tokens. Brackets and other kinds of quoting they do not, so
# there a stranger's expression could end in one database where it goes on in the other.
_SHARED_TOKENS = re.compile(r"""(?:"(?:[^"]|"")*"|(?!/\*|--|\w')[\w\s+*/%<>=!|(),.~&^-])*+""")
_LONGEST = 1 << 20  # characters of one column, as each use repeats what it is made from
_MOMENT_TYPES = ("date", "timestamp", "timestamp with time zone")
_INFIXES = {"~~": "LIKE", "!~~": "NOT LIKE"}
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace())
# As JSON, since the databases share no other way to spell a tab.
_PADDING = f"json({text(json.dumps([_SPACES]))}) ->> 0"


class SqlColumns:
    def __init__(self, roles: Roles) -> None:
        self.roles = roles
        self.derived: dict[str, BoundExpression] = {}  # each after those that it is made from
        self.stored: dict[str, Meaning] = {}  # the columns of the table that the SQL reads
        self.unreadable: dict[str, None] = {}  # tests for rows whose dates it cannot read
        for name in [*roles.term_columns, *filter(None, [roles.exposure])]:
            self._add(name)

    def inputs(self, name: str) -> list[str]:
        """The stored columns from which this one is made."""
        if name not in self.derived:
            return [name]
        return list(dict.fromkeys(c for n in self.derived[name].meanings for c in self.inputs(n)))

    def number(self, name: str) -> str:
        """NULL where it is missing."""
        return self._number(self.roles.meaning(name))

    def present_number(self, name: str) -> str:
        """A shorter `number` for a row that has one. In SQLite it keeps only 15 digits."""
        if name in self.derived or self.stored[name].kind not in ("number", "float", None):
            return self.number(name)
        return f"CAST(CAST({identifier(name)} AS TEXT) AS DOUBLE PRECISION)"

    def label(self, name: str) -> str:
        """The name of its level, and NULL where it is missing."""
        return self._label(self.roles.meaning(name))

    def _add(self, name: str) -> None:
        roles = self.roles
        if name not in roles.derive:
            self.stored.setdefault(name, roles.meaning(name))
        if name in self.derived or name not in roles.derive:
            return
        expression = parse_expression(roles.derive[name], f"--derive {quote(name)} =")
        later = list(roles.derive)[list(roles.derive).index(name) :]
        known = dict.fromkeys([*roles.schema.kinds, *roles.missing_in, *roles.derive])
        names = {
            (matching(first, known) or [first])[0]: None for first, *_ in expression.references
        }
        if names.keys() & {*later}:
            raise UsageError(f"--as sql: {quote(name)} uses a column that is derived after it.")
        meanings, blank = [], {}
        for column in names:
            self._add(column)
            kind = roles.schema.kinds.get(column, "empty")
            if kind == "nested":
                raise UsageError(f"--as sql: {quote(column)} holds neither numbers nor text.")
            storage = STORAGE.get(kind, pa.string())
            if column in self.derived:
                kind = derived_kind(storage := self.derived[column].type, kind)
            meanings.append(dataclasses.replace(operand_meaning(column, [roles]), kind=kind))
            blank[column] = pa.nulls(0, storage)
        self.derived[name] = bind(expression, meanings, pa.table(blank))
        for column, meaning in self.derived[name].meanings.items():
            if column in self.stored and self.stored[column].kind in (None, "empty"):
                self.stored[column] = meaning

    def _cell(self, name: str) -> str:
        if name not in self.derived:
            return identifier(name)
        sql = self.derived[name].tree.spelled(lambda node, parts: self._shared(name, node, parts))
        if len(sql) > _LONGEST:
            raise UsageError(f"--as sql: {quote(name)} is derived in too many steps to write out.")
        return sql

    def _number(self, meaning: Meaning) -> str:
        if meaning.kind in MOMENTS:
            return self._days(meaning)
        cell, bound = self._cell(meaning.name), self.derived.get(meaning.name)
        if meaning.kind == "duration":
            return f"(epoch({cell}) / 864e2)"
        if meaning.kind == "flag":
            return f"CASE {self._label(meaning)} WHEN 'true' THEN 1e0 WHEN 'false' THEN 0e0 END"
        value = f"CAST({cell} AS DOUBLE PRECISION)"
        if not (bound and bound.tree.type in (*INTEGERS, "double")):
            # Through text, a float32 of 0.1 is 0.1. Where REAL has 64 bits, text would lose some.
            spelled, words = f"CAST({cell} AS TEXT)", _words(meaning)
            value = (
                f"CASE WHEN lower(trim({spelled})) IN ({_listed(words)}) THEN NULL"
                f" WHEN CAST(1e-1 AS REAL) = 1e-1 THEN {value}"
                f" ELSE CAST({spelled} AS DOUBLE PRECISION) END"
            )
        for code in dict.fromkeys(numeric_codes(meaning.codes, TYPED)):
            value = f"NULLIF({value}, {real(code)})"
        return value

    def _text(self, meaning: Meaning) -> str:
        trimmed = f"trim(CAST({self._cell(meaning.name)} AS TEXT), {_PADDING})"
        numbers = [code for code in meaning.codes if re.match(NUMBER, code)]
        absent = ["", *meaning.codes, *(code + end for code in numbers for end in (".0", ".00"))]
        absent += _words(meaning) if meaning.is_numeric else []
        if len(absent) == 1:
            return f"NULLIF({trimmed}, '')"
        is_folded = meaning.is_numeric or meaning.fold_case
        test = f"lower({trimmed})" if is_folded else trimmed
        listed = _listed(map(str.lower, absent) if is_folded else absent)
        return f"CASE WHEN {test} IN ({listed}) THEN NULL ELSE {trimmed} END"

    def _label(self, meaning: Meaning) -> str:
        if meaning.kind == "flag":  # SQLite has 1 and 0 for them
            word = f"lower({self._text(meaning)})"
            if meaning.name in self.derived:
                word = f"lower(CAST({self._cell(meaning.name)} AS TEXT))"
            spellings = "WHEN '1' THEN 'true' WHEN '1.0' THEN 'true'"
            spellings += " WHEN '0' THEN 'false' WHEN '0.0' THEN 'false'"
            return f"CASE {word} {spellings} ELSE {word} END"
        return f"lower({self._text(meaning)})" if meaning.fold_case else self._text(meaning)

    def _days(self, meaning: Meaning) -> str:
        bound = self.derived.get(meaning.name)
        days = bound and self._days_of(meaning.name, bound.tree)
        if not days:
            spelled = f"trim(CAST({self._cell(meaning.name)} AS TEXT))"
            is_iso = f"{spelled} LIKE '____-__-__%'"
            absent = _listed([*_words(meaning), *map(str.lower, meaning.codes)])
            self.unreadable[f"NOT ({is_iso} OR lower({spelled}) IN ({absent}))"] = None
            days = f"CASE WHEN {is_iso} THEN {_iso_days(spelled)} END"
        codes = ", ".join(real(day // 1) for day in map(_day, meaning.codes) if day is not None)
        return f"CASE WHEN floor({days}) IN ({codes}) THEN NULL ELSE {days} END" if codes else days

    def _days_of(self, name: str, node: Node) -> str | None:
        """A date, or a sum of dates and days, as days. None where that is not what it is."""
        if node.meaning and node.type in _MOMENT_TYPES:
            return self._days(node.meaning)
        constant = node.parts[0] if node.op == "operator_cast" else node
        if isinstance(constant.value, str) and (day := _day(constant.value)) is not None:
            return real(day)
        is_span = node.op == "-" and all(part.type in _MOMENT_TYPES for part in node.parts)
        if not (is_span or (node.op in ("+", "-") and node.type == "date")):
            return None
        parts = [
            part.spelled(lambda node, parts: self._shared(name, node, parts))
            if part.type in INTEGERS
            else self._days_of(name, part)
            for part in node.parts
        ]
        return None if None in parts else node.template.format(*parts)

    def _value(self, meaning: Meaning, kind: str) -> str:
        """A column as an expression sees it. `kind` is its type there."""
        if meaning.is_spelled:
            spelled = self._text(meaning)
            whole = f"substr({spelled}, 1, length({spelled}) - 2)"
            return f"CASE WHEN {spelled} LIKE '%.0' THEN {whole} ELSE {spelled} END"
        if kind in NUMBERS:
            return self._number(meaning)
        if kind == "boolean":
            return f"({self._label(meaning)} = 'true')"
        if kind == "varchar":
            return self._text(meaning)
        cell = self._cell(meaning.name)
        if kind in _MOMENT_TYPES and meaning.codes:
            cell = f"CASE WHEN {self._days(meaning)} IS NOT NULL THEN {cell} END"
        return f"CAST({cell} AS {kind.upper()})" if kind in _MOMENT_TYPES else cell

    def _shared(self, name: str, node: Node, parts: list[str]) -> str:
        """A node of the expression of the column `name`, in a way that both databases read."""
        op, types = node.op, {part.type for part in node.parts}
        if node.meaning:
            return self._value(node.meaning, node.type)
        if op == "days" and (span := self._days_of(name, node.parts[0])):
            return span
        is_on_dates = op.startswith("compare_") or (op == "-" and node.type in INTEGERS)
        if is_on_dates and types & {*_MOMENT_TYPES}:
            days = [self._days_of(name, part) for part in node.parts]
            if None not in days:
                sql = node.template.format(*days)
                return f"CAST({sql} AS BIGINT)" if op == "-" else sql
        if op in ("/", "//", "%", "quotient") and types <= NUMBERS:
            return _division(node, *parts)
        if op in ("if", "by_wholeness"):
            return "CASE WHEN {} THEN {} ELSE {} END".format(*parts)
        if op in ("least", "greatest"):
            return _extreme("<=" if op == "least" else ">=", parts)
        if op in ("^", "**"):
            return "power({}, {})".format(*parts)
        if op in _INFIXES:
            return f"({parts[0]} {_INFIXES[op]} {parts[1]})"
        if op == "checked":
            return f"CASE WHEN {parts[0]} = floor({parts[0]}) THEN {parts[0]} END"
        if op == "operator_cast" and node.type == "boolean" and node.parts[0].value in ("t", "f"):
            return str(node.parts[0].value == "t").lower()  # DuckDB 1 spells true and false so
        written = node.template.format(*["0"] * len(parts))
        is_ours = node.value is not None or op in ("without_nan", "coalesce")
        if not is_ours and not _SHARED_TOKENS.fullmatch(written):
            raise UsageError(
                f"--as sql: in {quote(name)}, {quote(written, 30)} is not SQL that other databases"
                " share. Derive it another way."
            )
        return node.template.removeprefix("main.").format(*parts)


def _listed(words: Iterable[str]) -> str:
    return ", ".join(map(text, dict.fromkeys(words)))


def _words(meaning: Meaning) -> list[str]:
    """The words that stand for a missing number or date, in lower case."""
    words = (code.lower() for code in meaning.codes if not re.match(NUMBER, code))
    return [*MISSING_NUMBERS, "-nan", *words]


def _day(spelled: str) -> float | None:
    with contextlib.suppress(RowError):
        (day,) = Meaning("", "timestamp").numbers(pa.chunked_array([[spelled]]))
        return float(day) if day == day else None
    return None


def _iso_days(spelled: str) -> str:
    """Days since 1970, from ISO text: the databases share no function for it."""

    def part(start: int | str, length: int | str = 2, kind: str = "INTEGER") -> str:
        return f"CAST('0' || rtrim(substr({spelled}, {start}, {length}), 'Z') AS {kind})"

    # In years that start in March the leap day comes last, and months have 30.6 days.
    is_early = f"CASE WHEN {part(6)} < 3 THEN 1 ELSE 0 END"
    year, month = f"({part(1, 4)} - {is_early})", f"({part(6)} - 3 + 12 * {is_early})"
    leaps = f"floor({year} / 4e0) - floor({year} / 1e2) + floor({year} / 4e2)"
    day = f"365 * {year} + {leaps} + floor((153 * {month} + 2) / 5e0) + {part(9)} - 719469"
    # A zone, such as -04 or +05:30, follows the seconds.
    end = f"instr(replace(substr({spelled}, 20), '-', '+') || '+', '+')"
    zone = f"(60 * {part(f'{end} + 20')} + {part(f'{end} + 23')})"
    sign = f"CASE WHEN substr({spelled}, {end} + 19, 1) = '-' THEN -1 ELSE 1 END"
    minutes = f"60 * {part(12)} + {part(15)} - {sign} * {zone}"
    seconds = f"60 * ({minutes}) + {part(18, f'{end} + 1', 'DOUBLE PRECISION')}"
    return f"CASE WHEN length({spelled}) = 10 THEN 0e0 ELSE ({seconds}) / 864e2 END + ({day})"


def _division(node: Node, top: str, bottom: str) -> str:
    """SQLite would round whole numbers, and gives NULL where DuckDB gives infinity."""
    quotient = f"({top} * 1e0 / NULLIF({bottom}, 0))"
    if node.op in ("%", "quotient"):
        sql = f"mod({top}, NULLIF({bottom}, 0))" if node.op == "%" else f"trunc{quotient}"
        return f"CAST({sql} AS BIGINT)" if node.type in INTEGERS else sql
    if node.parts[1].value:
        return f"({top} * 1e0 / {bottom})"
    return f"COALESCE({quotient}, NULLIF({top}, 0) * 1e999 + 0 * {bottom})"


def _extreme(order: str, parts: list[str]) -> str:
    """SQLite lacks `least` and `greatest`. As in DuckDB, this passes over NULL."""
    cases = []
    for at, part in enumerate(parts[:-1]):
        tests = [f"({other} IS NULL OR {part} {order} {other})" for other in parts[at + 1 :]]
        cases.append(f"WHEN {' AND '.join([f'{part} IS NOT NULL', *tests])} THEN {part}")
    return f"CASE {' '.join(cases)} ELSE {parts[-1]} END" if cases else parts[0]
