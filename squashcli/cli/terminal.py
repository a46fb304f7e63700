"""Messages, the progress bar and summaries, as a terminal or a log shows them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import threading
from collections.abc import Callable
from typing import Any

from squashcli.columns.spelling import readable
from squashcli.errors import printable
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def say(message: str) -> None:
    with contextlib.suppress(OSError):  # a lost log must not lose the output
        print(_safe(message), file=sys.stderr)


class TerminalReporter(Reporter):
    def __init__(self, quiet: bool, rows_to_stdout: bool) -> None:
        super().__init__()
        self.quiet = quiet
        self.bar: Any = None
        self.doing = ""  # what the bar shows
        self.lock = threading.Lock()  # steps are reported from any thread
        if rows_to_stdout:
            self.stdout = sys.stdout.buffer

    def show(self, message: str, warning: bool) -> None:
        if self.bar is not None:
            self.bar.clear()
        if warning or not self.quiet:
            say(f"{'Warning' if warning else 'Note'}: {message}")

    def progress(self, done: int, total: int | None) -> None:
        self._advance("Reading", done, total, unit="B", unit_scale=True)

    def step(self, what: str, done: int, total: int) -> None:
        self._advance(what, done, total, bar_format="{l_bar}{bar}| {elapsed}", delay=1)

    def _advance(self, what: str, done: int, total: int | None, **style: object) -> None:
        if self.quiet or not sys.stderr.isatty():
            return
        with self.lock:
            if self.bar is None or what != self.doing:
                from tqdm import tqdm

                self.close()
                self.bar, self.doing = tqdm(desc=what, total=total, leave=False, **style), what
            self.bar.total = total
            self.bar.update(done - self.bar.n)
            if done == total:
                self.close()

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


def print_result(settings: Settings, result: Result, rows_to_stdout: bool) -> None:
    summary = result.summary
    if settings.json:
        import json

        print(json.dumps(summary, indent=2))
    elif settings.command == "init" and not settings.output:
        print(summary["config"], end="")
    elif rows_to_stdout:
        if not settings.quiet:
            say(render(summary))
    elif "sql" in summary:
        print(summary["sql"])
    elif not (settings.quiet and (settings.output or settings.max_drift is not None)):
        print(render(summary))
    sys.stdout.flush()


def render(summary: dict[str, Any]) -> str:
    """Plain values as aligned lines, then each list of records as a table."""
    hidden = ("command", "config", "notes", "warnings")
    shown = {k: v for k, v in summary.items() if k not in hidden and v not in (None, [], {})}
    spell = functools.partial(readable, dates=shown.get("dates", ()))
    if references := shown.get("reference_levels"):
        shown["reference_levels"] = [spell(f"{k}[{_cell(v)}]") for k, v in references.items()]
    tables = {k: v for k, v in shown.items() if isinstance(v, list) and isinstance(v[0], dict)}
    lines = {_title(k): _cell(v) for k, v in shown.items() if k not in tables}
    width = max(map(len, lines), default=0)
    parts = ["\n".join(f"{key:{width}}  {value}" for key, value in lines.items())]
    parts += [f"{_title(key)}:\n{_table(records, spell)}" for key, records in tables.items()]
    return "\n\n".join(parts)


def _title(key: str) -> str:
    return printable(key.replace("_", " "))


def _table(records: list[dict[str, Any]], spell: Callable[[str], str]) -> str:
    from tabulate import tabulate

    # A dict within a record, such as a curve's heights, spreads over columns of its own.
    flat = [
        {
            name: cell
            for key, value in record.items()
            for name, cell in (value if isinstance(value, dict) else {key: value}).items()
        }
        for record in records
    ]
    keys = list(dict.fromkeys(key for record in flat for key in record))
    sides = ["left" if any(isinstance(r.get(k), str) for r in flat) else "right" for k in keys]
    for record, key in itertools.product(flat, ("term", "group")):
        if isinstance(record.get(key), str):
            record[key] = spell(record[key])
    rows = [[_cell(record.get(key)) for key in keys] for record in flat]
    return tabulate(rows, list(map(printable, keys)), disable_numparse=True, colalign=sides)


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
