"""Where rows lie, and which are nearest to each other."""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.parallel import blocks, each
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.methods.made_up.rows import Numbers

_CELLS = 1 << 22  # distances held at once


def mid_ranks(values: Floats, among: Floats, weights: Floats) -> Floats:
    """Each column's share of the table below a value, with ties halved and straight lines between
    the values that occur; NaN where it is missing."""
    ranks = np.empty(values.shape)
    for column, known in enumerate(among.T):
        present = ~np.isnan(known)
        distinct, places = np.unique(known[present], return_inverse=True)
        shares = np.bincount(places, weights[present]) / weights[present].sum()
        ranks[:, column] = np.interp(values[:, column], distinct, np.cumsum(shares) - shares / 2)
    return ranks


def positions(table: PoolTable, numbers: Numbers, values: Floats, v: CodedMatrix) -> Floats:
    """The numbers' ranks, from 0 to 1, and the design's indicators of levels, flags and gaps."""
    ranks = mid_ranks(values, numbers.values, table.arrays.weights)
    columns = [
        column
        for block, span in table.design.spans()
        if span.start < table.arrays.main_width
        for column in range(span.start + (block.number in numbers.names), span.stop)
    ]
    return np.c_[
        np.nan_to_num(ranks, nan=0.5).astype("f4"), v.select(np.array(columns, np.intp)).dense("f4")
    ]


def nearest(points: Floats, among: Floats, count: int = 1) -> Ints:
    """(points, count): the rows of `among` that are nearest, in no order."""
    count = min(count, len(among))
    half_lengths = np.einsum("ij,ij->i", among, among) / 2

    def part(rows: slice) -> Ints:
        distances = points[rows] @ among.T
        np.subtract(half_lengths, distances, out=distances)
        if count == 1:
            return distances.argmin(1)[:, None]
        return np.argpartition(distances, count - 1, axis=1)[:, :count].copy()

    return np.vstack(list(each(part, blocks(len(points), max(16, _CELLS // len(among))))))


def row_codes(columns: Floats) -> Ints:
    """Codes from 0 that are equal where rows are. A gap equals a gap."""
    codes = np.zeros(len(columns), np.intp)
    for column in columns.T:
        distinct, ranks = np.unique(column, return_inverse=True)
        codes = np.unique(codes * len(distinct) + ranks, return_inverse=True)[1]
    return codes
