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

    def gram(self, weights: Floats) -> Floats:
        """Sum the weights for each pair of columns. A row's codes must rise."""
        lower, rows = np.zeros((self.width, self.width)), (*self.codes.shape, self.codes)
        call("indicator_loops.sum_pairs", *rows, self.width, np.ascontiguousarray(weights), lower)
        return lower + np.tril(lower, -1).T
