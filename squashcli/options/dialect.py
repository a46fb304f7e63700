"""The options that say how a CSV file spells its cells."""

from __future__ import annotations

import codecs
import string
from collections.abc import Collection
from types import SimpleNamespace

from squashcli.errors import UsageError, quote
from squashcli.options.table import DIALECT, Settings
from squashcli.tables.schema.dialect import Dialect


def dialect_of(settings: Settings, skipped: Collection[str] = ()) -> Dialect:
    """The `skipped` options keep their defaults."""
    given = (settings.given & {*DIALECT}) - {*skipped}
    values = {name: getattr(settings if name in given else Settings, name) for name in DIALECT}
    csv = SimpleNamespace(**values)
    delimiter = "\t" if csv.delimiter in ("tab", "\\t") else csv.delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
        raise UsageError(f"--delimiter must be one ASCII character or tab, not {quote(delimiter)}.")
    for name, mark in (("--decimal", csv.decimal), ("--thousands", csv.thousands)):
        if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in "+-"):
            raise UsageError(f"{name} must be one mark, such as a comma, not {quote(mark)}.")
    if csv.decimal == csv.thousands:
        raise UsageError("--decimal and --thousands must differ.")
    quote_mark = None if csv.quote.lower() == "none" else csv.quote
    for name, mark in (("--quote", quote_mark), ("--escape", csv.escape)):
        if mark is not None and mark not in set(string.punctuation) - {delimiter}:
            raise UsageError(
                f"{name} must be one mark other than the delimiter, not {quote(mark)}."
            )
    try:
        "a".encode(csv.encoding)
    except (LookupError, ValueError):
        raise UsageError(f"--encoding {quote(csv.encoding)} is not a text encoding.") from None
    return Dialect(
        delimiter=delimiter,
        decimal=csv.decimal,
        thousands=csv.thousands,
        units=tuple(sign.strip() for item in csv.unit for sign in item.split(",") if sign.strip()),
        encoding=codecs.lookup(csv.encoding).name,
        skip_rows=csv.skip_rows,
        has_header=not csv.no_header,
        is_untyped=True,
        quote=quote_mark,
        escape=None if csv.escape == quote_mark else csv.escape,  # "" needs no option
        trusts_quotes="quote" in given,
        skip_footer=csv.skip_footer,
    )
