"""The table's exact sums of products of a design's columns, read off its `Sums`."""

from __future__ import annotations

import itertools

import numpy as np

from squashcli.design.matrix import Block, Design
from squashcli.numerics.arrays import Floats
from squashcli.sums.exact import POWERS, Sums


def exact_products(design: Design, sums: Sums) -> Floats:
    """(classes, columns, columns), with NaN for a sum that the pass did not keep.

    The first row, which has each column's own sum, is always complete.
    """
    width, q, spans = len(design.names), len(sums.numbers), design.spans()
    products = np.full((len(sums.classes), width, width), np.nan)

    def put(first: slice | list[int], second: slice | list[int], values: Floats) -> None:
        a, b = np.arange(width)[first], np.arange(width)[second]
        products[:, a[:, None], b], products[:, b[:, None], a] = values, values.swapaxes(1, 2)

    # The intercept, plain numbers and flags are linear in the vector v of the sums.
    linear, maps = [0], [np.eye(1, 1 + 2 * q)[0]]
    for block, span in spans:
        if block.label is None and block.power == 1:
            linear.append(span.start)
            maps.append(_number_map(block, sums))
        if block.has_flag:
            linear.append(span.start + 1)
            maps.append(np.eye(1, 1 + 2 * q, 1 + q + sums.numbers.index(str(block.number)))[0])
    to_columns = np.array(maps).T
    put(linear, linear, to_columns.T @ sums.gram @ to_columns)

    labels = []
    for block, span in spans:
        if block.label is not None:
            levels = sums.levels[block.label]
            merge = (block.places(levels.names) == np.arange(len(block.names))[:, None]) * 1.0
            by_column = merge @ levels.sums
            if block.number is None:
                put(span, linear, by_column @ to_columns)
                put(span, span, by_column[:, :, :1] * np.eye(len(merge)))
                labels.append((block.label, span, merge))
            else:  # its number is raw, even where the predictor of that name has a power
                put(span, [0], by_column @ _number_map(block, sums)[:, None])
        elif block.power != 1:
            put([span.start], [0], _power_sum(block, sums)[:, None, None])
    for (a, first, left), (b, second, right) in itertools.permutations(labels, 2):
        if (a, b) in sums.crossed:
            put(first, second, left @ sums.crossed[a, b] @ right.T)
    return products


def _number_map(block: Block, sums: Sums) -> Floats:
    q, place = len(sums.numbers), sums.numbers.index(str(block.number))
    line = np.zeros(1 + 2 * q)
    centre = sums.centre[place]
    line[[0, 1 + place, 1 + q + place]] = centre - block.centre, 1, block.fill - centre
    return line / block.scale


def _power_sum(block: Block, sums: Sums) -> Floats:
    assert sums.powers is not None
    place = sums.numbers.index(str(block.number))
    weight, mean, _ = sums.powers[:, place, POWERS.index(block.power)].T
    gaps = sums.weight - weight
    return (weight * (mean - block.centre) + gaps * (block.fill - block.centre)) / block.scale
