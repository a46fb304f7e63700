"""What a method is asked for, and what it hands back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.keys import piece_generator
from squashcli.reporting import Reporter
from squashcli.squashing.engine.pool_table import PoolTable


@dataclass(frozen=True)
class Request:
    rows: int
    seed: int = 0
    is_pass_seed: bool = True  # whether the pool's keys came from this seed
    distance: str = "el"
    max_weight: float | None = None
    reporter: Reporter = field(default_factory=Reporter)

    def generator(self, purpose: str) -> np.random.Generator:
        return piece_generator(self.seed, b"", purpose)

    @property
    def order_seed(self) -> int | None:
        return None if self.is_pass_seed else self.seed


@dataclass(frozen=True)
class Draw:
    rows: pa.Table
    weights: Floats  # sum to 1
    replicates: Floats | None = None  # see calibration/replicates.py; on the scale of `weights`
    facts: dict[str, Any] = field(default_factory=dict)  # for the summary
    at: Ints | None = None  # the rows' places in the pool; None for made-up rows
    lapses: tuple[str, ...] = ()  # a sentence for each way in which the method fell short


def pool_draw(
    table: PoolTable,
    at: Ints,
    weights: Floats,
    replicates: Floats | None = None,
    lapses: tuple[str, ...] = (),
    **facts: Any,
) -> Draw:
    """These rows of the pool, put back in the table's order."""
    order = np.argsort(at)
    replicates = None if replicates is None else replicates[order]
    rows = table.rows.take(at[order])
    return Draw(rows, weights[order] / weights.sum(), replicates, facts, at[order], lapses)
