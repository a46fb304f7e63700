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
    weights: Floats  # times the trials
    trials: Floats


Work = Callable[[Arrays], Totals]


def usable(encoding: Encoding, frame: Frame) -> tuple[Ints, Floats, Floats]:
    """The places, responses and weights of the rows that count."""
    y = encoding.outcome.targets(frame, encoding.roles)
    weights = frame.row_weights * frame.prior(encoding.roles)
    at = np.flatnonzero(~np.isnan(y[:, 0]) & (weights > 0))
    return at, y[at], weights[at]


def _arrays(encoding: Encoding, frame: Frame, at: Ints, y: Floats, weights: Floats) -> Arrays:
    frame = frame.take(at)
    x, offset = encoding.design.matrix(frame), encoding.offset(frame)
    return Arrays(at, x, y, offset, weights, frame.prior(encoding.roles))


def _total(encoding: Encoding, frame: Frame, work: Work) -> Totals:
    at, y, weights = usable(encoding, frame)

    def part(rows: slice) -> Totals:
        return work(_arrays(encoding, frame, at[rows], y[rows], weights[rows]))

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
        arrays = _arrays(self.encoding, self.frame, at[::stride], y[::stride], weights[::stride])
        return arrays, stride == 1 and self.stream is None
