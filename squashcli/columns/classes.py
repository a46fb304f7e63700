"""The classes by which sums are kept, and the family that they settle."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from squashcli import limits
from squashcli.columns.frame import Frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, listing, quote
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.families import BINOMIAL, GAUSSIAN, MULTINOMIAL, Family
from squashcli.tables.schema.labels import Labels, number_label

ALL = ""  # the one class of a continuous response, or of none; no label is empty
Names = tuple[str | None, ...]  # None is the class of rows without a response
_LEADING_NUMBER = re.compile(r"\(?(-inf|-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)(?=$|, |:)")


def in_order(names: Iterable[str | None]) -> Names:
    """Numbers and bands by value, then text, then missing."""

    def place(name: str | None) -> tuple[int, float, str, str]:
        if name is None:
            return 2, 0, "", ""
        number = _LEADING_NUMBER.match(name)
        return (0, float(number[1]), name, "") if number else (1, 0, name.casefold(), name)

    return tuple(sorted(set(names), key=place))


def is_undecided(roles: Roles) -> bool:
    """Whether only the count of the response's values can tell binomial from gaussian."""
    return roles.response is not None and not roles.family and roles.response not in roles.labels


def classify(frame: Frame, roles: Roles) -> Labels:
    """Each row's class. A number with two values so far keeps them apart, in case it is a flag."""
    names: Names
    if roles.response is None:
        return Labels(np.zeros(frame.size, np.intp), (ALL,))
    if frame.response:
        codes, names = frame.response.codes, (*frame.response.names, None)
        names = tuple(dict.fromkeys(names))
    else:
        y, bounds = frame.numbers[roles.response], frame.ranges[roles.response]
        codes, names = np.zeros(frame.size, np.intp), (ALL, None)
        if roles.family and roles.family.has_zeros:
            codes, names = (y > 0).astype(np.intp), ("zero", "above zero", None)
        elif is_undecided(roles) and not ((y > bounds.low) & (y < bounds.high)).any():
            ends = [bounds.low, bounds.high] if bounds.low <= bounds.high else []
            codes = (y > bounds.low).astype(np.intp)
            names = (*dict.fromkeys(map(number_label, ends)), None)
    for name in (roles.response, roles.exposure, roles.trials):
        if name is not None and name in frame.numbers and frame.ranges[name].has_missing:
            codes = np.where(np.isnan(frame.numbers[name]), names.index(None), codes)
    return Labels(codes, names)


def class_places(classes: Labels, known: Names, unseen: int = -1) -> Ints:
    """Each row's place among the classes of some sums, which may have folded its own."""
    if ALL in known:
        classes = Labels(classes.codes, tuple(name and ALL for name in classes.names))
    return classes.lookup(known, unseen)


def check_class_count(names: Names, roles: Roles) -> None:
    known = [name for name in names if name is not None]
    spellings: dict[str, str] = {}
    for name in known:
        other = spellings.setdefault(name.lower(), name)
        if other != name and roles.family != MULTINOMIAL:
            raise DataError(
                f"the response {quote(roles.response)} has both {quote(other)} and {quote(name)}."
                " If they are one class, pass --fold-case; if not, --family multinomial."
            )
    if roles.family == BINOMIAL and roles.positive is None and len(known) > 2:
        raise DataError(
            f"the response {quote(roles.response)} has more than two values: {listing(known)}."
            " Pass --positive VALUE to set one against the rest, or --missing for a code."
        )
    if len(known) > limits.CLASSES:
        raise DataError(
            f"the response {quote(roles.response)} has more than the limit of {limits.CLASSES}"
            f" classes: {listing(known, 4)}. If it is a number, pass --family gaussian."
        )


@dataclass(frozen=True)
class Outcome:
    """The settled response. `classes` has the positive class last, and is empty for a number."""

    family: Family | None
    classes: tuple[str, ...] = ()
    has_rest: bool = False  # the first class stands for every value but the positive one

    @property
    def positive(self) -> str | None:
        """The class that counts as 1, where there are two."""
        return self.classes[-1] if self.family == BINOMIAL and self.classes else None

    def name_of(self, name: str | None) -> str | None:
        """The class that a value of the response counts towards."""
        if name is None or (self.family and self.family.has_zeros):
            return name
        if self.has_rest and name != self.classes[1]:
            return self.classes[0]
        return name if self.classes else ALL

    def targets(self, frame: Frame, roles: Roles) -> Floats:
        """(rows, k): the number, or indicators of all classes but the first; NaN where unknown."""
        if self.family is None:
            return np.zeros((frame.size, 0))
        if not self.classes:
            y = frame.numbers[str(roles.response)]
            if roles.trials is not None:
                y = y / np.where(y > 0, frame.numbers[roles.trials], 1)
            for name in filter(None, (roles.exposure, roles.trials)):
                if frame.ranges[name].has_missing:
                    y = np.where(np.isnan(frame.numbers[name]), np.nan, y)
            return y[:, None]
        found = classify(frame, roles)
        places = Labels(found.codes, tuple(map(self.name_of, found.names))).places(self.classes)
        indicators = places[:, None] == np.arange(1, len(self.classes))
        return np.where(places[:, None] < 0, np.nan, indicators).take(found.codes, 0)


def settle(names: Names, roles: Roles) -> Outcome:
    """The family and classes, once the whole table has been seen."""
    known = tuple(name for name in in_order(names) if name is not None)
    if roles.response is None:
        return Outcome(None)
    family = roles.family
    if family is None and is_undecided(roles):
        family = BINOMIAL if len(known) == 2 or known in (("0",), ("1",)) else GAUSSIAN
    family = family or (BINOMIAL if len(known) <= 2 else MULTINOMIAL)
    if not family.has_classes:
        return Outcome(family)
    if roles.positive is None or not known:
        return Outcome(family, known)
    if roles.positive not in known:
        raise DataError(
            f"--positive {quote(roles.positive)} is not a value of {quote(roles.response)}, which"
            f" has {listing(known)}."
        )
    rest = [name for name in known if name != roles.positive]
    if len(rest) == 1:
        return Outcome(family, (rest[0], roles.positive))
    return Outcome(family, (f"not {roles.positive}", roles.positive), has_rest=True)
