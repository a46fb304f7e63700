"""The arithmetic of the pass: one piece's rows become `Sums`."""

from __future__ import annotations

import dataclasses
import itertools
import math
import threading
from collections.abc import Mapping

import numpy as np

from squashcli import limits
from squashcli.columns.frame import Frame, Range
from squashcli.columns.roles import Roles
from squashcli.errors import DataError
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import blocks
from squashcli.sums.bands import Bands, band_sums, most_bands
from squashcli.sums.exact import CROSSED_CELLS, PILOT, POWERS, LevelSums, Sums, ratio
from squashcli.tables.cells import Labels

_BLOCK_CELLS = 2_500_000  # smaller ones lose more to Python than they gain from the cache
_LEVEL_ROWS = 8192
_SCRATCH = threading.local()
_CROSSED_LABELS = 12  # each pair costs a pass over the rows


def summarise(
    frame: Frame,
    classes: Labels,
    roles: Roles,
    pilot: Mapping[str, Floats] | None = None,
    is_brief: bool = False,
) -> Sums:
    """`pilot` holds further numbers. Brief sums are only those that a pilot's fit needs."""
    if pilot:
        ranges = {
            name: Range(v.min(initial=0), v.max(initial=0), False) for name, v in pilot.items()
        }
        frame = dataclasses.replace(
            frame, numbers={**frame.numbers, **pilot}, ranges={**frame.ranges, **ranges}
        )
    outcomes = (roles.response, roles.exposure)
    banded = tuple(name for name in frame.numbers if name in outcomes or name.startswith(PILOT))
    classes = occurring(classes)
    labels = {name: occurring(column) for name, column in frame.labels.items()}
    q, count = len(frame.numbers), len(classes.names)
    level_count = sum(len(column.names) for column in labels.values())
    check_size(count, q, level_count)
    centre = np.array([_typical(values) for values in frame.numbers.values()])
    gram = np.zeros((count, 1 + 2 * q, 1 + 2 * q))
    by_level = np.zeros((count, level_count, 1 + 2 * q))
    counts = _counts(classes)
    for rows in blocks(frame.size, _BLOCK_CELLS // (1 + q)) if frame.size else ():
        own_labels = [column.take(rows) for column in labels.values()]
        basis, grams, sums = _block_sums(
            frame, rows, classes.take(rows), own_labels, centre, int(counts.argmax())
        )
        gram[:, basis[:, None], basis] += grams
        by_level[:, :, basis] += sums
    extents = [frame.ranges[name] for name in frame.numbers]
    ends = itertools.accumulate(len(column.names) for column in labels.values())
    return Sums(
        classes.names,
        counts.astype(float),
        tuple(frame.numbers),
        centre,
        np.array([bounds.low for bounds in extents]),
        np.array([bounds.high for bounds in extents]),
        gram,
        {
            name: LevelSums(column.names, by_level[:, end - len(column.names) : end])
            for (name, column), end in zip(labels.items(), ends, strict=True)
        },
        {} if is_brief else _crossed(labels, classes, frame.weights),
        _power_sums(frame, classes) if roles.power and not is_brief else None,
        {} if is_brief else _bands(frame, classes, banded),
        banded,
    )


def _bands(frame: Frame, classes: Labels, banded: tuple[str, ...]) -> dict[str, Bands]:
    weights, count = frame.row_weights, len(classes.names)
    terms = [weights, *(weights * np.nan_to_num(frame.numbers[name]) for name in banded)]
    names = [name for name in frame.numbers if not name.startswith(PILOT)]
    most = most_bands(len(names), count)
    return {n: band_sums(frame.numbers[n], classes.codes, count, terms, most) for n in names}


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


def _counts(labels: Labels) -> Ints:
    if (count := len(labels.names)) > 4:
        return np.bincount(labels.codes, minlength=count)
    return np.array([np.count_nonzero(labels.codes == code) for code in range(count)], np.intp)


def occurring(labels: Labels) -> Labels:
    occurs = _counts(labels) > 0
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
    frame: Frame, rows: slice, classes: Labels, labels: list[Labels], centre: Floats, largest: int
) -> tuple[Ints, Floats, Floats]:
    """The entries of v in use, and over those the sums of v v' by class and of v by level.

    The largest class is what the others leave of the whole, which saves gathering its rows.
    """
    codes, count = classes.codes, len(classes.names)
    rest = np.flatnonzero(codes != largest)
    rest = rest[np.argsort(codes[rest].astype("u2"), kind="stable")]
    both, basis = _vectors(frame, rows, rest, centre)
    weights = None if frame.weights is None else frame.weights[rows]
    by_level = np.zeros((count, sum(len(column.names) for column in labels), len(basis)))
    for part in blocks(len(codes), _LEVEL_ROWS) if labels else ():
        by_level += _level_sums(
            both[:, part],
            classes.take(part),
            [column.take(part) for column in labels],
            None if weights is None else weights[part],
        )
    if weights is not None:
        both *= np.sqrt(np.r_[weights, weights[rest]])
    sizes = np.r_[len(codes), np.bincount(codes[rest], minlength=count)[:-1]]
    grams = np.array([v @ v.T for v in np.split(both, np.cumsum(sizes), axis=1)])
    grams[1 + largest] = grams[0] - grams[1:].sum(0)
    return basis, grams[1:], by_level


def _vectors(frame: Frame, rows: slice, again: Ints, centre: Floats) -> tuple[Floats, Ints]:
    """The rows' vectors v as columns, then some of them again; and each entry's place in v.

    Only numbers with gaps get their flag. All the work on a number is done while it is in cache.
    """
    q, size = len(centre), rows.stop - rows.start
    both, basis = _scratch(1 + 2 * q, size + len(again)), list(range(1 + q))
    both[0] = 1
    for place, (name, values) in enumerate(frame.numbers.items()):
        has_missing, own = frame.ranges[name].has_missing, both[1 + place]
        np.subtract(values[rows], centre[place], out=own[:size])
        own[:size].take(again, out=own[size:], mode="clip")  # the default mode copies twice
        if has_missing:
            both[len(basis)] = is_missing = np.isnan(own)
            np.copyto(own, 0, where=is_missing)
            basis.append(1 + q + place)
    return both[: len(basis)], np.array(basis)


def _scratch(height: int, width: int) -> Floats:
    """This thread's own, since fresh memory of this size is slower to get than to fill."""
    if len(getattr(_SCRATCH, "cells", ())) < height * width:
        _SCRATCH.cells = np.empty(height * width)
    return _SCRATCH.cells[: height * width].reshape(height, width)


def _level_sums(v: Floats, classes: Labels, labels: list[Labels], weights: Floats | None) -> Floats:
    """(classes, levels, entries of v)"""
    from scipy.sparse import csc_array

    starts, count = np.cumsum([0, *(len(column.names) for column in labels)]), len(classes.names)
    cells = np.column_stack([c.codes for c in labels]) + starts[:-1]
    cells += starts[-1] * classes.codes[:, None]
    entries = np.ones(cells.size) if weights is None else np.repeat(weights, len(labels))
    pointers = np.arange(0, cells.size + 1, len(labels))
    indicators = csc_array((entries, cells.ravel(), pointers), (count * starts[-1], len(cells)))
    return (indicators @ v.T).reshape(count, starts[-1], len(v))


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
