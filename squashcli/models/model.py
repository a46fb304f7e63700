"""A fitted model: how it reads rows, and the rule that turns them into predictions."""

from __future__ import annotations

import collections
import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from squashcli.columns.classes import Outcome
from squashcli.columns.frame import Frame
from squashcli.columns.roles import Roles
from squashcli.design.matrix import Block, Design
from squashcli.errors import listing
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.covariance import Covariance
from squashcli.numerics.distributions import critical_value
from squashcli.numerics.families import Family
from squashcli.numerics.parallel import blocks
from squashcli.reporting import Reporter
from squashcli.scan.holdout import Holdout

Surprises = collections.Counter[tuple[str, str]]
UNSEEN = -2  # as Block.places marks a level that the design never saw


@dataclass(frozen=True)
class Encoding:
    """From a frame to the arrays of a GLM."""

    roles: Roles
    outcome: Outcome
    design: Design
    shares: dict[str, list[float]]  # each labelled term's weight in each of its columns

    @property
    def family(self) -> Family:
        assert self.outcome.family
        return self.outcome.family

    @property
    def responses(self) -> int:
        """The columns of y and eta."""
        return max(len(self.outcome.classes) - 1, 1)

    def with_family(self, family: Family) -> Encoding:
        return dataclasses.replace(self, outcome=dataclasses.replace(self.outcome, family=family))

    def matrix(self, frame: Frame) -> Floats:
        """A level that the model never saw gets the average of the levels that it did."""
        x = self.design.matrix(frame)
        for block, span in self.design.spans():
            if block.label is not None and len(at := np.flatnonzero(_is_unseen(block, frame))):
                size = 1 if block.number is None else block.scores(frame)[at, None]
                x[at, span] = size * np.array(self.shares[block.term])
        return x

    def offset(self, frame: Frame) -> Floats:
        return frame.offset(self.roles)

    def surprises(self, frame: Frame) -> Surprises:
        """Rows by ("level", term) for unseen levels, and by ("gap", term) for unforeseen gaps."""
        counts = Surprises()
        flagged = {block.owner for block in self.design.blocks if block.has_flag}
        for block in self.design.blocks:
            if block.label is not None:
                counts["level", block.term] = int(_is_unseen(block, frame).sum())
            elif not (block.owner in flagged or self.roles.impute):
                counts["gap", block.owner] = int(np.isnan(frame.numbers[str(block.number)]).sum())
        return +counts


def _is_unseen(block: Block, frame: Frame) -> Floats:
    return block.row_places(frame) == UNSEEN


class Rule(Protocol):
    def linear(self, encoding: Encoding, frame: Frame) -> Floats:
        """(rows, responses): eta, without the offset."""


@dataclass(frozen=True)
class Linear:
    beta: Floats  # (columns, responses), for the design's standardised columns

    def linear(self, encoding: Encoding, frame: Frame) -> Floats:
        eta = np.tile(self.beta[0], (frame.size, 1))
        for block, span in encoding.design.spans():
            beta = self.beta[span]
            if block.label is None:
                eta += np.column_stack(block.number_columns(frame)) @ beta
                continue
            # `Block.places` gives -2 for an unseen level, and -1 for the reference.
            average = np.array(encoding.shares[block.term]) @ beta
            effects = np.vstack([beta, average, 0 * average])[block.row_places(frame)]
            eta += effects if block.number is None else effects * block.scores(frame)[:, None]
        return eta


@dataclass(frozen=True)
class Model:
    learner: str
    encoding: Encoding
    rule: Rule
    holdout: Holdout | None = None  # rows of its table that it never saw
    name: str = ""
    is_format_1: bool = False
    l1: float = 0.0
    l2: float = 0.0
    # The rest is known of a GLM, from format version 3 on. A volume is rows, or exposure.
    volume: float | None = None
    volumes: dict[str, dict[str | None, float]] = dataclasses.field(default_factory=dict)
    histograms: dict[str, tuple[Floats, Floats]] = dataclasses.field(default_factory=dict)
    separated: tuple[str, ...] = ()  # the coefficients that have no finite estimate
    errors: str | None = None  # "model", "robust" or "clustered by COL"
    covariance: Covariance | None = None  # of rule.beta, class by class, with the squash's error
    freedom: float = math.inf  # the degrees of freedom of that covariance

    @property
    def roles(self) -> Roles:
        return self.encoding.roles

    @property
    def outcome(self) -> Outcome:
        return self.encoding.outcome

    @property
    def family(self) -> Family:
        return self.encoding.family

    def with_roles(self, **changes: Any) -> Model:
        roles = dataclasses.replace(self.roles, **changes)
        return dataclasses.replace(self, encoding=dataclasses.replace(self.encoding, roles=roles))

    def margins(self, columns: Ints, contrasts: Floats, response: int = 0) -> Floats:
        """Half the 95% interval of each row of `contrasts` times beta[columns]; NaN if unknown."""
        if self.covariance is None:
            return np.full(len(contrasts), np.nan)
        at = columns + response * self.encoding.design.width
        return critical_value(self.freedom) * np.sqrt(self.covariance.of_contrasts(at, contrasts))

    def linear(self, frame: Frame) -> Floats:
        """(rows, responses): eta, without the offset."""
        if isinstance(self.rule, Linear):
            return self.rule.linear(self.encoding, frame)
        parts = [self.rule.linear(self.encoding, frame.take(rows)) for rows in blocks(frame.size)]
        return np.concatenate(parts)

    def mean(self, frame: Frame) -> Floats:
        """(rows, responses): the mean, or the chances of all classes but the first."""
        eta = self.linear(frame) + self.encoding.offset(frame)[:, None]
        return self.family.mean(eta)


def warn_of_separation(model: Model, reporter: Reporter) -> None:
    if model.separated:
        reporter.warn(
            f"{model.name} has no finite estimate for {listing(model.separated, 20)}, whose rows"
            " had one outcome only: it predicts that outcome for certain. Fit again with"
            " shrink(COL) in --formula, or with --l2 0.001."
        )


def with_first_class(shares: Floats) -> Floats:
    """Indicators or chances of all classes but the first become those of all."""
    return np.c_[np.maximum(1 - shares.sum(1), 0), shares]
