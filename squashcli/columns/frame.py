"""Rows as arrays: the numbers and labels that the roles call for."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor, Term
from squashcli.errors import RowError, quote
from squashcli.numerics.arrays import Floats, Mask, Rows
from squashcli.numerics.families import Family
from squashcli.numerics.kernel.labels import band_codes
from squashcli.numerics.splines import natural_spline
from squashcli.tables.schema.dialect import TYPED, Dialect
from squashcli.tables.schema.labels import Labels, number_label
from squashcli.tables.schema.meaning import Meaning

T = TypeVar("T")
STRATA = "=strata"
LARGEST = 1e100  # so that sums of squares stay finite
_FOR_DOMAINS = "If not, use a spline or bands, or shift the column with --derive."
_FOR_ZEROS = (
    "For amounts with zeros, such as a policy's losses, pass --family tweedie. To model the other"
    " amounts alone, leave these rows out with --where."
)


@dataclass(frozen=True)
class Range:
    low: float  # inf where there is no value
    high: float
    has_missing: bool


class _LazyRanges(Mapping[str, Range]):
    def __init__(self, numbers: dict[str, Floats], known: dict[str, Range]) -> None:
        self._numbers, self._known = numbers, known

    def __getitem__(self, name: str) -> Range:
        if name not in self._known:
            self._known[name] = _range(self._numbers[name], name)
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)


@dataclass(frozen=True)
class Frame:
    size: int
    numbers: dict[str, Floats]  # NaN is missing; a numeric response and the exposure are here too
    ranges: Mapping[str, Range]  # bounds on `numbers`
    labels: dict[str, Labels]
    response: Labels | None  # where it is read as labels
    weights: Floats | None
    kind_weights: Floats | None = None  # the variance or survey weight, a factor of `weights`

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.size) if self.weights is None else self.weights

    @property
    def frequencies(self) -> Floats:
        """How many observations each row stands for. A row of weight 0 stands for none."""
        if self.kind_weights is None:
            return self.row_weights
        return self.row_weights / np.where(self.kind_weights > 0, self.kind_weights, np.inf)

    def prior(self, roles: Roles) -> Floats:
        """Each row's trials, or 1."""
        return (
            np.ones(self.size)
            if roles.trials is None
            else np.nan_to_num(self.numbers[roles.trials])
        )

    def offset(self, roles: Roles) -> Floats:
        """NaN where the exposure is missing."""
        exposure = roles.exposure
        return np.zeros(self.size) if exposure is None else np.log(self.numbers[exposure])

    def take(self, rows: Rows) -> Frame:
        return Frame(
            size=len(range(self.size)[rows]) if isinstance(rows, slice) else len(rows),
            numbers={name: values[rows] for name, values in self.numbers.items()},
            ranges=self.ranges,
            labels={name: labels.take(rows) for name, labels in self.labels.items()},
            response=self.response and self.response.take(rows),
            weights=None if self.weights is None else self.weights[rows],
            kind_weights=None if self.kind_weights is None else self.kind_weights[rows],
        )


def read_frame(
    rows: pa.Table,
    roles: Roles,
    dialect: Dialect = TYPED,
    is_lazy: bool = False,
    without: Container[str] = (),
    decoded: dict[Any, Any] | None = None,
) -> Frame:
    """Raises RowError for a cell that its role does not allow.

    With `is_lazy`, a predictor's range is found and checked only when it is asked for, so that a
    caller who then works on that column fetches it from memory once. The terms named in
    `without` are not read. `decoded` keeps the columns for further frames of the same rows.
    """
    ranges: dict[str, Range] = {}
    known = {} if decoded is None else decoded

    def read(name: str, how: Callable[[Meaning, pa.ChunkedArray, Dialect], T]) -> T:
        if (key := (roles.meaning(name), how)) not in known:
            known[key] = how(key[0], rows[name], dialect)
        return known[key]

    def unchecked(name: str) -> Floats:
        return read(name, Meaning.numbers)

    def number(name: str) -> Floats:
        if name not in ranges:
            if (key := (roles.meaning(name), Range)) not in known:
                known[key] = _range(unchecked(name), name)
            ranges[name] = known[key]
        return unchecked(name)

    def label(name: str) -> Labels:
        return read(name, Meaning.labels)

    def product(term: Term) -> Floats:
        if term.column is not None:
            return unchecked(term.column) if is_lazy else number(term.column)
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.prod([_transformed(number(f.column), f) for f in term.factors], axis=0)
        ranges[term.key] = _range(values, str(term))
        return values

    def factor_labels(factor: Factor) -> Labels:
        return (
            band_labels(number(factor.column), factor.cuts) if factor.cuts else label(factor.column)
        )

    def weight(names: Sequence[str]) -> Floats | None:
        factors = [_checked_weights(number(name), name) for name in names]
        return functools.reduce(np.multiply, factors) if factors else None

    numbers, labels = {}, {}
    for term in roles.terms:
        numeric, crossed = term.parts(roles.labels)
        if numeric and numeric.key not in without:
            numbers[numeric.key] = product(numeric)
        if crossed and crossed.key not in without:
            labels[crossed.key] = _cross([factor_labels(factor) for factor in crossed.factors])
    if roles.strata:
        labels[STRATA] = _cross([label(name) for name in roles.strata])
    response = label(str(roles.response)) if roles.response in roles.labels else None
    labels |= {name: label(name) for name in roles.also_labels}
    further = (name for name in roles.also_columns if name not in roles.also_labels)
    for name in (None if response else roles.response, roles.exposure, roles.trials, *further):
        if name is not None:
            numbers[name] = number(name)
    weights = weight(roles.weight_columns)
    kind_weights = None if weights is None else weight(roles.kind_weights)
    _check_domains(numbers, weights, roles)
    bounds = _LazyRanges(numbers, ranges)
    return Frame(
        size=rows.num_rows,
        numbers=numbers,
        ranges=bounds,
        labels=labels,
        response=response,
        weights=weights,
        kind_weights=kind_weights,
    )


