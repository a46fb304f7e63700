"""Where pieces are worked on: this machine's threads, or a Dask cluster."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from squashcli import __version__, limits
from squashcli.errors import DataError, UsageError, quote
from squashcli.numerics.parallel import core_count
from squashcli.process import one_blas_thread, silenced


@dataclass(frozen=True)
class Workers:
    submit: Callable[..., Any]  # takes the piece's decoded bytes, a function and its arguments
    result: Callable[[Any], Any]
    window: int  # pieces in flight
    room: float = math.inf  # for their decoded bytes; one piece is in flight whatever its size


@contextlib.contextmanager
def start_workers(threads: int | None, scheduler: str | None = None) -> Iterator[Workers]:
    if scheduler:
        with _cluster(scheduler) as workers:
            yield workers
        return
    threads = core_count(threads)
    pools: dict[int, ThreadPoolExecutor] = {}

    def submit(size: int, *call: Any) -> Any:
        # The allocators keep memory for each thread, so large pieces stay with a few of them.
        count = min(threads, 1 << (limits.BYTES_IN_FLIGHT // max(size, 1)).bit_length())
        if count not in pools:
            pools[count] = ThreadPoolExecutor(count)
        return pools[count].submit(*call)

    try:
        # With one thread the reader waits for the worker, so that one core is all that is used.
        window = 2 * threads if threads > 1 else 1
        yield Workers(submit, lambda future: future.result(), window, limits.BYTES_IN_FLIGHT)
    finally:
        for pool in pools.values():
            pool.shutdown(wait=False, cancel_futures=True)


def _one_blas_thread(task: Callable[..., Any], *arguments: Any) -> Any:
    with one_blas_thread():
        return task(*arguments)


def _check_versions(client: Any) -> None:
    import pkgutil

    found = client.run(pkgutil.resolve_name, "squashcli:__version__", on_error="return")
    for worker, version in found.items():
        if isinstance(version, ImportError | str) and version != __version__:
            raise DataError(f"the Dask worker {worker} needs squashcli {__version__} installed.")


@contextlib.contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        import distributed
    except ImportError:
        raise UsageError("--scheduler needs Dask: install squashcli with its dask extra.") from None
    try:
        distributed.comm.get_address_host_port(address)
    except ValueError:
        raise UsageError(f"--scheduler takes tcp://HOST:PORT, not {quote(address)}.") from None

    def submit(size: int, *call: Any) -> Any:
        return client.submit(_one_blas_thread, *call, pure=False)

    def result(future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=5)
            except TimeoutError:
                # Dask would wait for ever for a worker to come back.
                client.wait_for_workers(1, timeout=60)

    try:
        with (
            silenced("distributed"),
            distributed.Client(address, timeout=15, set_as_default=False) as client,
        ):
            client.wait_for_workers(1, timeout=60)
            _check_versions(client)
            yield Workers(submit, result, 2 * sum(client.nthreads().values()))
    except BrokenPipeError:
        raise
    except (OSError, CancelledError, distributed.CancelledError, distributed.KilledWorker) as error:
        raise DataError(f"the Dask cluster at {address} failed: {error}") from None
