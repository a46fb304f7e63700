"""The pool: a weighted sample that holds the ordinary rows and the unusual ones.

Each row has one uniform key, and stays while its key is below its chance. The chance is the row's
weight times the largest of these rates, all read off the exact sums of its class:

    its class        an equal share of the pool, over the class's weight
    each level       a quota, over the level's weight; a gap in a number is a level too
    each number      a quota, times the value's leverage 1/W + (x - mean)^2 / SS

More rows can only lower each rate. So a row that any part of the table turns away is turned away
by the whole, the pool is the same however the work was split, and, as the keys play no part in
the chances, weights of 1 / chance are exactly unbiased.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from squashcli.columns.classes import ALL, Names, class_places, classify, is_undecided
from squashcli.columns.frame import STRATA, Frame, Range
from squashcli.columns.roles import Roles
from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.kernel.rows import largest_rates
from squashcli.sums.exact import LevelSums, Sums, ratio
from squashcli.tables.schema.labels import Labels
from squashcli.tables.storage.common_types import stack
from squashcli.tables.storage.dictionary_text import compacted

DEFAULT_SIZE = 100_000
_ROWS_PER_KEPT = 30  # the pool's error is then no larger than the thinning's, for most models
_MOST_ROWS, _MOST_CELLS = 1_000_000, 15_000_000  # unless asked for: a run then stays within 2 GB
SLACK = 1.001  # until the sums are final, so that rounding cannot turn away a row that belongs
# Common levels use none of a label's quota, and a rare one's effect may rest on its few outliers.
_LEVEL_QUOTAS = 2.5
_SURE = 25  # rows expected of a stratum: it is then empty once in 1e11 pools


def size_for(rows: int, columns: int) -> int:
    """Size a pool for a squash of so many rows, which its uniform half must hold."""
    affordable = min(_MOST_ROWS, _MOST_CELLS // columns // 10_000 * 10_000)
    wanted = min(max(DEFAULT_SIZE, _ROWS_PER_KEPT * rows), affordable)
    return max(DEFAULT_SIZE // 2, 3 * rows, wanted)


@dataclass(frozen=True)
class Rates:
    classes: Names
    base: Floats  # (classes,)
    uniform: float  # no row has a lower rate
    numbers: tuple[str, ...]
    mean: Floats  # (classes, q)
    least: Floats  # the rate at the mean
    slope: Floats  # and its growth with the squared distance
    gap: Floats
    levels: dict[str, tuple[Names, Floats]]  # (classes, levels + 1); the last is for a new level

    def inclusion(self, frame: Frame, classes: Labels) -> Floats:
        if self.uniform == math.inf:
            return np.ones(frame.size)
        # A class that is new here gets the rate of inf, whatever its other rates.
        at = class_places(Labels(np.arange(len(classes.names)), classes.names), self.classes)
        deciding = self.deciding(frame.ranges)
        curves = np.stack([self.mean, self.least, self.slope, self.gap], -1)[at]
        base = np.append(self.base, math.inf)[at]
        tables = {
            name: rates[at][:, frame.labels[name].places(names)].T
            for name, (names, rates) in self.levels.items()
            if name in frame.labels
        }
        tables = {name: table for name, table in tables.items() if (table > base).any()}
        rate = largest_rates(
            classes.codes,
            base,
            [frame.numbers[self.numbers[column]] for column in deciding],
            [curves[:, column] for column in deciding],
            [frame.labels[name].codes for name in tables],
            [*tables.values()],
        )
        if frame.weights is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                rate = np.where(frame.weights > 0, rate * frame.weights, 0)
        return np.minimum(rate, 1)

    def for_levels(self, present: Mapping[str, LevelSums]) -> Rates:
        """Drop the labels whose levels here lift no row above its class's rate."""
        levels = {}
        for name, (names, rates) in self.levels.items():
            occurring = Labels(np.arange(0), present[name].names if name in present else ())
            if (rates[:, occurring.places(names)] > self.base[:, None]).any():
                levels[name] = names, rates
        return dataclasses.replace(self, levels=levels)

    def deciding(self, bounds: Mapping[str, Range]) -> list[int]:
        """The numbers that, within these bounds, could lift a row above its class's rate."""
        columns = [place for place, name in enumerate(self.numbers) if name in bounds]
        ranges = [bounds[self.numbers[place]] for place in columns]
        low, high, gaps = (
            np.array([(r.low, r.high, r.has_missing) for r in ranges]).reshape(-1, 3).T
        )
        mean = self.mean[:, columns]
        reach = np.maximum(np.maximum(high - mean, mean - low), 0)
        most = self.least[:, columns] + self.slope[:, columns] * reach**2
        most = np.fmax(most, np.where(gaps, self.gap[:, columns], 0))
        return np.array(columns, np.intp)[(most > self.base[:, None]).any(0)].tolist()


