"""A model's columns in SQL that DuckDB and SQLite read alike."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from squashcli.columns.roles import Roles
from squashcli.errors import UsageError, quote
from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.numbers import NUMBER, numeric_codes

# All that the two split into the same tokens. Brackets and other kinds of quoting they do not, so
# there a stranger's expression could end in one database where it goes on in the other.
_TOKEN = re.compile(
    r"""\s+|--[^\n\r]*|('(?:[^']|'')*'|"(?:[^"]|"")*"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)"""
    r"""|[^\W\d]\w*(?!['\w])|::|<>|[<>!=]=|\|\||//|\*\*|(?!/\*)[-+*/%^<>=(),.])"""
)
_SHARED = """
    and or not is null in between case when then else end true false coalesce nullif abs ln log10
    log2 sqrt exp pow power floor ceil sign length substr replace trim if least greatest
    + - * / < > = <= >= <> != == || , ( )
""".split()  # noqa: SIM905
_LONGEST = 1 << 20  # characters of one column, as each use repeats what it is made from


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def real(value: float) -> str:
    """With an exponent, or DuckDB would take it for a decimal."""
    spelled = repr(float(value)).replace("inf", "1e999")
    spelled += "" if "e" in spelled else "e0"
    return f"({spelled})" if spelled.startswith("-") else spelled


def _unless(value: str, test: str, absent: Iterable[str]) -> str:
    listed = ", ".join(dict.fromkeys(absent))
    return f"CASE WHEN {test} IN ({listed}) THEN NULL ELSE {value} END" if listed else value


def _days(moment: str) -> str:
    """Since 1970, from its ISO text: the databases share no function for it."""

    def part(start: int, length: int = 2) -> str:
        return f"CAST('0' || substr(CAST({moment} AS TEXT), {start}, {length}) AS INTEGER)"

    # In years that start in March the leap day comes last, and months have 30.6 days.
    is_early = f"CASE WHEN {part(6)} < 3 THEN 1 ELSE 0 END"
    year, month = f"({part(1, 4)} - {is_early})", f"({part(6)} - 3 + 12 * {is_early})"
    leaps = f"floor({year} / 4e0) - floor({year} / 1e2) + floor({year} / 4e2)"
    day = f"365 * {year} + {leaps} + floor((153 * {month} + 2) / 5e0) + {part(9)} - 719469"
    seconds = f"CAST('0' || substr(CAST({moment} AS TEXT), 18) AS DOUBLE PRECISION)"
    return f"({day} + (3600 * {part(12)} + 60 * {part(15)} + {seconds}) / 864e2)"


