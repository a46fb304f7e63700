"""Exact sums of a table, by class, as a value that merges.

Each row is the vector v = [1, x - centre, gaps]: the q numbers, 0 where missing, and their q
missing flags. `gram` is the weighted sum of v v'. Moving the centre is a linear map of v, so two
parts merge exactly (Chan's update) and a column near 1e9 loses nothing.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from squashcli.columns.classes import Names, in_order
from squashcli.columns.frame import Range
from squashcli.numerics.arrays import Floats, Ints
from squashcli.sums.bands import Bands, most_bands

POWERS = (0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)  # Owen's candidates
CROSSED_CELLS = 1 << 15  # a table of one label against another is kept up to this size
PILOT = "=pilot "  # starts the keys of the pilot's columns among the numbers; no term's does


@dataclass(frozen=True)
class LevelSums:
    names: Names
    sums: Floats  # (classes, levels, 1 + 2q): the weighted sum of v

    @property
    def weight(self) -> Floats:
        return self.sums[:, :, 0]


@dataclass(frozen=True)
class Sums:
    classes: Names
    rows: Floats  # (classes,)
    numbers: tuple[str, ...]
    centre: Floats  # (q,)
    low: Floats  # inf where a column has no value
    high: Floats
    gram: Floats  # (classes, 1 + 2q, 1 + 2q)
    levels: dict[str, LevelSums]
    crossed: dict[tuple[str, str], Floats]  # (classes, levels, levels): weight
    powers: Floats | None = None  # (classes, q, powers, 3): weight, mean, centred sum of squares
    # Of each number but the pilot's. Files of format version 1 have none.
    bands: dict[str, Bands] = field(default_factory=dict)
    banded: tuple[str, ...] = ()  # the numbers summed in each band; a missing value counts as 0

    @property
    def pilots(self) -> tuple[str, ...]:
        """The pilot's columns, which come last among the numbers."""
        return tuple(name for name in self.numbers if name.startswith(PILOT))

    def without_pilots(self) -> Sums:
        return self.select(self.numbers[: len(self.numbers) - len(self.pilots)], list(self.levels))

    def with_pilots(self, keys: Sequence[str]) -> Sums:
        """Keep these pilot's columns and no others. A new one is 0 in every row."""
        if tuple(keys) == self.pilots:
            return self
        q, new = len(self.numbers), [key for key in keys if key not in self.numbers]

        def widened(values: Floats, axis: int, *places: int) -> Floats:
            return np.insert(values, np.repeat(places, len(new)), 0, axis)

        wide = dataclasses.replace(
            self._mapped(lambda v: widened(v, -1, 1 + q, 1 + 2 * q)),
            numbers=(*self.numbers, *new),
            centre=widened(self.centre, 0, q),
            low=widened(self.low, 0, q),
            high=widened(self.high, 0, q),
            powers=None if self.powers is None else widened(self.powers, 1, q),
            bands={
                name: dataclasses.replace(b, sums=widened(b.sums, 2, 1 + len(self.banded)))
                for name, b in self.bands.items()
            },
            banded=(*self.banded, *new),
        )
        return wide.select([*self.numbers[: q - len(self.pilots)], *keys], list(self.levels))

    @property
    def weight(self) -> Floats:
        return self.gram[:, 0, 0]

    @property
    def is_known(self) -> np.ndarray:
        """Which classes have a response."""
        return np.array([name is not None for name in self.classes], bool)

    def by_class(self) -> tuple[Floats, Floats, Floats]:
        """(classes, q) each: the weight of present values, their centred sum and sum of squares."""
        q = len(self.numbers)
        present = np.maximum(self.weight[:, None] - self.gram[:, 0, 1 + q :], 0)
        squares = np.einsum("cjj->cj", self.gram)[:, 1 : 1 + q]
        return present, self.gram[:, 0, 1 : 1 + q], squares

    def mean(self) -> Floats:
        present, first, _ = self.by_class()
        return self.centre + ratio(first.sum(0), present.sum(0))

    def sd(self) -> Floats:
        present, first, second = (part.sum(0) for part in self.by_class())
        return np.sqrt(np.maximum(ratio(second, present) - ratio(first, present) ** 2, 0))

    def ranges(self) -> dict[str, Range]:
        has_missing = np.asarray(self.gram[:, 0, 1 + len(self.numbers) :].any(0))
        return dict(zip(self.numbers, map(Range, self.low, self.high, has_missing), strict=True))

    def about(self, centre: Floats) -> Sums:
        """Express the same sums about another centre."""
        shift, q = self.centre - centre, len(centre)

        def moved(v: Floats) -> Floats:
            v = v.copy()
            v[..., 1 : 1 + q] += shift * (v[..., :1] - v[..., 1 + q :])
            return v

        return dataclasses.replace(self._mapped(moved), centre=centre)

    def _mapped(self, linear: Callable[[Floats], Floats]) -> Sums:
        levels = {name: LevelSums(s.names, linear(s.sums)) for name, s in self.levels.items()}
        gram = linear(linear(self.gram).swapaxes(1, 2))
        return dataclasses.replace(self, gram=gram, levels=levels)

    def select(self, numbers: Sequence[str], labels: Sequence[str]) -> Sums:
        levels = {name: self.levels[name] for name in labels}
        crossed = {pair: v for pair, v in self.crossed.items() if levels.keys() >= set(pair)}
        sums = dataclasses.replace(self, levels=levels, crossed=crossed)
        if tuple(numbers) == self.numbers:
            return sums
        at = np.array([self.numbers.index(name) for name in numbers], np.intp)
        basis = np.r_[0, 1 + at, 1 + len(self.numbers) + at]
        return dataclasses.replace(
            sums._mapped(lambda v: v[..., basis]),
            numbers=tuple(numbers),
            centre=self.centre[at],
            low=self.low[at],
            high=self.high[at],
            powers=None if self.powers is None else self.powers[:, at],
        )._with_bands(numbers, [name for name in numbers if name in self.banded])

    def _with_bands(self, numbers: Sequence[str], banded: Sequence[str]) -> Sums:
        bands = {name: self.bands[name] for name in numbers if name in self.bands}
        if tuple(banded) != self.banded:
            at = [0, *(1 + self.banded.index(name) for name in banded)]
            bands = {n: dataclasses.replace(b, sums=b.sums[:, :, at]) for n, b in bands.items()}
        return dataclasses.replace(self, bands=bands, banded=tuple(banded))

    def has_values(self, number: str) -> bool:
        return bool(np.isfinite(self.low[self.numbers.index(number)]))

    def with_blank_label(self, name: str) -> Sums:
        """Add a label that is missing in every row."""
        blank = LevelSums((None,), self.gram[:, :1, :])
        return dataclasses.replace(self, levels=self.levels | {name: blank})

    def regroup(self, names: Sequence[str | None]) -> Sums:
        """Give each class a new name; classes that share one are added up."""
        classes = in_order(names)

        def added(parts: Floats) -> Floats:
            return _added(parts, names, classes)

        return dataclasses.replace(
            self,
            classes=classes,
            rows=added(self.rows),
            gram=added(self.gram),
            levels={name: LevelSums(s.names, added(s.sums)) for name, s in self.levels.items()},
            crossed={pair: added(counts) for pair, counts in self.crossed.items()},
            powers=None if self.powers is None else _pooled(self.powers, names, classes),
            bands={n: dataclasses.replace(b, sums=added(b.sums)) for n, b in self.bands.items()},
        )

    def merge(self, other: Sums) -> Sums:
        """The sums of both, over the columns that both have."""
        if not (self.classes and other.classes):
            return self if self.classes else other
        shared = set(other.numbers)
        numbers = [name for name in self.numbers if name in shared]
        labels = [name for name in self.levels if name in other.levels]
        a, b = self.select(numbers, labels), other.select(numbers, labels)
        in_a, in_b = a.by_class()[0].sum(0), b.by_class()[0].sum(0)
        centre = np.where(in_a > 0, a.mean(), b.mean())
        centre = centre + (b.mean() - centre) * ratio(in_b, in_a + in_b)
        a, b = a.about(centre), b.about(centre)
        classes = in_order(a.classes + b.classes)
        names = {n: _union(a.levels[n].names, b.levels[n].names) for n in labels}
        sides = [_Alignment(side, classes, names) for side in (a, b)]

        def added(ours: Floats, theirs: Floats, *labels: str) -> Floats:
            return sides[0].spread(ours, labels) + sides[1].spread(theirs, labels)

        powers = None
        if a.powers is not None and b.powers is not None:
            powers = _pooled(np.r_[a.powers, b.powers], a.classes + b.classes, classes)
        return dataclasses.replace(
            a,
            classes=classes,
            rows=added(a.rows, b.rows),
            low=np.minimum(a.low, b.low),
            high=np.maximum(a.high, b.high),
            gram=added(a.gram, b.gram),
            levels={
                n: LevelSums(names[n], added(a.levels[n].sums, b.levels[n].sums, n)) for n in labels
            },
            crossed={
                pair: added(a.crossed[pair], b.crossed[pair], *pair)
                for pair in a.crossed
                if pair in b.crossed and len(names[pair[0]]) * len(names[pair[1]]) <= CROSSED_CELLS
            },
            powers=powers,
            bands=_merged_bands(*sides),
        )


