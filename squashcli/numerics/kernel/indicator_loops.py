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


@loop(values="size", edges="1 << depth", out="size")
def count_edges(size: Count, values: Floats, depth: Count, edges: Floats, out: Offsets) -> int:
    """Count in `out`, from 0, the rising edges below each value. It is a binary search, in which
    all values take each step together so that none waits for the step before."""
    for level in range(depth - 1, -1, -1):
        half = 1 << level
        for i in range(size):
            out[i] += half * (edges[out[i] + half - 1] < values[i])
    return 0
