"""The rows that a model is fitted to, held in memory or read again for each sum over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.models.model import Encoding
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.glm import Totals, added
from squashcli.numerics.parallel import blocks, each
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan

_SAMPLE_CELLS = 20_000_000


@dataclass(frozen=True)
class Arrays:
    """Rows that have a response and a weight above zero."""

    at: Ints  # their places in the frame
    x: Floats
    y: Floats
    offset: Floats
    weights: Floats


Work = Callable[[Arrays], Totals]


def usable(encoding: Encoding, frame: Frame) -> tuple[Ints, Floats, Floats]:
    """The places, responses and weights of the rows that count."""
    y = encoding.outcome.targets(frame, encoding.roles)
    weights = frame.row_weights
    at = np.flatnonzero(~np.isnan(y[:, 0]) & (weights > 0))
    return at, y[at], weights[at]


def _total(encoding: Encoding, frame: Frame, work: Work) -> Totals:
    at, y, weights = usable(encoding, frame)

    def part(rows: slice) -> Totals:
        own = frame.take(at[rows])
        x, offset = encoding.design.matrix(own), encoding.offset(own)
        return work(Arrays(at[rows], x, y[rows], offset, weights[rows]))

    return added(each(part, blocks(len(at))))


@dataclass(frozen=True)
class _PieceTotal:
    encoding: Encoding
    work: Work

    def __call__(self, batch: Batch) -> Totals:
        frame = batch.frame(self.encoding.roles).take(batch.training)
        return _total(self.encoding, frame, self.work)


@dataclass(frozen=True)
class FitRows:
    encoding: Encoding
    frame: Frame  # every row; with a stream, the pool, weighted to stand for them
    stream: Scan | None = None

    def total(self, work: Work) -> Totals:
        """The sum of the work over all rows. For Dask the work must pickle."""
        if (stream := self.stream) is None:
            return self.held_total(work)
        return added(stream.map(_PieceTotal(self.encoding, work)))

    def held_total(self, work: Work) -> Totals:
        return _total(self.encoding, self.frame, work)

    def sample(self) -> tuple[Arrays, bool]:
        """As many held rows as make a matrix of modest size, and whether they are all there are."""
        at, y, weights = usable(self.encoding, self.frame)
        stride = -(-len(at) * len(self.encoding.design.names) // _SAMPLE_CELLS)
        own = self.frame.take(at[::stride])
        x, offset = self.encoding.design.matrix(own), self.encoding.offset(own)
        arrays = Arrays(at[::stride], x, y[::stride], offset, weights[::stride])
        return arrays, stride == 1 and self.stream is None
