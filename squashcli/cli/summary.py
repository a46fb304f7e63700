"""A summary as text. It leaves out what only costs the reader time; `--json` has all of it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from squashcli.columns.spelling import is_spline_basis, readable
from squashcli.errors import printable

Record = dict[str, Any]
_HIDDEN = ("command", "config", "notes", "warnings")
_MOST_LEVELS, _LEVELS_SHOWN = 60, 10  # a label with more levels is shown by a few


def render(summary: dict[str, Any]) -> str:
    """Plain values as aligned lines, then each list of records as a table."""
    shown = {
        key: value
        for key, value in _abridged(summary).items()
        if key not in _HIDDEN and value not in (None, [], {})
    }
    spell = functools.partial(readable, dates=shown.get("dates", ()))
    if references := shown.get("reference_levels"):
        shown["reference_levels"] = [spell(f"{k}[{_cell(v)}]") for k, v in references.items()]
    tables = {k: v for k, v in shown.items() if isinstance(v, list) and isinstance(v[0], dict)}
    lines = {_title(k): _cell(v) for k, v in shown.items() if k not in tables}
    width = max(map(len, lines), default=0)
    parts = ["\n".join(f"{key:{width}}  {value}" for key, value in lines.items())]
    parts += [f"{_title(key)}:\n{_table(records, spell)}" for key, records in tables.items()]
    return "\n\n".join(parts)


def _abridged(summary: dict[str, Any]) -> dict[str, Any]:
    """Keep the gains only of a single model, and the shares only of columns that drifted."""
    summary = dict(summary)
    if len(summary.get("models") or ()) > 1:
        summary.pop("gains", None)
    if "shares" in summary:
        summary["shares"] = [
            row for row in summary["shares"] if row["column"] in summary["drifted"]
        ]
    return summary


def _title(key: str) -> str:
    return printable(key.replace("_", " "))


def _table(records: list[Record], spell: Callable[[str], str]) -> str:
    from tabulate import tabulate

    runs = [list(run) for _, run in itertools.groupby(records, _label)]
    rows = [_flat(record) for run in runs for record in _shown_levels(run)]
    keys = dict.fromkeys(key for row in rows for key in row)
    filled = [key for key in keys if not all(_is_blank(key, row.get(key)) for row in rows)]
    sides = ["left" if any(_is_text(row.get(key)) for row in rows) else "right" for key in filled]
    for row, key in itertools.product(rows, ("term", "group")):
        if isinstance(row.get(key), str):
            row[key] = spell(row[key])
    cells = [[_cell(row.get(key)) for key in filled] for row in rows]
    text = tabulate(cells, list(map(printable, filled)), disable_numparse=True, colalign=sides)
    return "\n".join([text, *dict.fromkeys(_omissions(runs, spell))])


def _label(record: Record) -> tuple[str | None, object]:
    """The label of which the record is a level, if any, and its model."""
    term, bracket, _ = str(record.get("term")).partition("[")
    name = term if bracket else record.get("column") if "group" in record else None
    return name, record.get("model")


def _is_long(run: list[Record]) -> bool:
    return len(run) > _MOST_LEVELS and _label(run[0])[0] is not None


def _shown_levels(run: list[Record]) -> list[Record]:
    """Of a long label, keep the levels that drifted most, else the heaviest, else the first."""
    if not _is_long(run):
        return run
    sizes = [record.get("psi") or record.get("weight") or 0 for record in run]
    ranked = sorted(range(len(run)), key=lambda at: -sizes[at])
    return [run[at] for at in sorted(ranked[:_LEVELS_SHOWN])]


def _omissions(runs: list[list[Record]], spell: Callable[[str], str]) -> Iterator[str]:
    for run in filter(_is_long, runs):
        name = printable(spell(str(_label(run[0])[0])))
        yield f"({name}: {_LEVELS_SHOWN} of {len(run):,} rows are shown; --json has all)"


def _flat(record: Record) -> Record:
    """A dict within a record, such as a curve's heights, spreads over columns of its own."""
    row = {
        f"sd({name})" if key == "level_sd" else name: cell
        for key, value in record.items()
        for name, cell in (value if isinstance(value, dict) else {key: value}).items()
    }
    if "ratio" in row and is_spline_basis(str(row.get("term"))):
        row["ratio"] = None
    return row


def _is_blank(key: str, value: object) -> bool:
    """A column of errors that are all zero says nothing, as on a table, which is no squash."""
    return value is None or value == [] or (value == 0 and key.endswith("_error"))


def _is_text(value: object) -> bool:
    return isinstance(value, str | list)


def _cell(value: object, most: int = 12) -> str:
    if isinstance(value, dict):
        return _cell([f"{_cell(key)} {_cell(item)}" for key, item in value.items()], most)
    if isinstance(value, list):
        more = f" and {len(value) - most} more" if len(value) > most else ""
        return ", ".join(map(_cell, value[:most])) + more
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else printable(str(value)) or '""'