class _Alignment:
    """Where one side of a merge has the classes and levels of both."""

    def __init__(self, sums: Sums, classes: Names, levels: dict[str, Names]) -> None:
        self.sums, self.class_count = sums, len(classes)
        self._classes = _sources(sums.classes, classes)
        self._levels = {n: _sources(sums.levels[n].names, united) for n, united in levels.items()}

    def spread(self, values: Floats, labels: Sequence[str] = ()) -> Floats:
        """The axes are the classes, then these labels' levels, then any others."""
        for axis, at in enumerate([self._classes, *(self._levels[name] for name in labels)]):
            if at is not None:
                values = values.take(at[0], axis)
                if len(at[1]):
                    values.swapaxes(0, axis)[at[1]] = 0
        return values


def _sources(names: Names, union: Names) -> tuple[Ints, Ints] | None:
    """Each name's place among its own, and the names that it lacks; None where all are in place."""
    if names == union:
        return None
    places = {name: place for place, name in enumerate(names)}
    at = np.array([places.get(name, -1) for name in union], np.intp)
    return at, np.flatnonzero(at < 0)


def _merged_bands(a: _Alignment, b: _Alignment) -> dict[str, Bands]:
    def aligned(side: _Alignment, name: str) -> Bands:
        bands = side.sums.bands[name]
        return Bands(bands.precision, bands.upper, side.spread(bands.sums))

    names = [name for name in a.sums.bands if name in b.sums.bands]
    most = most_bands(len(names), a.class_count)
    return {name: aligned(a, name).merge(aligned(b, name)).within(most) for name in names}


def _added(parts: Floats, names: Sequence[str | None], classes: Names) -> Floats:
    total = np.zeros((len(classes), *parts.shape[1:]))
    for name, part in zip(names, parts, strict=True):
        total[classes.index(name)] += part
    return total


def _pooled(powers: Floats, names: Sequence[str | None], classes: Names) -> Floats:
    weight, mean, squares = np.moveaxis(powers, -1, 0)
    total, to = _added(weight, names, classes), [classes.index(name) for name in names]
    with np.errstate(over="ignore", invalid="ignore"):
        joint = ratio(_added(weight * mean, names, classes), total)
        squares = _added(squares + weight * (mean - joint[to]) ** 2, names, classes)
    return np.stack([total, joint, squares], -1)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and 0 where there is nothing to divide by."""
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0)


def _union(first: Names, second: Names) -> Names:
    return tuple(dict.fromkeys(first + second))
