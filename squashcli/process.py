"""Everything that squashcli does to the process that it runs in."""

from __future__ import annotations

import collections
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of malloc.h
_LOCK = threading.Lock()
_USERS: collections.Counter[str] = collections.Counter()
_UNDO: dict[str, Callable[[], object]] = {}


@contextlib.contextmanager
def _while_in_use(name: str, change: Callable[[], Callable[[], object]]) -> Iterator[None]:
    """The first of any overlapping calls makes the change, and the last takes it back."""
    with _LOCK:
        if not _USERS[name]:
            _UNDO[name] = change()
        _USERS[name] += 1
    try:
        yield
    finally:
        with _LOCK:
            _USERS[name] -= 1
            if not _USERS[name]:
                _UNDO.pop(name)()


def one_blas_thread() -> contextlib.AbstractContextManager[None]:
    """We spread fixed blocks over the cores ourselves. BLAS's own threads would fight with ours,
    and would round differently for each count of cores."""
    from threadpoolctl import ThreadpoolController

    def change() -> Callable[[], object]:
        libraries = ThreadpoolController().select(user_api="blas").lib_controllers
        before = [library.num_threads for library in libraries]
        _set_threads(libraries, [1] * len(libraries))
        return lambda: _set_threads(libraries, before)

    return _while_in_use("blas", change)


def _set_threads(libraries: list[Any], counts: list[int]) -> None:
    for library, count in zip(libraries, counts, strict=True):
        # threadpoolctl 3.8 heeds only the thread that set OpenBLAS first, and the call that ends
        # last may be on another.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


def silenced(logger: str) -> contextlib.AbstractContextManager[None]:
    import logging

    def change() -> Callable[[], object]:
        muted = logging.getLogger(logger)
        level = muted.level
        muted.setLevel(logging.CRITICAL)
        return lambda: muted.setLevel(level)

    return _while_in_use(logger, change)


def on_log(show: Callable[[str, bool], None]) -> None:
    """Pass each message about the machine to `show`, with whether it is a warning.

    Such messages are logged and not reported, as they are no part of a result.
    """
    import logging

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            show(record.getMessage(), record.levelno >= logging.WARNING)

    logger = logging.getLogger("squashcli")
    logger.handlers, logger.propagate = [Handler()], False
    logger.setLevel(logging.INFO)


def usable_cores(root: Path = Path("/")) -> int:
    """Count the cores that the process may use, within its container's or service's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    counts, top = [cores or 1], root / "sys/fs/cgroup"
    quotas = [[top / "cpu/cpu.cfs_quota_us", top / "cpu/cpu.cfs_period_us"], [top / "cpu.max"]]
    with contextlib.suppress(OSError):
        cgroup = Path((root / "proc/self/cgroup").read_text().rpartition("0::/")[2].strip())
        quotas += [[top / group / "cpu.max"] for group in (cgroup, *cgroup.parents)]
    for files in quotas:
        with contextlib.suppress(OSError, ValueError):  # without a quota, it is "max" or -1
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            counts += [-(-quota // period)] * (quota > 0)
    return min(counts)


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("this command does without pandas", name=name)


def tune_own_process(needs_pandas: bool) -> None:
    """Only the command line calls this, as none of it can be undone."""
    import ctypes
    import gc

    gc.set_threshold(100_000)  # most objects here are modules' own, and a search finds no garbage
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # its idle threads would spin beside ours
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # or a busy core slows LightGBM 4 times
    # With these, each piece gets the buffers of the last, where the kernel would clear new pages.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "2000")  # milliseconds; this is Arrow's allocator
    with contextlib.suppress(AttributeError, OSError, TypeError):  # only glibc has it
        for option, size in ((_M_MMAP_THRESHOLD, 32 << 20), (_M_TRIM_THRESHOLD, 64 << 20)):
            ctypes.CDLL(None).mallopt(option, size)
    if not needs_pandas:
        # pyarrow imports it wherever it can, which took 0.36 s, as long as the rest of start-up.
        sys.meta_path.insert(0, _WithoutPandas())
