"""The arithmetic of the pass: one piece's rows become `Sums`."""

from __future__ import annotations

import itertools
import math

import numpy as np

from squashcli import limits
from squashcli.arrays import Floats, Ints
from squashcli.errors import DataError
from squashcli.features.frame import Frame
from squashcli.parallel import blocks
from squashcli.sums.exact import CROSSED_CELLS, POWERS, LevelSums, Sums, ratio
from squashcli.tables.cells import Labels

_BLOCK_ROWS = 8192
_CROSSED_LABELS = 12  # each pair costs a pass over the rows


def summarise(frame: Frame, classes: Labels, with_powers: bool = False) -> Sums:
    classes = occurring(classes)
    labels = {name: occurring(column) for name, column in frame.labels.items()}
    q, count = len(frame.numbers), len(classes.names)
    level_count = sum(len(column.names) for column in labels.values())
    check_size(count, q, level_count)
    ranges = [frame.ranges[name] for name in frame.numbers]
    centre = np.array([_typical(values) for values in frame.numbers.values()])
    gappy = [place for place, bounds in enumerate(ranges) if bounds.has_gaps]
    # Only columns with gaps need their flag while summing.
    basis = np.r_[np.arange(1 + q), 1 + q + np.array(gappy, np.intp)]
    gram = np.zeros((count, 1 + 2 * q, 1 + 2 * q))
    by_level = np.zeros((count, level_count, 1 + 2 * q))
    if frame.size:
        parts = _block_sums(frame, classes, list(labels.values()), centre, gappy)
        gram[:, basis[:, None], basis], by_level[:, :, basis] = parts
    ends = itertools.accumulate(len(column.names) for column in labels.values())
    return Sums(
        classes.names,
        np.bincount(classes.codes, minlength=count).astype(float),
        tuple(frame.numbers),
        centre,
        np.array([bounds.low for bounds in ranges]),
        np.array([bounds.high for bounds in ranges]),
        gram,
        {
            name: LevelSums(column.names, by_level[:, end - len(column.names) : end])
            for (name, column), end in zip(labels.items(), ends, strict=True)
        },
        _crossed(labels, classes, frame.weights),
        _power_sums(frame, classes) if with_powers else None,
    )


def check_size(classes: int, numbers: int, levels: int) -> None:
    fix = "Choose fewer with --predictors; the other columns stay in the output."
    if numbers + levels > limits.ENCODED_TERMS:
        raise DataError(
            f"the predictors make {numbers + levels:,} numbers and levels; the limit is"
            f" {limits.ENCODED_TERMS:,}. {fix}"
        )
    if classes * (1 + 2 * numbers) * (1 + 2 * numbers + levels) > limits.SUMS_CELLS:
        raise DataError(
            f"{classes} classes by {numbers:,} numbers and {levels:,} levels are over the limit of"
            f" {limits.SUMS_CELLS:,} sums. {fix}"
        )


def occurring(labels: Labels) -> Labels:
    occurs = np.bincount(labels.codes, minlength=len(labels.names)) > 0
    names = tuple(itertools.compress(labels.names, occurs))
    if occurs[: len(names)].all():
        return Labels(labels.codes, names)
    return Labels((np.cumsum(occurs) - 1)[labels.codes], names)


def _typical(values: Floats) -> float:
    """Any value of the column will do as a centre: it is no further out than the column's spread
    times the root of its rows, which costs at most a few digits."""
    first = float(values[0]) if len(values) else 0.0
    return first if first == first else float(np.nan_to_num(values[np.isnan(values).argmin()]))


def _block_sums(
    frame: Frame, classes: Labels, labels: list[Labels], centre: Floats, gappy: list[int]
) -> tuple[Floats, Floats]:
    """Sums of v v' by class, and of v by class and level, in blocks that stay in cache."""
    q, count = len(centre), len(classes.names)
    width, level_count = 1 + q + len(gappy), sum(len(column.names) for column in labels)
    gram = np.zeros((count, width, width))
    by_level = np.zeros((count * level_count, width))
    largest = int(np.bincount(classes.codes).argmax())
    others = [place for place in range(count) if place != largest]
    buffer = np.empty((width, min(_BLOCK_ROWS, frame.size)))
    buffer[0] = 1
    columns = list(zip(frame.numbers.values(), centre.tolist(), strict=True))
    for rows in blocks(frame.size, _BLOCK_ROWS):
        v, codes = buffer[:, : rows.stop - rows.start], classes.codes[rows]
        for out, (values, middle) in zip(v[1:], columns, strict=False):
            np.subtract(values[rows], middle, out=out)
        for flag, place in enumerate(gappy, 1 + q):
            v[flag] = is_missing = np.isnan(v[1 + place])
            np.copyto(v[1 + place], 0, where=is_missing)
        weights = None if frame.weights is None else frame.weights[rows]
        if labels:
            by_level += _level_sums(v, codes, [c.take(rows) for c in labels], count, weights)
        if weights is not None:
            v = v * np.sqrt(weights)
        # The largest class is what the others leave of the whole, which saves gathering its rows.
        gram[largest] += v @ v.T
        for place in others:
            own = v.take(np.flatnonzero(codes == place), axis=1)
            gram[place] += own @ own.T
    gram[largest] -= gram[others].sum(0)
    return gram, by_level.reshape(count, level_count, width)


def _level_sums(
    v: Floats, classes: Ints, labels: list[Labels], count: int, weights: Floats | None
) -> Floats:
    from scipy.sparse import csc_array

    starts = np.cumsum([0, *(len(column.names) for column in labels)])
    cells = np.column_stack([c.codes for c in labels]) + starts[:-1] + starts[-1] * classes[:, None]
    entries = np.ones(cells.size) if weights is None else np.repeat(weights, len(labels))
    pointers = np.arange(0, cells.size + 1, len(labels))
    return csc_array((entries, cells.ravel(), pointers), (count * starts[-1], len(classes))) @ v.T


def _crossed(
    labels: dict[str, Labels], classes: Labels, weights: Floats | None
) -> dict[tuple[str, str], Floats]:
    crossed = {}
    chosen = list(labels)[:_CROSSED_LABELS]
    for place, first in enumerate(chosen):
        a = labels[first]
        outer = classes.codes * len(a.names) + a.codes
        for second in chosen[place + 1 :]:
            b = labels[second]
            shape = (len(classes.names), len(a.names), len(b.names))
            if shape[1] * shape[2] <= CROSSED_CELLS:
                counts = np.bincount(outer * shape[2] + b.codes, weights, math.prod(shape))
                crossed[first, second] = counts.reshape(shape).astype(float)
    return crossed


def _power_sums(frame: Frame, classes: Labels) -> Floats:
    count = len(classes.names)
    sums = np.zeros((count, len(frame.numbers), len(POWERS), 3))
    for column, values in enumerate(frame.numbers.values()):
        present = ~np.isnan(values)
        x, codes = values[present], classes.codes[present]
        w = np.ones(len(x)) if frame.weights is None else frame.weights[present]
        weight = np.bincount(codes, w, count).astype(float)
        for place, power in enumerate(POWERS):
            with np.errstate(over="ignore", invalid="ignore"):  # such a power is never chosen
                raised = x**power
                mean = ratio(np.bincount(codes, w * raised, count), weight)
                squares = np.bincount(codes, w * (raised - mean[codes]) ** 2, count)
            sums[:, column, place] = np.c_[weight, mean, squares]
    return sums
