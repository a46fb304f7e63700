"""SIGINT, SIGTERM and SIGHUP end a run at once, and leave no half-written file."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import threading
from typing import NoReturn

from squashcli.reporting import OUTPUT_LOCK, PARTIAL_FILES

INTERRUPTED = 130


def leave_on_signals() -> None:
    """Handlers run in the main thread, which may be stuck in a read, so a thread listens too."""
    wakeups, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    threading.Thread(target=_listen, args=[wakeups], daemon=True).start()
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
            signal.signal(number, _handle)


def _listen(wakeups: int) -> NoReturn:
    number = os.read(wakeups, 1)[0]
    with OUTPUT_LOCK:
        _leave(number)


def _handle(number: int, frame: object) -> None:
    # This very thread may be renaming the outputs. The listener then waits until all are done.
    if OUTPUT_LOCK.acquire(blocking=False):
        _leave(number)


def _leave(number: int) -> NoReturn:
    """Not by an exception, which a library could swallow, or which would wait for busy threads."""
    for path in list(PARTIAL_FILES):
        with contextlib.suppress(OSError):
            os.unlink(path)
    with contextlib.suppress(OSError):
        os.write(2, b"\nInterrupted.\n" if os.isatty(2) else b"Interrupted.\n")
    # A shell stops its loop only if the command dies of the signal, and it shows SIGINT as 130.
    # SIGTERM has always given 130 too, and scripts test for that.
    if number != signal.SIGTERM:
        ctypes.pythonapi.PyOS_setsig(number, None)  # SIG_DFL; signal.signal needs the main thread
        signal.raise_signal(number)
    os._exit(INTERRUPTED)
