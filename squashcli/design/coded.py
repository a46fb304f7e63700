"""A design's matrix with its labels as codes."""

from __future__ import annotations

from typing import Literal

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.design.matrix import Design
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.kernel.labels import recoded


def coded_matrix(design: Design, frame: Frame, order: Literal["C", "F"] = "C") -> CodedMatrix:
    """The columns of `design.matrix(frame)`, in the same order. `order` is that of the numbers."""
    spans = design.spans()
    columns = [0, *(at for b, span in spans if not b.label for at in range(span.start, span.stop))]
    numbers, labels = np.broadcast_to(1.0, (1, frame.size)), []
    if len(columns) > 1:
        numbers = np.empty((len(columns), frame.size))
        numbers[0] = 1
    lines = iter(numbers[1:])
    for block, span in spans:
        if block.label is None:
            block.scores(frame, next(lines))
            if block.has_flag:
                np.isnan(frame.numbers[str(block.number)], next(lines))
            continue
        levels = frame.labels[block.label]
        places = block.places(levels.names)
        codes = recoded(levels.codes, np.where(places < 0, block.width, places))
        factor = None if block.number is None else block.scores(frame)
        labels.append(Levels(codes, np.arange(span.start, span.stop), factor))
    by_row = np.ascontiguousarray(numbers.T) if order == "C" else numbers.T
    return CodedMatrix(by_row, np.array(columns), tuple(labels), True)
