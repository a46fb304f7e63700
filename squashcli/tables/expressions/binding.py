"""An expression bound to its columns, once and before any row is read."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from squashcli.errors import RowError, UsageError, listing, nearest, quote
from squashcli.tables.expressions.database import cause, closed_database
from squashcli.tables.expressions.parser import Expression
from squashcli.tables.expressions.tree import EQUALITIES, NUMBERS, Node, typed_tree
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.kinds import Kind
from squashcli.tables.schema.meaning import Meaning

_MOST_READINGS = 256  # of one expression's columns
_SKIP_NULL = ("least", "greatest")
# What a column may also be taken for, where the expression does not fit its kind.
_OTHER_KINDS: dict[Kind | None, tuple[Kind, ...]] = {
    "empty": ("number", "timestamp"),
    "date": ("text", "timestamp"),
    "timestamp": ("text", "date"),
    "instant": ("text",),
    "flag": ("text",),
}


@dataclass(frozen=True)
class BoundExpression:
    expression: Expression
    meanings: dict[str, Meaning]  # of the columns that it reads
    tree: Node
    type: pa.DataType

    def evaluate(self, rows: pa.Table, dialect: Dialect) -> tuple[pa.ChunkedArray, list[str]]:
        """Return the value of each row, and any warnings. Raises RowError."""
        inputs = _inputs(self.meanings, rows, dialect)
        sql = self.tree.spelled()
        try:
            values = _run(sql, inputs)
        except duckdb.Error as error:
            row, problem = _first_failure(sql, inputs, error)
            hint = "TRY(...) around it gives a missing value there."
            raise RowError(row, None, f"{self.expression} fails: {problem}\n{hint}") from None
        return values.cast(self.type, safe=False), self._skipped_gaps(inputs, values)

    def _skipped_gaps(self, inputs: pa.Table, values: pa.ChunkedArray) -> list[str]:
        calls = [node for node in self.tree.walk() if node.op in _SKIP_NULL]
        read = {node.meaning.name for call in calls for node in call.walk() if node.meaning}
        gaps = sorted(name for name in read if inputs[name].null_count)
        if not gaps:
            return []
        with contextlib.suppress(duckdb.Error):
            if _run(self.tree.spelled(_keeping_null), inputs).equals(values):
                return []
        return [
            f"{self.expression}: {calls[0].op}() passes over a missing {listing(gaps)}, and gives"
            " its other argument. To cap x and keep its gaps, write if(x > 100, 100, x); to fill"
            " them, coalesce."
        ]

    @property
    def warnings(self) -> list[str]:
        """Warn of comparisons with a missing code, which the expression never sees."""
        found = []
        for node in (node for node in self.tree.walk() if node.op in EQUALITIES):
            meaning = next((part.meaning for part in node.parts if part.meaning), None)
            for part in node.parts if meaning and meaning.codes else ():
                if meaning and part.value not in (None, "") and _is_code(part.value, meaning):
                    found.append(
                        f"{self.expression}: {quote(meaning.name)} is compared with its missing"
                        " code, and such a cell is NULL there. Write IS NULL."
                    )
        return found


def bind(expression: Expression, meanings: Sequence[Meaning], blank: pa.Table) -> BoundExpression:
    """Take each column for what the expression needs, among what its kind allows.

    `blank` has the types in which the columns are stored.
    """
    errors: list[UsageError] = []
    best = None
    readings = itertools.product(*map(_readings, meanings))
    for reading in itertools.islice(readings, _MOST_READINGS):
        try:
            bound = _bound(expression, reading, blank)
        except UsageError as error:
            errors.append(error)
            continue
        if best is None or _strain(bound.tree) < _strain(best.tree):
            best = bound
        if not _strain(best.tree):
            break
    if best is None or (errors and _orders_words(best.tree)):
        raise errors[0]
    for meaning in meanings:  # labels stay labels where that will do, as a word may come later
        if meaning.is_categorical and meaning.kind == "number":
            reading_as_text = best.meanings | {meaning.name: meaning.as_text()}
            with contextlib.suppress(UsageError):
                bound = _bound(expression, [*reading_as_text.values()], blank)
                if bound.type == best.type and _strain(bound.tree) <= _strain(best.tree):
                    best = bound
    return best


def _readings(meaning: Meaning) -> list[Meaning]:
    others = [dataclasses.replace(meaning, kind=k) for k in _OTHER_KINDS.get(meaning.kind, ())]
    is_label = meaning.is_categorical and meaning.kind == "number"
    return [meaning, *others, *([meaning.as_text()] if is_label else [])]


def _bound(expression: Expression, reading: Sequence[Meaning], blank: pa.Table) -> BoundExpression:
    meanings = {meaning.name: meaning for meaning in reading}
    inputs = _inputs(meanings, blank, TYPED)
    try:
        with closed_database().cursor() as cursor:
            tree = typed_tree(expression, meanings, inputs, cursor)
        kind = _run(tree.spelled(), inputs).type
    except duckdb.Error as error:
        raise UsageError(f"{expression}: {cause(error)}") from None
    except RecursionError:
        raise UsageError(f"{expression} is nested too deeply. Derive it in steps.") from None
    try:  # a constant that does not fit shows only where there is a row
        _run(tree.spelled(), inputs.take(pa.nulls(1, pa.int32())))
    except duckdb.ConversionException as error:
        raise UsageError(f"{expression}: {cause(error)}") from None
    except duckdb.Error:
        pass  # only a missing value fails, and there may be none
    return BoundExpression(expression, meanings, tree, kind)


def _strain(tree: Node) -> int:
    """Count the places where DuckDB would convert or order text, or turn it into a flag."""

    def is_strained(node: Node) -> bool:
        types = {part.type for part in node.parts if part.op != "constant"}
        if node.op not in EQUALITIES:
            return "varchar" in types and (node.op.startswith("compare_") or node.op == "hash")
        words = {str(part.value).lower() for part in node.parts}
        if "boolean" in types and words & {"true", "false"}:
            return True
        return "varchar" in types and any(p.type in (*NUMBERS, "boolean") for p in node.parts)

    return sum(map(is_strained, tree.walk()))


def _orders_words(tree: Node) -> bool:
    """A date may be compared as text with '2021-07', but not with 'July'."""
    orderings = (n for n in tree.walk() if n.op.startswith("compare_") and n.op not in EQUALITIES)
    values = (part.value for node in orderings for part in node.parts)
    return any(isinstance(value, str) and not value[:4].isdigit() for value in values)


def _is_code(value: object, meaning: Meaning) -> bool:
    return meaning.labels(pa.chunked_array([[value]])).names[0] is None


def _keeping_null(node: Node, parts: list[str]) -> str | None:
    if node.op not in _SKIP_NULL:
        return None
    is_known = " AND ".join(f"{part} IS NOT NULL" for part in parts)
    return f"(CASE WHEN {is_known} THEN {node.template.format(*parts)} END)"


def _inputs(meanings: Mapping[str, Meaning], rows: pa.Table, dialect: Dialect) -> pa.Table:
    columns = {name: meaning.values(rows[name], dialect) for name, meaning in meanings.items()}
    return pa.table(columns or {"_": pa.nulls(rows.num_rows, pa.int8())})


def _run(sql: str, rows: pa.Table) -> pa.ChunkedArray:
    with closed_database().cursor() as cursor:
        values = cursor.from_arrow(rows.__arrow_c_stream__()).project(f"{sql} AS v")
        return values.to_arrow_table().column(0)


def _first_failure(sql: str, rows: pa.Table, error: Exception) -> tuple[int, str]:
    low, high = 0, rows.num_rows
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _run(sql, rows[low:middle])
            low = middle
        except duckdb.Error as earlier:
            high, error = middle, earlier
    return low, cause(error)


def matching(reference: str, names: Collection[str]) -> list[str]:
    """SQL does not tell upper from lower case."""
    if reference in names:
        return [reference]
    return [name for name in names if name.lower() == reference.lower()]


def find_columns(expression: Expression, names: Collection[str], table: str) -> list[str]:
    found = list(dict.fromkeys(_found(expression, names, table)))
    if len({name.lower() for name in found}) < len(found):
        raise UsageError(f"{expression}: SQL cannot tell apart columns that differ only in case.")
    return found


def _found(expression: Expression, names: Collection[str], table: str) -> Iterator[str]:
    for reference in expression.references:
        dotted = ".".join(reference)
        if matches := matching(reference[0], names):
            yield from matches
        elif dotted in names:
            raise UsageError(f'{expression}: a name with a dot goes in double quotes: "{dotted}".')
        else:
            hint = nearest(dotted, names) or " Text goes in single quotes, and names in double."
            raise UsageError(f"{expression}: {table} has no column {quote(dotted)}.{hint}")
