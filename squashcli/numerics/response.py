"""A declared model's response, as a GLM takes it."""

from __future__ import annotations

from dataclasses import dataclass

from squashcli.numerics.arrays import Floats, Rows
from squashcli.numerics.families import Family


@dataclass(frozen=True)
class Response:
    family: Family
    y: Floats  # (rows, k); the family's placeholder where there is none
    offset: Floats  # (rows,)
    prior: Floats  # (rows,): the row's weight in this model alone; 0 without a response

    def take(self, rows: Rows) -> Response:
        return Response(self.family, self.y[rows], self.offset[rows], self.prior[rows])
