"""The metadata by which our Parquet files describe themselves."""

from __future__ import annotations

import contextlib
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from squashcli.errors import DataError
from squashcli.reporting import plain
from squashcli.tables.formats.parquet import file as parquet_file
from squashcli.tables.output.writers import Metadata
from squashcli.tables.sources.source import Source

FORMAT_VERSION = 3
_KEY, _CHECKSUM = b"squashcli", b"squashcli.sha256"
_MISFITS = (LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Footer:
    """What one of our files says of itself. Only the reader of its kind looks into `content`."""

    source: Source
    kind: str
    version: int
    summary: dict[str, Any]  # for `show`
    content: dict[str, Any]


def footer_metadata(kind: str, content: dict[str, Any]) -> Metadata:
    """`content` has a `summary`, and all else that the kind keeps."""
    text = json.dumps(plain({"kind": kind, "format_version": FORMAT_VERSION, **content})).encode()
    return {_KEY: text, _CHECKSUM: hashlib.sha256(text).hexdigest().encode()}


def read_footer(source: Source) -> Footer | None:
    """Return None for a file that squashcli did not write."""
    metadata = (parquet_file.footer(source).metadata or {}) if source.is_parquet else {}
    if _KEY not in metadata and _CHECKSUM not in metadata:
        return None
    with damage_check(source.name):
        content = json.loads(metadata[_KEY])
        if content["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{source.name} has format version {content['format_version']}, and this squashcli"
                f" reads up to {FORMAT_VERSION}. Upgrade squashcli."
            )
        if metadata[_CHECKSUM] != hashlib.sha256(metadata[_KEY]).hexdigest().encode():
            raise ValueError("its checksum is wrong")
        if content["kind"] == "table":  # the example tables were once written so
            return None
        if not (isinstance(content["kind"], str) and isinstance(content["summary"], dict)):
            raise TypeError("it has no kind or summary")
    return Footer(source, content["kind"], content["format_version"], content["summary"], content)


def require_footer(source: Source, kind: str) -> Footer:
    footer = read_footer(source)
    if footer is None or footer.kind != kind:
        found = f"a {footer.kind} file" if footer else "not one that squashcli wrote"
        raise DataError(f"{source.name} is not a {kind} file: it is {found}.")
    return footer


@contextlib.contextmanager
def damage_check(name: str) -> Iterator[None]:
    """Around a reader, and no other code: whatever does not fit is damage to the file."""
    try:
        yield
    except _MISFITS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:100]
        raise DataError(f"{name} is damaged ({cause}). Make it again.") from None
