"""Messages, the progress bar and summaries, as a terminal or a log shows them."""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import Any

from squashcli.cli.summary import render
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
    elif settings.as_ == "table" and result.table:
        from squashcli.tables.output.writers import csv_writer

        with csv_writer(sys.stdout.buffer) as write:
            write(result.table)
    elif result.failure or not (
        settings.quiet and (settings.output or settings.max_drift is not None)
    ):
        print(render(summary))
    sys.stdout.flush()
