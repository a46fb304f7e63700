"""The failures that users can act on, each with its exit status."""

from __future__ import annotations

from collections.abc import Iterable


class SquashError(Exception):
    """Any failure that squashcli foresees."""

    exit_code = 1


class DataError(SquashError):
    """Bad data, or a file that cannot be read or written."""


class UsageError(SquashError):
    """Bad options or config."""

    exit_code = 2


class QualityError(SquashError):
    """A result below what was asked for."""

    exit_code = 3


class RowError(DataError):
    """A fault in one row of a piece. The scan adds the file and the rows before the piece."""

    def __init__(self, row: int, column: str | None, problem: str) -> None:
        super().__init__(row, column, problem)
        self.row, self.column, self.problem = row, column, problem

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {quote(self.column)}"
        return f"row {self.row + 1}{column}: {self.problem}"

    def within(self, file: str, rows_before: int = 0) -> DataError:
        return DataError(f"{file}, {RowError(self.row + rows_before, self.column, self.problem)}")


class StartsWithText(RowError):
    """A piece's first value is a word, in a column that was taken to hold numbers."""


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quote(value: object, most: int = 60) -> str:
    """A name or value from users' data, fit to stand in a message."""
    text = str(value)
    return '"' + printable(text[:most]) + ("..." if len(text) > most else "") + '"'


def listing(values: Iterable[object], most: int = 8) -> str:
    values = list(values)
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(quote(value) for value in values[:most]) + more


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the closest known name, or nothing."""
    import difflib

    by_lower = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean {quote(by_lower[close[0]])}?" if close else ""


def flag(option: str) -> str:
    """The option as the command line spells it."""
    return "--" + option.rstrip("_").replace("_", "-")
