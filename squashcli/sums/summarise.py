"""The arithmetic of the pass: one piece's rows become `Sums`."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from squashcli import limits
from squashcli.columns.frame import LARGEST, Frame, Range
from squashcli.columns.roles import Roles
from squashcli.errors import DataError
from squashcli.numerics.arrays import Floats
from squashcli.numerics.kernel.bands import Terms
from squashcli.numerics.kernel.labels import crossed_weights, join_labels, joint_room
from squashcli.numerics.kernel.products import Grouping, class_products
from squashcli.numerics.kernel.rows import Survey, as_codes, survey, survey_with_linear
from squashcli.sums.bands import EXACT, band_sums, most_bands
from squashcli.sums.exact import CROSSED_CELLS, PILOT, POWERS, LevelSums, Sums, ratio
from squashcli.sums.pilot import Pilot
from squashcli.tables.schema.labels import Labels

_CROSSED_LABELS = 12  # each pair costs a pass over the rows
_GLANCE_ROWS = 4096  # which mostly show every level


class Surveyed(NamedTuple):
    frame: Frame  # with all its ranges found and checked
    surveys: dict[str, Survey]
    linear: Floats  # (k, rows): the numbers' part of each of the pilot's linear predictors


def surveyed(frame: Frame, pilot: Pilot | None = None) -> Surveyed:
    """Take all that is needed of the numbers before their sums, in one fetch from memory."""
    names = tuple(frame.numbers)
    coefficients = pilot.coefficients(names) if pilot else np.zeros((0, len(names), 3))
    found, linear = survey_with_linear(frame.size, [*frame.numbers.values()], coefficients)
    surveys = dict(zip(names, found, strict=True))
    ranges = {
        name: Range(column.low, column.high, column.has_missing)
        if max(-column.low, column.high) <= LARGEST
        else frame.ranges[name]  # which names the row
        for name, column in surveys.items()
    }
    return Surveyed(dataclasses.replace(frame, ranges=ranges), surveys, linear)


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
    pilot, surveys = pilot or {}, surveys or surveyed(frame).surveys
    numbers = {**frame.numbers, **pilot}
    extents = [*(surveys[name] for name in frame.numbers), *survey([*pilot.values()])]
    gaps = [place for place, extent in enumerate(extents) if extent.has_missing]
    outcomes = (roles.response, roles.exposure, roles.trials, *roles.also_columns)
    banded = tuple(name for name in numbers if name in outcomes or name.startswith(PILOT))
    classes = occurring(classes)
    class_count, weights = len(classes.names), frame.row_weights
    labels = {name: occurring(column) for name, column in frame.labels.items()}
    codes, sizes = [c.codes for c in labels.values()], [len(c.names) for c in labels.values()]
    check_size(class_count, len(numbers), sum(sizes))
    places, names = range(len(labels)), list(labels)
    room = joint_room(frame.size, class_count)
    crossing = join_labels(codes, sizes, places[:_CROSSED_LABELS], room)
    joints = crossing + join_labels(codes, sizes, places[_CROSSED_LABELS:], room)
    columns = list(numbers.values())
    centre = np.array([_typical(values) for values in columns])
    gram, by_joint = class_products(
        *(classes.codes, class_count, frame.weights),
        *(columns, centre, [columns[place] for place in gaps]),
        [Grouping(joint.codes, joint.size) for joint in joints],
    )

    def with_all_flags(sums: Floats) -> Floats:
        whole, q = np.zeros((*sums.shape[:-1], 1 + 2 * len(numbers))), len(numbers)
        whole[..., : 1 + q] = sums[..., : 1 + q]
        whole[..., [1 + q + place for place in gaps]] = sums[..., 1 + q :]
        return whole

    by_label: dict[str, Floats] = {}
    for joint, joint_sums in zip(joints, by_joint, strict=True):
        margins = with_all_flags(joint.margins(joint_sums))
        by_label |= {names[member]: margins[:, span] for member, span in joint.spans}
    rows = gram[:, 0, 0] if frame.weights is None else np.bincount(classes.codes)
    sums = Sums(
        classes=classes.names,
        rows=rows.astype(float),
        numbers=tuple(numbers),
        centre=centre,
        low=np.array([extent.low for extent in extents]),
        high=np.array([extent.high for extent in extents]),
        gram=with_all_flags(with_all_flags(gram).swapaxes(1, 2)),
        levels={name: LevelSums(label.names, by_label[name]) for name, label in labels.items()},
        crossed={},
        banded=banded,
    )
    if is_brief:
        return sums
    totals = [joint_sums[:, :, 0] for joint_sums in by_joint]
    crossed = crossed_weights(classes.codes, weights, crossing, totals, CROSSED_CELLS)
    most = most_bands(len(frame.numbers), class_count)
    by_class = Terms.of(classes.codes, class_count, weights, [numbers[name] for name in banded])
    precisions = precisions or {}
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
    """Return the labels without the levels that no row has."""
    codes = as_codes(labels.codes)
    count = int(codes.max(initial=-1)) + 1
    for rows in (codes[:_GLANCE_ROWS], codes):
        if (occurs := np.bincount(rows, minlength=count) > 0).all():
            return Labels(codes, labels.names[:count])
    places = as_codes(np.cumsum(occurs) - 1)
    return Labels(places.take(codes), tuple(itertools.compress(labels.names, occurs)))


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
