"""`roc`: curves of models and score columns, in one streamed pass."""

from __future__ import annotations

import collections
import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Outcome, check_class_count, classify, settle
from squashcli.columns.frame import Frame
from squashcli.columns.roles import Roles
from squashcli.columns.warnings import warn_of_labels
from squashcli.errors import DataError, listing, quote
from squashcli.evaluation.curves import Curve, roc_curve
from squashcli.evaluation.ranking import Ranked, Ranking
from squashcli.evaluation.trial import Cases, Trial
from squashcli.files.results import write_result
from squashcli.models.model import Model, Surprises
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import BINOMIAL, MULTINOMIAL
from squashcli.reporting import Reporter, Result
from squashcli.requests.models import report_surprises
from squashcli.requests.roc import RocRequest
from squashcli.tables.schema.labels import Labels

_OF_TRIALS = Outcome(BINOMIAL, ("failure", "success"))


@dataclass(frozen=True)
class _Part:
    rows: collections.Counter[str | None]  # by class
    ranked: dict[tuple[int, str], Ranked]  # by curve and class
    unscored: list[int]
    surprises: list[Surprises]


@dataclass(frozen=True)
class _Scorer:
    roles: Roles
    models: list[Model]
    columns: tuple[str, ...]

    def __call__(self, cases: Cases) -> _Part:
        frame = cases.frame(self.roles)
        found, weights = classify(frame, self.roles), cases.weights(frame)
        shares = self._shares(frame, found)
        counts = np.bincount(found.codes, minlength=len(found.names)).tolist()
        rows = +collections.Counter(dict(zip(found.names, counts, strict=True)))
        if self.roles.trials is not None:
            trials = {name: round(np.nansum(share)) for name, share in shares.items()}
            rows = +collections.Counter(dict([(None, rows[None]), *trials.items()]))
        elif not self.models:
            check_class_count(tuple(rows), self.roles)
        frames = [cases.frame(model.roles) for model in self.models]
        scores = [self._log_odds(m, inputs) for m, inputs in zip(self.models, frames, strict=True)]
        scores += [cases.numbers(name, self.roles) for name in self.columns]
        is_known = found.lookup((None,)) != 0
        ranked = {}
        for name, share in shares.items():
            at = np.flatnonzero(share * weights > 0)
            for curve, score in enumerate(scores):
                scored = at[~np.isnan(score[at])]
                ranked[curve, name] = Ranked.of(
                    score[scored], (weights[scored] * share[scored])[:, None]
                )
        unscored = [int((np.isnan(score) & is_known).sum()) for score in scores]
        surprises = [
            m.encoding.surprises(inputs) for m, inputs in zip(self.models, frames, strict=True)
        ]
        return _Part(rows, ranked, unscored, surprises)

    def _shares(self, frame: Frame, found: Labels) -> dict[str, Floats]:
        """How many times each row counts in each class."""
        if self.roles.trials is None:
            names = (found.names[code] for code in np.unique(found.codes))
            return {name: found.codes == found.names.index(name) for name in names if name}
        successes = frame.numbers[str(self.roles.response)]
        failures = frame.numbers[self.roles.trials] - successes  # NaN where either is missing
        return dict(zip(_OF_TRIALS.classes, (failures, successes + 0 * failures), strict=True))

    def _log_odds(self, model: Model, frame: Frame) -> Floats:
        """Return the positive class's log odds. Chances near 1 would round into ties."""
        eta = model.linear(frame) + model.encoding.offset(frame)[:, None]
        if not model.family.is_multiclass:
            return eta[:, 0]
        eta, place = (
            np.c_[np.zeros(len(eta)), eta],
            model.outcome.classes.index(str(self.roles.positive)),
        )
        return eta[:, place] - np.logaddexp.reduce(np.delete(eta, place, 1), axis=1)


