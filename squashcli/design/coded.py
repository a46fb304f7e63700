"""A design's matrix with its labels as codes."""

from __future__ import annotations

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.design.matrix import Design
from squashcli.numerics.coded import CodedMatrix, Levels


def coded_matrix(design: Design, frame: Frame) -> CodedMatrix:
    """The columns of `design.matrix(frame)`, in the same order."""
    plain = [(block, span) for block, span in design.spans() if block.label is None]
    columns = [0, *(column for _, span in plain for column in range(span.start, span.stop))]
    only_numbers = Design(tuple(block for block, _ in plain))
    numbers = Frame(frame.size, frame.numbers, frame.ranges, {}, None, None)

    labels = []
    for block, span in design.spans():
        if block.label is not None:
            own = frame.labels[block.label]
            places = block.places(own.names)
            codes = np.where(places < 0, span.stop - span.start, places).astype(np.int32)
            factor = None if block.number is None else block.scores(frame)
            labels.append(Levels(codes[own.codes], np.arange(span.start, span.stop), factor))
    return CodedMatrix(only_numbers.matrix(numbers), np.array(columns), tuple(labels))
