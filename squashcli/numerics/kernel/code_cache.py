"""Machine code on disk. It is run, so it is kept only where no other user could change it."""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_HERE = Path(__file__).parent
_DIGEST_BYTES = 32


def _folders() -> Iterator[Path]:
    """Yield the package's, the user's, and one for where both are read-only, as in a container."""
    yield _HERE / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "squashcli")
    with contextlib.suppress(OSError):
        yield Path(tempfile.gettempdir(), f"squashcli-{os.getuid()}")


def _is_private(status: os.stat_result) -> bool:
    """Root and the package's owner are trusted, as they could change its source too."""
    return status.st_uid in (0, os.getuid(), _HERE.stat().st_uid) and not status.st_mode & 0o022


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            if not _is_private(folder.stat()):
                continue
            with open(folder / name, "rb") as file:
                # The open file is checked too, as the folder may have been swapped since.
                stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
            if stored[:_DIGEST_BYTES] == _digest(name, stored[_DIGEST_BYTES:]):
                return stored[_DIGEST_BYTES:]
    return None


def store(name: str, code: bytes) -> None:
    log = logging.getLogger("squashcli")
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if not _is_private(folder.stat()):
                log.info(
                    "compiled code is not kept in %s, as another user could write there.", folder
                )
                continue
            descriptor, partial = tempfile.mkstemp(dir=folder)
            with open(descriptor, "wb") as file:
                file.write(_digest(name, code) + code)
                os.fchmod(descriptor, 0o644)  # an image may be built by one user and run by another
            os.replace(partial, folder / name)
            return
    log.warning("no folder can keep the compiled loops. Set XDG_CACHE_HOME to one of your own.")
