"""A Python object where a path may stand."""

from __future__ import annotations

from squashcli.reporting import Result


class Given(str):
    """It reads as its name, as a path does, and holds a `Result` or an Arrow stream."""

    value: object

    def __new__(cls, name: str, value: object = None) -> Given:
        given = super().__new__(cls, name)
        given.value = value
        return given


def is_table_object(value: object) -> bool:
    return isinstance(value, Result) or hasattr(value, "__arrow_c_stream__")
