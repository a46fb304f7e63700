"""An expression as a typed tree, whose result does not depend on how its columns are stored.

DuckDB's parser says what each operator is. The pass spells the tree for DuckDB, and
models/sql_columns.py spells the same tree for other databases too.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from squashcli.tables.expressions.database import identifier, real, text
from squashcli.tables.expressions.parser import Expression, Syntax, spell
from squashcli.tables.schema.meaning import Meaning
from squashcli.tables.schema.numbers import NUMBER

EQUALITIES = {
    "compare_equal", "compare_notequal", "compare_in", "compare_not_in", "compare_distinct_from",
    "compare_not_distinct_from",
}  # fmt: skip
INTEGERS = {sign + size for sign in ("", "u") for size in
            ("tinyint", "smallint", "integer", "bigint", "hugeint")}  # fmt: skip
NUMBERS = {*INTEGERS, "double", "float", "decimal"}
_ARITHMETIC = ("+", "-", "*", "/")  # NaN goes through them as NULL does
_SOURCES_OF_NAN = (
    *_ARITHMETIC,
    "%",
    "//",
    "quotient",
    "^",
    "**",
    "pow",
    "power",
    "fmod",
    "operator_cast",
)
_JOINS_TEXT = ("||", "concat", "concat_ws")
_SYNONYMS = {"mod": "%", "divide": "//"}
_MOST_TRIALS = 32  # of which arguments a function needs whole


@dataclass(frozen=True)
class Node:
    op: str  # "column", "constant", a function, DuckDB's name for an operator, or one of ours
    type: str  # DuckDB's
    template: str  # its SQL, with {0} for its first part
    parts: tuple[Node, ...] = ()
    meaning: Meaning | None = None  # of a column
    value: str | float | None = None  # of a constant
    may_be_whole: bool = False  # a double that is an integer where its columns are stored as such

    def spelled(self, respell: Callable[[Node, list[str]], str | None] | None = None) -> str:
        """Return its SQL. `respell` may give another for any node, from that of its parts."""
        parts = [part.spelled(respell) for part in self.parts]
        return (respell and respell(self, parts)) or self.template.format(*parts)

    def walk(self) -> Iterator[Node]:
        yield self
        for part in self.parts:
            yield from part.walk()


def typed_tree(
    expression: Expression,
    meanings: Mapping[str, Meaning],
    blank: pa.Table,
    cursor: duckdb.DuckDBPyConnection,
) -> Node:
    """`blank` has the columns' types. Raises duckdb.Error where those do not fit."""
    builder = _Builder(expression, meanings, cursor.from_arrow(blank))
    root = _without_nan(builder.node(expression.syntax))
    if root.type == "interval":  # its days, as a date is
        return Node("days", "double", "(epoch({0}) / 86400)", (root,))
    if root.type in ("decimal", "hugeint", "uhugeint"):  # which are no plain numbers in Arrow
        return Node("double", "double", "CAST({0} AS DOUBLE PRECISION)", (root,))
    return root


