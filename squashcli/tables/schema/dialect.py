"""How a table spells its cells."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None = None
    decimal: str = "."
    thousands: str | None = None
    units: tuple[str, ...] = ()
    encoding: str = "utf-8"
    skip_rows: int = 0
    has_header: bool = True
    is_untyped: bool = False  # every cell is text, as in CSV, and its type is ours to find
    quote: str | None = '"'
    escape: str | None = None
    trusts_quotes: bool = False  # the mark was stated, so an odd use of it is no sign of another
    skip_footer: int = 0

    @property
    def plain_numbers(self) -> bool:
        return self.decimal == "." and self.thousands is None


TYPED = Dialect()  # of Parquet, and of rows that we have given their types