@dataclass
class SqlColumns:
    roles: Roles
    kinds: Mapping[str, str]  # "date" or "fraction", for the columns that are
    doubts: dict[str, list[str]] = field(default_factory=dict)  # by derived column: DuckDB's own

    def number(self, name: str) -> str:
        """NULL where it is missing."""
        codes = self.roles.codes(name)
        if self.kinds.get(name) == "date":
            return _days(self._present(name))
        value = f"NULLIF(CAST({self._cell(name)} AS DOUBLE PRECISION), 'NaN')"
        numbers = numeric_codes(codes, TYPED)
        with np.errstate(over="ignore"):  # as a column of single precision holds them
            numbers += np.array(numbers, np.float32).tolist()
        return _unless(value, value, map(real, numbers))

    def label(self, name: str, is_folded: bool) -> str:
        """'' where it is missing."""
        value = f"trim(CAST({self._present(name)} AS TEXT))"
        return f"COALESCE({f'lower({value})' if is_folded else value}, '')"

    def _present(self, name: str) -> str:
        cell, codes = self._cell(name), self.roles.codes(name)
        spellings = [*codes, *(f"{code}.0" for code in codes if re.match(NUMBER, code))]
        test = f"trim(CAST({cell} AS TEXT))"
        if self.roles.fold_case:
            test, spellings = f"lower({test})", [code.lower() for code in spellings]
        return _unless(cell, test, map(text, spellings))

    def _cell(self, name: str) -> str:
        if name not in self.roles.derive:
            return '"' + name.replace('"', '""') + '"'
        spelled = f"({' '.join(self._spelled(name, _tokens(name, self.roles.derive[name])))})"
        if len(spelled) > _LONGEST:
            raise UsageError(f"--as sql: {quote(name)} is derived in too many steps to write out.")
        return spelled

    def _spelled(self, name: str, tokens: list[str]) -> Iterator[str]:
        """Each column as the pass sees it, and whole numbers divided as DuckDB divides them."""
        columns, at = self._operands(name, tokens), 0
        while at < len(tokens):
            token, ahead = tokens[at], tokens[at + 1 : at + 2]
            dates = [own for own in columns[at : at + 3 : 2] if self.kinds.get(own or "") == "date"]
            if len(dates) == 2 and ahead == ["-"]:
                yield f"({self.number(str(dates[0]))} - {self.number(str(dates[1]))})"
                at += 2
            elif (column := columns[at]) is not None:
                kind = self.kinds.get(column)
                if kind == "date":
                    self.doubts.setdefault(name, []).append(column)
                yield self.number(column) if kind == "fraction" else self._present(column)
            elif token.lower() in ("if", "least", "greatest") and ahead == ["("]:
                arguments, at = _arguments(tokens, at + 2)
                parts = [f"({' '.join(self._spelled(name, own))})" for own in arguments]
                yield _as_case(token.lower(), parts)
            else:
                if token.lower() not in _SHARED and not re.match(r"'|\.?\d", token):
                    self.doubts.setdefault(name, []).append(token)
                yield "* 1e0 /" if token == "/" else token
            at += 1

    def _operands(self, name: str, tokens: list[str]) -> list[str | None]:
        """The column that each token names, if it does."""
        from squashcli.tables.expressions.parser import parse_expression

        expression = parse_expression(self.roles.derive[name], f"--derive {quote(name)} =")
        earlier = list(self.roles.derive)[: list(self.roles.derive).index(name)]
        known = [*self.kinds, *self.roles.missing_in, *earlier]
        spelling = {
            own.lower(): own for own in known if own in earlier or own not in self.roles.derive
        }
        used = {parts[0].lower(): parts[0] for parts in expression.references}
        if used.keys() & {own.lower() for own in self.roles.derive} - {
            own.lower() for own in earlier
        }:
            raise UsageError(f"--as sql: {quote(name)} uses a column that is derived after it.")
        columns: list[str | None] = []
        for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            word = (token[1:-1].replace('""', '"') if token[0] == '"' else token).lower()
            is_column = word in used and after != "(" and before.lower() not in (".", "::", "as")
            columns.append(spelling.get(word, used[word]) if is_column else None)
        return columns


def _tokens(name: str, expression: str) -> list[str]:
    tokens: list[str] = []
    at = 0
    while at < len(expression):
        if not (match := _TOKEN.match(expression, at)):
            raise UsageError(
                f"--as sql: in {quote(name)}, {quote(expression[at:], 20)} is not SQL that other"
                " databases share. Derive it another way."
            )
        tokens += filter(None, [match[1]])
        at = match.end()
    return tokens


def _arguments(tokens: list[str], start: int) -> tuple[list[list[str]], int]:
    """Those of a call whose bracket has just opened, and the place where it closes."""
    arguments: list[list[str]] = [[]]
    depth, at = 0, start
    while depth or tokens[at] != ")":
        depth += (tokens[at] == "(") - (tokens[at] == ")")
        if tokens[at] == "," and not depth:
            arguments.append([])
        else:
            arguments[-1].append(tokens[at])
        at += 1
    return arguments, at


def _as_case(function: str, parts: list[str]) -> str:
    """SQLite lacks these. As in DuckDB, `least` and `greatest` pass over NULL."""
    if function == "if":
        return "CASE WHEN {} THEN {} ELSE {} END".format(*parts)
    sign = "<=" if function == "least" else ">="
    cases = []
    for at, own in enumerate(parts[:-1]):
        tests = [f"({other} IS NULL OR {own} {sign} {other})" for other in parts[at + 1 :]]
        cases.append(f"WHEN {' AND '.join([f'{own} IS NOT NULL', *tests])} THEN {own}")
    return f"CASE {' '.join(cases)} ELSE {parts[-1]} END" if cases else parts[0]