class _Builder:
    def __init__(
        self, expression: Expression, meanings: Mapping[str, Meaning], rows: duckdb.DuckDBPyRelation
    ) -> None:
        self.rows = rows
        self.meanings = {name.lower(): meaning for name, meaning in meanings.items()}
        self.keeps_floats = any(meaning.kind == "float" for meaning in meanings.values())
        # It stands for a part in a template, and the text cannot hold its own digest.
        self.mark = "p" + hashlib.sha256(expression.text.encode()).hexdigest()[:24] + "_"
        nodes = [node for node in _descendants(expression.syntax) if node["class"] == "CONSTANT"]
        self.constants = dict(zip(map(id, nodes), spell(nodes), strict=True))

    def node(self, syntax: Syntax) -> Node:
        if syntax["class"] == "CONSTANT":
            return self._constant(self.constants[id(syntax)])
        if syntax["class"] == "COLUMN_REF" and len(syntax["column_names"]) == 1:
            return self._column(self.meanings[syntax["column_names"][0].lower()])
        op = str(syntax.get("function_name", syntax["type"])).lower()
        if _is_opaque(syntax):
            return self._typed("opaque", _escaped(spell([syntax])[0]), ())
        template, children = self._template(syntax)
        parts = [self.node(child) for child in children]
        if op not in _ARITHMETIC:
            parts = list(map(_without_nan, parts))
        if op.startswith(("compare_", "conjunction_")):
            return Node(
                op, "boolean", template, _as_labels(parts) if op in EQUALITIES else (*parts,)
            )
        if self.keeps_floats:
            return self._typed(op, template, parts)
        op = _SYNONYMS.get(op, op)
        if op in ("//", "%") and len(parts) == 2 and {part.type for part in parts} <= NUMBERS:
            is_whole = {part.type for part in parts} <= INTEGERS
            template = f"({{0}} {op} NULLIF({{1}}, 0))"
            template = "trunc({0} / NULLIF({1}, 0))" if op == "//" and not is_whole else template
            is_open = not is_whole and all(p.may_be_whole or p.type in INTEGERS for p in parts)
            node = self._typed("quotient" if op == "//" else op, template, parts)
            return dataclasses.replace(node, may_be_whole=is_open)
        if op in _JOINS_TEXT:
            cast = "operator_cast", "CAST({0} AS TEXT)"
            parts = [self._call(*cast, [part]) if part.may_be_whole else part for part in parts]
        return self._call(op, template, parts)

    def _column(self, meaning: Meaning) -> Node:
        node = self._typed("column", _escaped(identifier(meaning.name)), ())
        return dataclasses.replace(node, meaning=meaning, may_be_whole=node.type == "double")

    def _constant(self, sql: str) -> Node:
        if match := re.fullmatch(r"'((?:[^']|'')*)'", sql):
            return _text_constant(match[1].replace("''", "'"))
        if re.fullmatch(r"-?\d+", sql):
            return Node("constant", "bigint", f"({sql})" if "-" in sql else sql, value=float(sql))
        if re.match(NUMBER, sql):  # a decimal would be exact beside integers, and not beside floats
            return Node("constant", "double", real(float(sql)), value=float(sql))
        return self._typed("constant", _escaped(sql), ())

    def _template(self, syntax: Syntax) -> tuple[str, list[Syntax]]:
        children: list[Syntax] = []

        def marked(value: object) -> object:
            if isinstance(value, list):
                return [marked(item) for item in value]
            if not isinstance(value, dict) or value.get("class") == "TYPE":
                return value
            if value is syntax or "class" not in value:
                return {key: marked(item) for key, item in value.items()}
            children.append(value)
            name = [f"{self.mark}{len(children) - 1}"]
            reference = {"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": name}
            return reference | {"alias": value.get("alias", "")}

        (sql,) = spell([marked(syntax)])  # type: ignore[list-item]
        template = re.sub(rf"{self.mark}(\d+)", r"{\1}", _escaped(sql))
        return f"({template})" if syntax["class"] in ("CASE", "COLLATE") else template, children

    def _typed(self, op: str, template: str, parts: Sequence[Node]) -> Node:
        node = Node(op, "", template, tuple(parts))
        return dataclasses.replace(node, type=self.rows.project(node.spelled()).types[0].id)

    def _call(self, op: str, template: str, parts: list[Node]) -> Node:
        """A whole number acts as an integer, whether it is stored as one or not."""
        try:
            plain = self._typed(op, template, parts)
        except duckdb.BinderException:
            if (node := self._with_integers(op, template, parts)) is None:
                raise
            return node
        open_parts = [part for part in parts if part.may_be_whole]
        if not open_parts or plain.type == "boolean":
            return plain
        try:
            integers = [_integer(part, "bigint") if part.may_be_whole else part for part in parts]
            whole = self._typed(op, template, integers)
        except duckdb.BinderException:
            return plain
        if plain.type == "double":
            return dataclasses.replace(plain, may_be_whole=whole.type in INTEGERS)
        if whole.type != plain.type or (op == "operator_cast" and plain.type != "varchar"):
            return plain
        tests = [Node("test", "boolean", _IS_WHOLE, (part,)) for part in open_parts]
        test = Node(
            "test", "boolean", " AND ".join(f"{{{at}}}" for at in range(len(tests))), (*tests,)
        )
        template = "(CASE WHEN {0} THEN COALESCE(TRY({1}), {2}) ELSE {2} END)"
        return Node("by_wholeness", plain.type, template, (test, whole, plain))

    def _with_integers(self, op: str, template: str, parts: list[Node]) -> Node | None:
        """The call with the fewest of its numbers made integers, as `substr` or a date's + need."""
        places = [at for at, part in enumerate(parts) if part.may_be_whole or part.type == "bigint"]
        choices = (
            chosen
            for count in range(1, len(places) + 1)
            for chosen in itertools.combinations(places, count)
        )
        for chosen in [*itertools.islice(choices, _MOST_TRIALS), places] if places else ():
            for kind in ("bigint", "integer"):
                made = [_checked(p, kind) if at in chosen else p for at, p in enumerate(parts)]
                with contextlib.suppress(duckdb.BinderException):
                    node = self._typed(op, template, made)
                    is_open = node.type == "double" and any(part.may_be_whole for part in made)
                    return dataclasses.replace(node, may_be_whole=is_open)
        return None


