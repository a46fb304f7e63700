"""The rows that a read keeps, to check its quadratic on: see numerics/surrogate.py."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import Frame, Range
from squashcli.models.rows import CountedRows
from squashcli.numerics.arrays import Floats, Ints
from squashcli.tables.schema.labels import Labels


@dataclass(frozen=True)
class CheckRows:
    rows: CountedRows  # with their weights divided by their chances
    chances: Floats
    eta: Floats  # at which each was read

    @classmethod
    def of(cls, rows: CountedRows, at: Ints, chances: Floats, eta: Floats) -> CheckRows:
        """They keep nothing of the other rows in memory."""
        numbers = {name: values[at] for name, values in rows.frame.numbers.items()}
        labels = {name: _occurring(own.take(at)) for name, own in rows.frame.labels.items()}
        frame = Frame(len(at), numbers, dict(rows.frame.ranges), labels, None, None)
        kept = CountedRows(at[:0], frame, rows.y[at], rows.weights[at] / chances, rows.offset[at])
        return cls(kept, chances, eta)

    @classmethod
    def stack(cls, parts: Sequence[CheckRows]) -> CheckRows:
        def joined(name: str) -> Floats:
            return np.concatenate([*map(operator.attrgetter(name), parts)])

        frame = _stacked([part.rows.frame for part in parts])
        columns = joined("rows.y"), joined("rows.weights"), joined("rows.offset")
        return cls(CountedRows(slice(None), frame, *columns), joined("chances"), joined("eta"))


def _occurring(labels: Labels) -> Labels:
    if len(labels.names) <= len(labels.codes):
        return labels
    used, codes = np.unique(labels.codes, return_inverse=True)
    return Labels(codes, tuple(labels.names[code] for code in used))


def _stacked(frames: Sequence[Frame]) -> Frame:
    first, ranges = frames[0], {}
    for name in first.numbers:
        lows, highs, gaps = zip(*(vars(f.ranges[name]).values() for f in frames), strict=True)
        ranges[name] = Range(min(lows), max(highs), any(gaps))
    numbers = {name: np.concatenate([f.numbers[name] for f in frames]) for name in first.numbers}
    labels = {name: Labels.stack([f.labels[name] for f in frames]) for name in first.labels}
    return Frame(sum(frame.size for frame in frames), numbers, ranges, labels, None, None)
