"""Files appear whole or not at all, and those of one run appear together."""

from __future__ import annotations

import contextlib
import contextvars
import errno
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from squashcli.errors import DataError
from squashcli.reporting import OUTPUT_LOCK, PARTIAL_FILES


@dataclass(frozen=True)
class Staged:
    path: str  # as it was given
    real: str
    partial: str  # holds the new contents


_STAGED: contextvars.ContextVar[list[Staged]] = contextvars.ContextVar("staged")


@contextlib.contextmanager
def writing(path: str) -> Iterator[None]:
    """Turn the system's errors into ours, with the file's name."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise DataError(f"cannot write {path}: {cause}.") from None


def check_writable(path: str) -> None:
    real = os.path.realpath(path)
    if os.path.exists(real) and not os.path.isfile(real):
        raise DataError(f"cannot write {real}: it is not an ordinary file.")
    folder = os.path.dirname(real)
    while not os.path.exists(folder):
        folder = os.path.dirname(folder)
    with writing(path):
        if not os.path.isdir(folder):
            raise OSError(errno.ENOTDIR, "")
        tempfile.TemporaryFile(dir=folder).close()


@contextlib.contextmanager
def atomic(path: str) -> Iterator[BinaryIO]:
    """A file beside `path`, which takes its place only if the block ends well.

    Within `held_back`, it waits for `publish`.
    """
    real = os.path.realpath(path)
    new = Staged(path, real, _beside(real))
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(_remove, new.partial)
        with writing(path):
            os.makedirs(os.path.dirname(real), exist_ok=True)
            with OUTPUT_LOCK:
                PARTIAL_FILES.add(new.partial)
                file = open(new.partial, "xb")  # noqa: SIM115
            with file:
                if os.path.exists(real):
                    os.chmod(new.partial, os.stat(real).st_mode & 0o777)
                yield file
                file.flush()
                os.fsync(file.fileno())
        if (waiting := _STAGED.get(None)) is None:
            publish([new])
        else:
            waiting.append(new)
            on_failure.pop_all()


@contextlib.contextmanager
def held_back() -> Iterator[list[Staged]]:
    """The files that the block writes. Those that it does not publish are removed."""
    waiting: list[Staged] = []
    token = _STAGED.set(waiting)
    try:
        yield waiting
    finally:
        _STAGED.reset(token)
        for file in waiting:
            _remove(file.partial)


def publish(files: Sequence[Staged]) -> None:
    """Rename them all. If one fails, put back the old files of those before it."""
    with OUTPUT_LOCK, contextlib.ExitStack() as cleanup, contextlib.ExitStack() as undo:
        for file in files:
            old, is_new = _beside(file.real), not os.path.exists(file.real)
            cleanup.callback(_remove, old)
            with contextlib.suppress(OSError):  # some filesystems have no links
                os.link(file.real, old)
            with writing(file.path):
                os.replace(file.partial, file.real)
            if is_new:
                undo.callback(_remove, file.real)
            elif os.path.exists(old):
                undo.callback(os.replace, old, file.real)
        undo.pop_all()


def _beside(real: str) -> str:
    """Hidden, so that no folder or glob takes what a killed run leaves."""
    folder, name = os.path.split(real)
    return os.path.join(folder, f".{name[:100]}.{os.urandom(6).hex()}.partial")


def _remove(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
    PARTIAL_FILES.discard(path)
