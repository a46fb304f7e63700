"""A design's matrix with its labels as codes."""

from __future__ import annotations

import dataclasses
from collections.abc import Container

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.design.matrix import Block, Design
from squashcli.numerics.coded import CodedMatrix, Levels
from squashcli.numerics.kernel.labels import recoded
from squashcli.tables.schema.labels import Labels


def coded_matrix(design: Design, frame: Frame) -> CodedMatrix:
    """The columns of `design.matrix(frame)`, in the same order, for work on some rows at a time."""
    x = coded_columns(design, frame, [block.term for block in design.blocks])
    return dataclasses.replace(x, numbers=np.ascontiguousarray(x.numbers))


def coded_columns(design: Design, frame: Frame, in_order: Container[str | None]) -> CodedMatrix:
    """The same matrix, for passes over all rows: each number lies together, and a label keeps the
    frame's codes where it can. Those of the terms `in_order` follow their columns."""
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
        factor = None if block.number is None else block.scores(frame)
        levels = _levels(block, frame.labels[block.label], block.term in in_order)
        labels.append(Levels(levels.codes, span.start + levels.columns, factor, levels.used))
    return CodedMatrix(numbers.T, np.array(columns), tuple(labels), has_intercept=True)


def _levels(block: Block, labels: Labels, is_in_order: bool) -> Levels:
    places, columns = block.places(labels.names), np.arange(block.width)
    if not (is_in_order or block.pooled) and ((used := places[: labels.used]) >= 0).all():
        return Levels(labels.codes, np.append(used, np.delete(columns, used)), used=len(used))
    return Levels(recoded(labels.codes, np.where(places < 0, block.width, places)), columns)
