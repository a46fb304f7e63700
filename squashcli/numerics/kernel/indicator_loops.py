"""Loops over a matrix of zeros and ones that is held as codes: `count` of them for each row."""

from __future__ import annotations

from typing import Any

import numpy as np

from squashcli.numerics.kernel.compiler import Count, Floats, Offsets, Singles, inner, loop, past


@inner
def _add(to: Any, values: Any, factor: Any, width: int) -> None:
    for j in range(width):
        to[j] += factor * values[j]


@inner
def _add_three(to: Any, a: Any, b: Any, c: Any, width: int) -> None:
    for j in range(width):
        to[j] += a[j] + b[j] + c[j]


@loop(codes="size * count", table="levels * width", out="size * width")
def gather_rows(
    size: Count,
    count: Count,
    codes: Offsets,
    levels: Count,
    width: Count,
    table: Singles,
    out: Singles,
) -> int:
    """Add to each row of `out` the rows of `table` at its codes."""
    for i in range(size):
        to, at = past(out, i * width), past(codes, i * count)
        for c in range(0, count - 2, 3):
            first, second = past(table, at[c] * width), past(table, at[c + 1] * width)
            _add_three(to, first, second, past(table, at[c + 2] * width), width)
        for c in range(count - count % 3, count):
            _add(to, past(table, at[c] * width), np.float32(1), width)
    return 0


@loop(codes="size * count", values="size * width", weights="size", table="levels * width")
def scatter_rows(
    size: Count,
    count: Count,
    codes: Offsets,
    levels: Count,
    width: Count,
    values: Singles,
    weights: Singles,
    table: Singles,
) -> int:
    """Add each weighted row of `values` to the rows of `table` at its codes."""
    for i in range(size):
        row = past(values, i * width)
        for c in range(count):
            _add(past(table, codes[i * count + c] * width), row, weights[i], width)
    return 0


@loop(codes="size * count", weights="size", table="levels * levels")
def sum_pairs(
    size: Count, count: Count, codes: Offsets, levels: Count, weights: Floats, table: Floats
) -> int:
    """One column of codes at a time, whose rows of the table then stay in the cache."""
    for first in range(count):
        for i in range(size):
            at, weight = past(codes, i * count), weights[i]
            row = past(table, at[first] * levels)
            for second in range(first + 1):
                row[at[second]] += weight
    return 0
