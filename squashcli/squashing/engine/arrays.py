"""The pool as arrays, which is all that the engine needs."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Rows
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.response import Response
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic


@dataclass(frozen=True)
class PoolColumn:
    """A column of the table, as an analyst would band or group it."""

    name: str
    values: Floats  # (rows,): numbers with NaN for missing, or a label's codes from 0
    levels: int = 0  # of a label
    span: range = range(0)  # its columns in the design; none if it is no predictor
    is_date: bool = False


@dataclass(frozen=True)
class RowArrays:
    """Any rows, real or made up."""

    # The intercept and the predictors, then further terms, then a numeric response and exposure.
    v: CodedMatrix
    columns: tuple[PoolColumn, ...]
    responses: tuple[Response, ...]  # of the declared models
    classes: Ints
    strata: Ints

    def __len__(self) -> int:
        return len(self.classes)

    def take(self, at: Rows) -> RowArrays:
        return RowArrays(
            self.v.take(at),
            tuple(
                PoolColumn(c.name, c.values[at], c.levels, c.span, c.is_date) for c in self.columns
            ),
            tuple(response.take(at) for response in self.responses),
            self.classes[at],
            self.strata[at],
        )

    def leading(self, width: int) -> CodedMatrix:
        return self.v.select(np.arange(width))


@dataclass(frozen=True)
class Sample:
    """Some of the pool's rows, for work that does not need them all."""

    rows: RowArrays
    weights: Floats  # the share of the table that each stands for

    def thinned(self, count: int) -> Sample:
        """Every few rows, so that from `count` to twice as many are left."""
        some = slice(0, None, max(1, len(self.weights) // count))
        return Sample(self.rows.take(some), self.weights[some] * some.step)


@dataclass(frozen=True)
class PoolArrays:
    """Weighted rows that stand for a table, whose weight counts as 1, beside its exact means."""

    rows: RowArrays
    weights: Floats  # (rows,), with a sum of 1
    main_width: int  # columns of v for the intercept and the predictors
    width: int  # and for the further terms
    exact: Floats  # (classes, columns, columns): means of v v' times the class's indicator, or NaN
    known_classes: int  # any class after these holds the rows without a response
    is_classification: bool
    stratum_shares: Floats  # empty without strata
    number_columns: Ints  # of v, among the first `width`
    flag_columns: Ints  # of v: the indicators of missing numbers
    levels: tuple[Ints, ...] = ()  # the codes of each declared label, with no level pooled

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def class_shares(self) -> Floats:
        return self.exact[:, 0, 0]

    def sample(self, size: Floats, count: int, rng: np.random.Generator) -> Sample:
        """Draw about `count` rows, in proportion to `size`."""
        inclusion = proportional_inclusion(size, count)
        at = systematic(inclusion, np.argsort(self.rows.classes.astype("i2"), kind="stable"), rng)
        return Sample(self.rows.take(at), self.weights[at] / inclusion[at])

    def part(self, at: Ints) -> PoolArrays:
        """Some of the rows as a table of their own, whose exact means are theirs."""
        rows, weights = self.rows.take(at), self.weights[at] / self.weights[at].sum()
        members = [np.flatnonzero(rows.classes == place) for place in range(len(self.exact))]
        count = len(self.stratum_shares)
        return dataclasses.replace(
            self,
            rows=rows,
            weights=weights,
            exact=np.array([rows.v.take(some).gram(weights[some]) for some in members]),
            levels=tuple(codes[at] for codes in self.levels),
            stratum_shares=np.bincount(rows.strata, weights, count)[:count],
        )
