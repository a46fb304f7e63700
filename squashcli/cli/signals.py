"""SIGINT and SIGTERM end a run at once, and leave no half-written file."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from typing import NoReturn

from squashcli.reporting import PARTIAL_FILES

INTERRUPTED = 130
_LEAVING = threading.RLock()


def leave_on_signals() -> None:
    """Handlers run in the main thread, which may be stuck in a read, so a thread listens too."""
    wakeups, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    threading.Thread(target=lambda: _leave(os.read(wakeups, 1)), daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _leave)


def _leave(*_: object) -> NoReturn:
    """Not by an exception, which a library could swallow, or which would wait for busy threads."""
    with _LEAVING:
        for path in list(PARTIAL_FILES):
            with contextlib.suppress(OSError):
                os.unlink(path)
        with contextlib.suppress(OSError):
            os.write(2, b"\nInterrupted.\n" if os.isatty(2) else b"Interrupted.\n")
        os._exit(INTERRUPTED)