def run(request: RocRequest, reporter: Reporter) -> Result:
    curves, summary = _curves(request, reporter)
    table = pa.concat_tables(
        pa.table({"name": pa.repeat(name, len(curve.fpr)), **vars(curve)})
        for name, curve in curves.items()
    )
    if request.plot:
        from squashcli.reports.model_plots import plot_roc

        plot_roc(request.plot, curves, f"ROC: {summary['response']} = {summary['positive']}")
    if request.output:
        write_result(request.output, table, "roc", summary)
    return Result(summary | {"output": request.output, "plot": request.plot}, table)


def _curves(request: RocRequest, reporter: Reporter) -> tuple[dict[str, Curve], dict[str, Any]]:
    trial, columns = request.trial, request.scores
    models, names = trial.models, [*(model.name for model in trial.models), *columns]
    rankings: dict[tuple[int, str], Ranking] = collections.defaultdict(Ranking)
    rows: collections.Counter[str | None] = collections.Counter()
    unscored, surprises = np.zeros(len(names), int), [Surprises() for _ in models]
    for part in trial.parts(_Scorer(trial.roles, models, columns)):
        rows, unscored = rows + part.rows, unscored + part.unscored
        surprises = [a + b for a, b in zip(surprises, part.surprises, strict=True)]
        check_class_count(tuple(rows), dataclasses.replace(trial.roles, family=MULTINOMIAL))
        for key, ranked in part.ranked.items():
            rankings[key].add(ranked)
    sides = _sides(trial, rows, reporter)
    curves, records = {}, []
    for place, name in enumerate(names):
        negatives, positives = (
            functools.reduce(Ranked.merge, (rankings[place, name].total() for name in side))
            for side in sides
        )
        if not (len(negatives.scores) and len(positives.scores)):
            raise DataError(f"{trial.name}: {quote(name)} scores no row of one of the classes.")
        curve = roc_curve(negatives, positives)
        if place < len(models):
            chances = BINOMIAL.mean(curve.threshold[1:])
            curve = dataclasses.replace(curve, threshold=np.r_[np.inf, chances])
            report_surprises(models[place], surprises[place], reporter)
        elif curve.auc < 0.5:
            reporter.note(
                f"{quote(name)} has an AUC under 0.5: its high scores mark the negatives."
            )
        if unscored[place]:
            reporter.warn(
                f"{unscored[place]:,} rows have no {quote(name)}; its curve is without them."
            )
        heights = {f"{rate:g}": curve.height(rate) for rate in request.rates}
        curves[name] = curve
        records.append({"name": name, "auc": curve.auc, "ks": curve.ks, "heights": heights})
    negative, positive = (sum(rows[name] for name in side) for side in sides)
    counts = {"positive": sides[1][0], "rows": negative + positive, "positives": positive}
    return curves, trial.describe() | counts | {"curves": records}


def _sides(
    trial: Trial, rows: collections.Counter[str | None], reporter: Reporter
) -> tuple[list[str], list[str]]:
    """The negative and the positive values of the response."""
    found, roles = [name for name in rows if name is not None], trial.roles
    warn_of_labels(roles, tuple(found), {}, reporter)
    if not trial.models:
        check_class_count(tuple(found), roles)
    outcome = trial.models[0].outcome if trial.models else settle(tuple(found), roles)
    outcome = _OF_TRIALS if roles.trials else outcome
    positive = roles.positive or "".join(outcome.classes[-1:])
    negatives = [n for n in found if n != positive and (roles.positive or n in outcome.classes)]
    if not (negatives and positive in found):
        wanted = f", of which {quote(positive)} is the positive one" if trial.models else ""
        raise DataError(
            f"{trial.name}: a curve needs two classes of {quote(roles.response)}{wanted}. Its rows"
            f" have {listing(found) or 'none'}."
        )
    if rows[None]:
        reporter.note(f"{rows[None]:,} rows have no response, and are left out.")
    if strange := [name for name in found if name not in (*negatives, positive)]:
        count = sum(rows[name] for name in strange)
        reporter.warn(f"{count:,} rows are left out: the model has no class {listing(strange)}.")
    return negatives, [positive]
