"""The work of `evaluate` on some rows, and its running totals."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field

import numpy as np

from squashcli import limits
from squashcli.columns.classes import Outcome, classify
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, quote
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.differences import difference_sums
from squashcli.evaluation.measures import Judged, judge_eta, judge_score
from squashcli.evaluation.one_way import OneWay
from squashcli.evaluation.ranking import Ranking
from squashcli.evaluation.trial import Cases
from squashcli.models.model import Model, Surprises
from squashcli.numerics.arrays import Floats
from squashcli.tables.schema.labels import Labels


@dataclass(frozen=True)
class JudgedPiece:
    rows: collections.Counter[str]  # used, blank (no response or exposure) and strange (a class)
    fits: list[Judged]  # the models', then the scores'
    surprises: list[Surprises]
    tables: list[OneWay]  # for each of --by: the weight, then each fit's `amounts`
    differences: list[Floats]  # each fit's `difference_sums`
    changes: Floats  # (fits, rows): the weighted deviance less the first fit's


@dataclass(frozen=True)
class Judge:
    roles: Roles  # with the exposure that the scores include
    outcome: Outcome
    models: list[Model]
    scores: tuple[str, ...]
    by: list[ByColumn]
    keeps_rows: bool = False  # for the error of a squash or a pool

    def __call__(self, cases: Cases) -> JudgedPiece:
        frame, family = cases.frame(self.roles), self.outcome.family
        assert family
        y = self.outcome.targets(frame, self.roles)
        weights = cases.weights(frame) * frame.prior(self.roles)
        frames = [cases.frame(model.roles) for model in self.models]
        offsets = [m.encoding.offset(inputs) for m, inputs in zip(self.models, frames, strict=True)]
        # Every model is judged on the same rows.
        is_blank = (classify(frame, self.roles).lookup((None,)) == 0) | np.isnan(offsets).any(0)
        is_strange = np.isnan(y[:, 0]) & ~is_blank
        at = np.flatnonzero(~is_blank & ~is_strange & (weights > 0))
        y, weights, fits, surprises = y[at], weights[at], [], []
        for model, inputs, offset in zip(self.models, frames, offsets, strict=True):
            inputs = inputs.take(at)
            fits.append(judge_eta(family, y, model.linear(inputs), offset[at], weights))
            surprises.append(model.encoding.surprises(inputs))
        for name in self.scores:
            score = cases.numbers(name, self.roles)[at]
            fits.append(judge_score(family, y, score, frame.offset(self.roles)[at], weights))
        tables = []
        for by in self.by:
            amounts = np.column_stack([weights, *(fit.amounts for fit in fits)])
            tables.append(OneWay(cases.values(by).take(at), amounts).collected())
        counts = {"used": len(at), "blank": int(is_blank.sum()), "strange": int(is_strange.sum())}
        changes = np.zeros((len(fits), frame.size))
        changes[:, at] = [fit.deviances - fits[0].deviances for fit in fits]
        frequencies = np.zeros(frame.size)
        frequencies[at] = cases.frequencies(frame)[at]
        return JudgedPiece(
            rows=collections.Counter(counts),
            fits=[Judged(np.zeros(0), fit.sums, fit.ranked, np.zeros(0)) for fit in fits],
            surprises=surprises,
            tables=tables,
            differences=[difference_sums(change, frequencies) for change in changes],
            changes=changes if self.keeps_rows else np.zeros((len(fits), 0)),
        )


@dataclass
class ModelSums:
    """The running totals of one model or score."""

    sums: dict[str, Floats] = field(default_factory=dict)
    ranking: Ranking = field(default_factory=Ranking)
    surprises: Surprises = field(default_factory=Surprises)
    difference: Floats = field(default_factory=lambda: np.zeros(3))
    changes: list[Floats] = field(default_factory=list)


class Judgement:
    def __init__(self, judge: Judge) -> None:
        self.by = judge.by
        self.rows: collections.Counter[str] = collections.Counter()
        self.tallies = [ModelSums() for _ in [*judge.models, *judge.scores]]
        self.tables: list[OneWay] = []

    def add(self, part: JudgedPiece) -> None:
        self.rows += part.rows
        for place, (tally, fit) in enumerate(zip(self.tallies, part.fits, strict=True)):
            tally.sums = {name: more + tally.sums.get(name, 0) for name, more in fit.sums.items()}
            tally.ranking.add(fit.ranked)
            tally.difference += part.differences[place]
            tally.changes.append(part.changes[place])
        for tally, surprises in zip(self.tallies, part.surprises, strict=False):
            tally.surprises += surprises
        self.tables = list(map(OneWay.merge, self.tables, part.tables)) or part.tables
        for by, table in zip(self.by, self.tables, strict=True):
            if isinstance(table.cells, Labels) and len(table.sums) > limits.LEVELS:
                raise DataError(
                    f"--by: {quote(by.name)} has more than the limit of {limits.LEVELS:,} levels."
                )
