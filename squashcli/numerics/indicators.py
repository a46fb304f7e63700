"""A sparse matrix of zeros and ones, with as many ones in every row, in single precision."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Rows
from squashcli.numerics.kernel.machine_code import call


@dataclass(frozen=True)
class Indicators:
    codes: Ints  # (rows, ones), int32: the columns of each row's ones, all below `width`
    width: int

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Rows) -> Indicators:
        return Indicators(self.codes[rows], self.width)

    def __matmul__(self, table: Floats) -> Floats:
        """Multiply by a matrix of (width, k)."""
        table = np.ascontiguousarray(table, "f4")
        out = np.zeros((len(self), table.shape[1]), "f4")
        shape = self.width, table.shape[1]
        call("indicator_loops.gather_rows", *self.codes.shape, self.codes, *shape, table, out)
        return out

    def cross(self, values: Floats, weights: Floats) -> Floats:
        """Sum the weighted rows of `values` (rows, k) for each column: (width, k)."""
        values, weights = (np.ascontiguousarray(part, "f4") for part in (values, weights))
        out = np.zeros((self.width, values.shape[1]), "f4")
        rows = *self.codes.shape, self.codes
        call("indicator_loops.scatter_rows", *rows, *out.shape, values, weights, out)
        return out


def band_codes(edges: Floats, values: Floats) -> Ints:
    """Count the rising edges below each value, as int32. NaN gets one more than the edges."""
    depth, values = len(edges).bit_length(), np.ascontiguousarray(values, float)
    padded, codes = np.full(1 << depth, np.inf), np.zeros(len(values), np.int32)
    padded[: len(edges)] = edges
    call("indicator_loops.count_edges", len(values), values, depth, padded, codes)
    codes[np.isnan(values)] = len(edges) + 1
    return codes
