"""Arithmetic on all cores whose rounding does not depend on how many there are.

Work is cut into blocks by its size alone, and the results are combined in order.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from squashcli.numerics.arrays import Floats
from squashcli.process import usable_cores

A = TypeVar("A")
B = TypeVar("B")
BLOCK_ROWS = 4096
_POOL: contextvars.ContextVar[ThreadPoolExecutor | None] = contextvars.ContextVar(
    "pool", default=None
)


def core_count(asked: int | None) -> int:
    return asked or usable_cores()


@contextlib.contextmanager
def cores(asked: int | None) -> Iterator[None]:
    """Within the block, `each` uses this many threads. Calls from those threads run in place."""
    with ThreadPoolExecutor(core_count(asked)) as pool:
        token = _POOL.set(pool if core_count(asked) > 1 else None)
        try:
            yield
        finally:
            _POOL.reset(token)


def each(function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
    pool, items = _POOL.get(), list(items)
    return pool.map(function, items) if pool and len(items) > 1 else map(function, items)


def blocks(rows: int, size: int = BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size)]


def block_sum(function: Callable[[slice], Floats], rows: int, size: int = BLOCK_ROWS) -> Floats:
    return functools.reduce(operator.add, each(function, blocks(rows, size)))


def block_stack(function: Callable[[slice], Floats], rows: int, size: int = BLOCK_ROWS) -> Floats:
    """The function's rows for each block, one below another."""
    parts = blocks(rows, size)
    first = function(parts[0])
    result = np.empty((rows, *first.shape[1:]), first.dtype)
    result[parts[0]] = first
    list(each(lambda part: result.__setitem__(part, function(part)), parts[1:]))
    return result


def gram(x: Floats, weights: Floats) -> Floats:
    """sum_i w_i x_i x_i' in float64, for weights that are not negative."""
    root = np.sqrt(weights).astype(x.dtype)

    def part(rows: slice) -> Floats:
        scaled = x[rows] * root[rows, None]
        return (scaled.T @ scaled).astype(float, copy=False)

    return block_sum(part, len(x))


def cross(x: Floats, y: Floats, weights: Floats) -> Floats:
    """sum_i w_i x_i y_i' in float64."""
    weights = weights.astype(y.dtype, copy=False)
    return block_sum(
        lambda rows: (x[rows].T @ (y[rows] * weights[rows, None])).astype(float), len(x)
    )


def times(x: Floats, matrix: Floats) -> Floats:
    matrix = matrix.astype(x.dtype, copy=False)
    return block_stack(lambda rows: x[rows] @ matrix, len(x))