_IS_WHOLE = "({0} = floor({0}) AND abs({0}) < 1e16)"


def _integer(number: Node, kind: str) -> Node:
    return Node("integer", kind, f"CAST({{0}} AS {kind.upper()})", (number,))


def _checked(number: Node, kind: str) -> Node:
    if number.type == "double":
        refusal = "error({0} || ' is no whole number. Write floor() or round() around it')"
        template = f"(CASE WHEN {{0}} <> floor({{0}}) THEN {refusal} ELSE {{0}} END)"
        number = Node("checked", "double", template, (number,))
    return _integer(number, kind)


def _without_nan(node: Node) -> Node:
    if node.type in ("double", "float") and node.op in _SOURCES_OF_NAN:
        guard = "NULLIF({0}, 'NaN')"
        return Node("without_nan", node.type, guard, (node,), may_be_whole=node.may_be_whole)
    return node


def _text_constant(value: str) -> Node:
    return Node("constant", "varchar", _escaped(text(value)), value=value)


def _as_labels(parts: list[Node]) -> tuple[Node, ...]:
    """A column of text equals a constant where the pass would make one level of them."""
    texts = [str(part.value).strip() for part in parts if isinstance(part.value, str)]
    column = next((part for part in parts if part.meaning and part.type == "varchar"), None)
    if column is None or column.meaning is None or len(texts) != len(parts) - 1:
        return tuple(parts)
    is_folded = column.meaning.fold_case or bool({*map(str.lower, texts)} & {"true", "false"})
    label = Node("lower", "varchar", "lower({0})", (column,)) if is_folded else column
    if "" in texts:
        label = Node("coalesce", "varchar", "COALESCE({0}, '')", (label,))
    constants = (_text_constant(value.lower() if is_folded else value) for value in texts)
    return tuple(label if part is column else next(constants) for part in parts)


def _is_opaque(syntax: Syntax) -> bool:
    """Whether it has parts that mean nothing on their own, so that it stays as it is written."""
    is_method = syntax.get("schema") not in (None, "", "main")  # x.lower()
    is_path = syntax["class"] == "COLUMN_REF" or syntax["type"] in ("ARRAY_SLICE", "STRUCT_EXTRACT")
    has_lambda = any(node["class"] == "LAMBDA" for node in [syntax, *_children(syntax)])
    return is_method or is_path or has_lambda


def _children(value: object) -> Iterator[Syntax]:
    for item in value.values() if isinstance(value, dict) else value:  # type: ignore[attr-defined]
        if isinstance(item, dict) and "class" in item:
            yield item
        elif isinstance(item, dict | list):
            yield from _children(item)


def _descendants(syntax: Syntax) -> Iterator[Syntax]:
    yield syntax
    for child in _children(syntax):
        yield from _descendants(child)


def _escaped(sql: str) -> str:
    return sql.replace("{", "{{").replace("}", "}}")
