"""The options that say how a CSV file spells its cells."""

from __future__ import annotations

import codecs
import string

from squashcli.errors import UsageError, quote
from squashcli.options.table import Settings
from squashcli.tables.schema.dialect import Dialect


def dialect_of(settings: Settings) -> Dialect:
    delimiter = "\t" if settings.delimiter in ("tab", "\\t") else settings.delimiter
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n\0'):
        raise UsageError(f"--delimiter must be one ASCII character or tab, not {quote(delimiter)}.")
    for name, mark in (("--decimal", settings.decimal), ("--thousands", settings.thousands)):
        if mark is not None and (len(mark) != 1 or mark.isalnum() or mark in "+-"):
            raise UsageError(f"{name} must be one mark, such as a comma, not {quote(mark)}.")
    if settings.decimal == settings.thousands:
        raise UsageError("--decimal and --thousands must differ.")
    quote_mark = None if settings.quote.lower() == "none" else settings.quote
    for name, mark in (("--quote", quote_mark), ("--escape", settings.escape)):
        if mark is not None and mark not in set(string.punctuation) - {delimiter}:
            raise UsageError(
                f"{name} must be one mark other than the delimiter, not {quote(mark)}."
            )
    try:
        "a".encode(settings.encoding)
    except (LookupError, ValueError):
        raise UsageError(f"--encoding {quote(settings.encoding)} is not a text encoding.") from None
    return Dialect(
        delimiter,
        settings.decimal,
        settings.thousands,
        tuple(sign.strip() for item in settings.unit for sign in item.split(",") if sign.strip()),
        codecs.lookup(settings.encoding).name,
        settings.skip_rows,
        not settings.no_header,
        is_untyped=True,
        quote=quote_mark,
        escape=None if settings.escape == quote_mark else settings.escape,  # "" needs no option
        trusts_quotes="quote" in settings.given,
        skip_footer=settings.skip_footer,
    )
