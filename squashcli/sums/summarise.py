"""The arithmetic of the pass: one piece's rows become `Sums`."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from squashcli import limits
from squashcli.columns.frame import LARGEST, Frame, Range
from squashcli.columns.roles import Roles
from squashcli.errors import DataError
from squashcli.numerics.arrays import Floats
from squashcli.numerics.kernel.bands import Terms
from squashcli.numerics.kernel.bundles import bundled, crossed_weights
from squashcli.numerics.kernel.rows import Survey, level_counts, products, survey
from squashcli.sums.bands import EXACT, band_sums, most_bands
from squashcli.sums.exact import CROSSED_CELLS, PILOT, POWERS, LevelSums, Sums, ratio
from squashcli.tables.schema.labels import Labels

_CROSSED_LABELS = 12  # each pair costs a pass over the rows


def surveyed(frame: Frame) -> tuple[Frame, dict[str, Survey]]:
    """The frame with all its ranges found and checked, and what else that look at them found."""
    found = dict(zip(frame.numbers, survey([*frame.numbers.values()]), strict=True))
    ranges = {
        name: Range(own.low, own.high, own.has_missing)
        if max(-own.low, own.high) <= LARGEST
        else frame.ranges[name]  # which names the row
        for name, own in found.items()
    }
    return dataclasses.replace(frame, ranges=ranges), found


def summarise(
    frame: Frame,
    classes: Labels,
    roles: Roles,
    pilot: Mapping[str, Floats] | None = None,
    *,
    surveys: Mapping[str, Survey] | None = None,
    precisions: Mapping[str, int] | None = None,
    is_brief: bool = False,
    with_bands: bool = True,
) -> Sums:
    """`pilot` holds further numbers. Brief sums are only those that a pilot's fit needs.
    The response has its bands even without the others.

    `surveys` of the frame and the `precisions` of earlier rows' bands only save time.
    """
    pilot, surveys = pilot or {}, surveys or surveyed(frame)[1]
    numbers = {**frame.numbers, **pilot}
    extents = [*(surveys[name] for name in frame.numbers), *survey([*pilot.values()])]
    outcomes = (roles.response, roles.exposure, roles.trials, *roles.also_columns)
    banded = tuple(name for name in numbers if name in outcomes or name.startswith(PILOT))
    classes = occurring(classes)
    labels = {name: occurring(column) for name, column in frame.labels.items()}
    sizes = [len(column.names) for column in labels.values()]
    check_size(len(classes.names), len(numbers), sum(sizes))
    centre = np.array([_typical(values) for values in numbers.values()])
    weights = frame.row_weights
    codes, places = [column.codes for column in labels.values()], range(len(labels))
    crossing, others = (
        bundled(codes, sizes, own, len(classes.names))
        for own in (places[:_CROSSED_LABELS], places[_CROSSED_LABELS:])
    )
    bundles = crossing + others
    gram, by_level = products(
        *(classes.codes, len(classes.names), weights),
        *([*numbers.values()], centre, [extent.has_missing for extent in extents]),
        *([own.codes for own in bundles], [own.size for own in bundles]),
    )
    by_bundle = np.split(by_level, np.cumsum([own.size for own in bundles]), 1)
    level_sums: dict[int, Floats] = {}
    for bundle, own in zip(bundles, by_bundle, strict=False):
        level_sums |= bundle.margins(own)
    sums = Sums(
        classes.names,
        level_counts(classes.codes, len(classes.names)).astype(float),
        tuple(numbers),
        centre,
        np.array([extent.low for extent in extents]),
        np.array([extent.high for extent in extents]),
        gram,
        {n: LevelSums(c.names, level_sums[at]) for at, (n, c) in enumerate(labels.items())},
        {},
        banded=banded,
    )
    if is_brief:
        return sums
    terms = [weights]
    for name, extent in zip(numbers, extents, strict=True):
        if name in banded:
            values = np.nan_to_num(numbers[name]) if extent.has_missing else numbers[name]
            terms.append(values if frame.weights is None else weights * values)
    totals, names = [own[:, :, 0] for own in by_bundle[: len(crossing)]], list(labels)
    crossed = crossed_weights(classes.codes, weights, crossing, totals, CROSSED_CELLS)
    most = most_bands(len(frame.numbers), len(gram))
    by_class, precisions = Terms.of(classes.codes, len(gram), terms), precisions or {}
    return dataclasses.replace(
        sums,
        crossed={(names[a], names[b]): table for (a, b), table in crossed.items()},
        powers=_power_sums(numbers, classes, weights) if roles.power else None,
        bands={
            name: band_sums(values, surveys[name], by_class, most, precisions.get(name, EXACT))
            for name, values in frame.numbers.items()
            if with_bands or name == roles.response
        },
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
    occurs = level_counts(labels.codes, len(labels.names)) > 0
    names = tuple(itertools.compress(labels.names, occurs))
    if occurs[: len(names)].all():
        return Labels(labels.codes, names)
    return Labels((np.cumsum(occurs) - 1)[labels.codes], names)


def _typical(values: Floats) -> float:
    """Any value of the column will do as a centre: it is no further out than the column's spread
    times the root of its rows, which costs at most a few digits."""
    first = float(values[0]) if len(values) else 0.0
    return first if first == first else float(np.nan_to_num(values[np.isnan(values).argmin()]))


def _power_sums(numbers: dict[str, Floats], classes: Labels, weights: Floats) -> Floats:
    count = len(classes.names)
    sums = np.zeros((count, len(numbers), len(POWERS), 3))
    for column, values in enumerate(numbers.values()):
        present = ~np.isnan(values)
        x, codes, w = values[present], classes.codes[present], weights[present]
        weight = np.bincount(codes, w, count).astype(float)
        for place, power in enumerate(POWERS):
            with np.errstate(over="ignore", invalid="ignore"):  # such a power is never chosen
                raised = x**power
                mean = ratio(np.bincount(codes, w * raised, count), weight)
                squares = np.bincount(codes, w * (raised - mean[codes]) ** 2, count)
            sums[:, column, place] = np.c_[weight, mean, squares]
    return sums