def _range(values: Floats, name: str) -> Range:
    low = values.min(initial=math.inf)
    if has_missing := bool(low != low):
        low = np.fmin.reduce(values, initial=math.inf)
    high = (np.fmax if has_missing else np.maximum).reduce(values, initial=-math.inf)
    if low < -LARGEST or high > LARGEST:
        problem = "is too large to be summed"
        _refuse(np.abs(values) > LARGEST, values, name, problem)
    return Range(float(low), float(high), has_missing)


def _refuse(
    is_bad: Mask, values: Floats, name: str, problem: str, fix: str = "", other_fix: str = ""
) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        value = number_label(float(values[row]))
        fix = fix or f"If it means a missing value, pass --missing {quote(f'{name}={value}')}."
        raise RowError(row, name, f"{value} {problem}.\n{fix} {other_fix}".strip())


def _transformed(x: Floats, factor: Factor) -> Floats:
    if factor.knots:
        return natural_spline(x, factor.knots, factor.basis - 1)
    if factor.function:
        is_log = factor.function == "log"
        problem = f"is outside the domain of {factor.function}"
        _refuse(x <= 0 if is_log else x < 0, x, factor.column, problem, other_fix=_FOR_DOMAINS)
        x = np.log(x) if is_log else np.sqrt(x)
    return x**factor.power


def _checked_weights(weights: Floats, name: str | None) -> Floats:
    if not (weights >= 0).all():
        row = int((weights >= 0).argmin())
        found = "is missing" if np.isnan(weights[row]) else f"is {weights[row]:g}"
        raise RowError(row, name, f"a weight must be zero or more, and this one {found}.")
    return weights


def _check_domains(numbers: dict[str, Floats], weights: Floats | None, roles: Roles) -> None:
    if roles.trials is not None:
        trials = numbers[roles.trials]
        _refuse(trials < 0, trials, roles.trials, "is no count of trials")
        if roles.response in numbers:
            y, problem = numbers[roles.response], "successes are not from 0 to the row's trials"
            _refuse((y < 0) | (y > trials), y, roles.response, problem)
    _check_model(numbers, roles.response, roles.family, roles.exposure, weights)
    for model in roles.also:
        prior = None
        if model.weights is not None:
            prior = numbers[model.weights]
            _refuse(prior < 0, prior, model.weights, "is no weight, which must be zero or more")
        _check_model(numbers, model.response, model.family, model.exposure, prior)


def _check_model(
    numbers: dict[str, Floats],
    response: str | None,
    family: Family | None,
    exposure: str | None,
    weights: Floats | None,
) -> None:
    if exposure is not None:
        _refuse(
            numbers[exposure] <= 0,
            numbers[exposure],
            exposure,
            "is no exposure, which must be positive",
        )
    if response in numbers and family:
        y = numbers[response]
        is_bad = family.is_outside(y)
        if weights is not None:  # the average of no claims is often written as 0
            is_bad &= weights > 0
        problem = f"is outside the range of the {family.name} family"
        _refuse(is_bad & (y != 0), y, response, problem)
        _refuse(is_bad, y, response, problem, _FOR_ZEROS)


def band_labels(values: Floats, cuts: tuple[float, ...]) -> Labels:
    edges = ["-inf", *map(number_label, cuts), "inf"]
    names = [f"({edges[place]}, {edges[place + 1]}]" for place in range(len(cuts) + 1)]
    return Labels(band_codes(values, cuts), (*names, None))


def _cell_name(name: str | None) -> str:
    """A level as it stands between the colons of a crossing."""
    return "" if name is None else name.replace("\\", "\\\\").replace(":", "\\:")


def cell_levels(name: str | None, factors: int) -> list[str | None]:
    """The level of each factor in a cell of their crossing."""
    if factors == 1:
        return [name]
    parts = re.findall(r"((?:[^:\\]|\\.)*):", f"{name}:", re.DOTALL)
    return [re.sub(r"\\(.)", r"\1", part) or None for part in parts]


def _cross(parts: Sequence[Labels]) -> Labels:
    """One label for each combination that occurs."""
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].codes.astype(np.int64)
    for part in parts[1:]:
        _, first, codes = np.unique(codes * len(part.names) + part.codes, True, True)

    names = [":".join(_cell_name(part.names[part.codes[row]]) for part in parts) for row in first]
    return Labels(codes, tuple(names))