def pool_rates(sums: Sums, roles: Roles, size: int, terms: int, final: bool = False) -> Rates:
    """`terms` is the count of terms at the start of the pass, among which quotas are shared."""
    known, weight = sums.is_known, sums.weight
    share = _water_level(sums.rows[known], size)
    base = _over(np.where(known, share, size / 20), weight)
    uniform = math.inf if sums.rows.sum() <= size else float(_over(size / 2, weight.sum()))
    if is_undecided(roles) and not final:  # the classes may yet fold into one
        base = np.where(known, np.maximum(base, _over(size, weight[known].sum())), base)
    quota = size / (2 * max(2, known.sum()) * (terms + 2))
    present, first, second = sums.by_class()
    offset = ratio(first, present)
    mean = sums.centre + offset
    # The floor keeps rounding in a constant column from passing for distance.
    floor = 1e-12 * second.sum(0) + present * (1e-14 * mean) ** 2 + 1e-250
    squares = np.maximum(second - first * offset, 0) + floor
    levels = {}
    for name, level in sums.levels.items():
        rows = min(_LEVEL_QUOTAS * quota / max(len(level.names), 1), 500)
        rows = max(rows, _SURE if name == STRATA else 4)
        levels[name] = (level.names, _over(rows, np.c_[level.weight, np.zeros(len(weight))]))
    number_quota = max(quota / 2, 8)
    if is_undecided(roles) and ALL not in sums.classes and roles.response in sums.numbers:
        squares[:, sums.numbers.index(roles.response)] = math.inf  # its classes say it all
    return Rates(
        classes=sums.classes,
        base=np.maximum(base, uniform),
        uniform=uniform,
        numbers=sums.numbers,
        mean=mean,
        least=_over(number_quota, present),
        slope=number_quota / squares,
        gap=_over(number_quota, weight[:, None] - present),
        levels=levels,
    )


def _over(top: Floats | float, bottom: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.divide(top, np.maximum(bottom, 0.0))


def _water_level(rows: Floats, size: int) -> float:
    """The rows per class that fill the pool, when small classes pass on what they cannot use."""
    rows = np.sort(rows)
    if not len(rows):
        return size
    return float(((size - np.cumsum(rows) + rows) / np.arange(len(rows), 0, -1)).max())


@dataclass(frozen=True)
class Pool:
    rows: pa.Table  # in the table's order
    keys: Floats
    inclusion: Floats
    pilot: dict[str, Floats] = field(default_factory=dict)  # what was summed for each row, by key

    def __len__(self) -> int:
        return len(self.keys)

    @functools.cached_property
    def bytes_held(self) -> int:
        return self.rows.get_total_buffer_size()

    def design_weights(self, frame: Frame) -> Floats:
        """The weight of the table that each row stands for. `frame` is of the pool's rows."""
        return frame.row_weights / self.inclusion

    def with_pilots(self, keys: Sequence[str]) -> Pool:
        """Keep these pilot's columns and no others. A new one is 0 in every row."""
        pilot = {key: self.pilot.get(key, np.zeros(len(self))) for key in keys}
        return dataclasses.replace(self, pilot=pilot)

    def where(self, keep: Mask) -> Pool:
        if keep.all():
            return self
        at = np.flatnonzero(keep)
        rows = taken(self.rows, at)
        pilot = {name: values[at] for name, values in self.pilot.items()}
        return Pool(rows, self.keys[at], self.inclusion[at], pilot)

    def thinned(
        self, rates: Rates, read: Callable[[pa.Table], Frame], roles: Roles, slack: float = 1.0
    ) -> Pool:
        frame = read(self.rows)
        inclusion = np.minimum(
            self.inclusion, slack * rates.inclusion(frame, classify(frame, roles))
        )
        return dataclasses.replace(self, inclusion=inclusion).where(self.keys < inclusion)


def taken(rows: pa.Table, at: Ints) -> pa.Table:
    return compacted(pc.take(rows, at, boundscheck=False))


def join(pools: list[Pool]) -> Pool:
    if len(pools) == 1:
        return pools[0]
    keys, inclusion = (
        np.concatenate(p) for p in zip(*((p.keys, p.inclusion) for p in pools), strict=True)
    )
    pilot = {name: np.concatenate([pool.pilot[name] for pool in pools]) for name in pools[0].pilot}
    return Pool(stack([pool.rows for pool in pools], keeps_codes=True), keys, inclusion, pilot)
