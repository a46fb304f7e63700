"""The metadata by which our Parquet files describe themselves."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any

from squashcli.errors import DataError
from squashcli.reporting import plain
from squashcli.tables.parquet_file import footer
from squashcli.tables.sources import Source

FORMAT_VERSION = 1
_KEY, _CHECKSUM = b"squashcli", b"squashcli.sha256"
_MISFITS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)
Stamp = dict[str, Any]


def stamp_metadata(kind: str, content: Stamp) -> dict[bytes, bytes]:
    """Every stamp has `kind`, `format_version` and a `summary` for `show`."""
    text = json.dumps(plain({"kind": kind, "format_version": FORMAT_VERSION, **content})).encode()
    return {_KEY: text, _CHECKSUM: hashlib.sha256(text).hexdigest().encode()}


def read_stamp(source: Source) -> Stamp | None:
    """None for a file that squashcli did not write."""
    metadata = (footer(source).metadata or {}) if source.is_parquet else {}
    if _KEY not in metadata and _CHECKSUM not in metadata:
        return None
    with damage_check(source.name):
        stamp = json.loads(metadata[_KEY])
        if stamp["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{source.name} has format version {stamp['format_version']}, and this squashcli"
                f" reads up to {FORMAT_VERSION}. Upgrade squashcli."
            )
        if metadata[_CHECKSUM] != hashlib.sha256(metadata[_KEY]).hexdigest().encode():
            raise ValueError("its checksum is wrong")
        if not (isinstance(stamp["kind"], str) and isinstance(stamp["summary"], dict)):
            raise TypeError("it has no kind or summary")
    return stamp


def require_stamp(source: Source, kind: str) -> Stamp:
    stamp = read_stamp(source)
    if stamp is None or stamp["kind"] != kind:
        found = f"a {stamp['kind']} file" if stamp else "not one that squashcli wrote"
        raise DataError(f"{source.name} is not a {kind} file: it is {found}.")
    return stamp


@contextlib.contextmanager
def damage_check(name: str) -> Iterator[None]:
    """Around code that unpacks a stamp: whatever does not fit is damage to the file."""
    try:
        yield
    except _MISFITS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise DataError(f"{name} is damaged ({cause}). Make it again.") from None
