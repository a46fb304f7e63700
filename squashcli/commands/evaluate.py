"""`evaluate`: how well models fit a table, or a moments file's pool, in one streamed pass."""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import classify
from squashcli.columns.roles import Roles
from squashcli.commands.applying import read_models, report_surprises
from squashcli.commands.inputs import find_input
from squashcli.commands.trial import open_trial
from squashcli.errors import DataError, UsageError, quote
from squashcli.evaluation.measures import fit_sums, gains, measures
from squashcli.evaluation.ranking import Ranked, Ranking
from squashcli.evaluation.trial import Cases, Trial
from squashcli.files.results import write_result
from squashcli.models.model import Model, Surprises
from squashcli.numerics.arrays import Floats
from squashcli.options.table import Settings
from squashcli.reporting import Reporter, Result, plain


@dataclass(frozen=True)
class _Part:
    rows: collections.Counter[str]  # used, blank (no response or exposure) and strange (a class)
    fits: list[tuple[dict[str, Floats], Ranked, Surprises]]


@dataclass(frozen=True)
class _Judge:
    roles: Roles
    models: list[Model]

    def __call__(self, cases: Cases) -> _Part:
        frame, outcome = cases.frame(self.roles), self.models[0].outcome
        y, weights = (
            outcome.targets(frame, self.roles),
            cases.weights(frame) * frame.prior(self.roles),
        )
        frames = [cases.frame(model.roles) for model in self.models]
        offsets = [m.encoding.offset(own) for m, own in zip(self.models, frames, strict=True)]
        # Every model is judged on the same rows.
        is_blank = (classify(frame, self.roles).lookup((None,)) == 0) | np.isnan(offsets).any(0)
        is_strange = np.isnan(y[:, 0]) & ~is_blank
        at = np.flatnonzero(~is_blank & ~is_strange & (weights > 0))
        fits = []
        for model, own, offset in zip(self.models, frames, offsets, strict=True):
            own = own.take(at)
            sums = fit_sums(
                self.models[0].family, y[at], model.linear(own), offset[at], weights[at]
            )
            fits.append((*sums, model.encoding.surprises(own)))
        counts = {"used": len(at), "blank": int(is_blank.sum()), "strange": int(is_strange.sum())}
        return _Part(collections.Counter(counts), fits)


@dataclass
class _Tally:
    sums: dict[str, Floats] = field(default_factory=dict)
    ranking: Ranking = field(default_factory=Ranking)
    surprises: Surprises = field(default_factory=Surprises)

    def add(self, sums: dict[str, Floats], ranked: Ranked, surprises: Surprises) -> None:
        self.sums = {name: value + self.sums.get(name, 0) for name, value in sums.items()}
        self.ranking.add(ranked)
        self.surprises += surprises


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    if not settings.model:
        raise UsageError("evaluate needs --model FILE.")
    found = find_input(settings, reporter)
    models = read_models(settings, reporter)
    trial = open_trial(found, models, settings, reporter, stack)
    rows: collections.Counter[str] = collections.Counter()
    tallies = [_Tally() for _ in models]
    for part in trial.parts(_Judge(trial.roles, trial.models)):
        rows += part.rows
        for tally, fit in zip(tallies, part.fits, strict=True):
            tally.add(*fit)
    _report_rows(rows, trial, reporter)
    if len({model.family for model in models}) > 1:
        reporter.note(f"so that they compare, all deviances take the shape of {models[0].name}.")
    summary = trial.describe() | {"family": models[0].family.name, "rows": rows["used"]}
    summary = plain(summary | _records(trial.models, tallies, reporter))
    by_name = {record["model"]: record for record in summary["models"]}
    table = pa.Table.from_pylist([group | by_name[group["model"]] for group in summary["gains"]])
    if settings.plot:
        from squashcli.reports.model_plots import plot_gains

        groups = {name: [g for g in summary["gains"] if g["model"] == name] for name in by_name}
        roles = models[0].roles
        exposure = roles.exposure if models[0].family.link == "log" else None
        plot_gains(settings.plot, groups, _subject(models[0]), exposure)
    if settings.output:
        write_result(settings.output, table, "evaluation", summary)
    return Result(summary | {"output": settings.output, "plot": settings.plot}, table)


def _report_rows(rows: collections.Counter[str], trial: Trial, reporter: Reporter) -> None:
    response = quote(trial.roles.response)
    if rows["blank"]:
        has_exposure = any(model.roles.exposure for model in trial.models)
        needed = "response or exposure" if has_exposure else "response"
        reporter.note(f"{rows['blank']:,} rows have no {needed}, and are left out.")
    if rows["strange"]:
        reporter.warn(
            f"{rows['strange']:,} rows are left out: their {response} is not a class of the model."
        )
    if not rows["used"]:
        raise DataError(f"{trial.name} has no rows with a value of {response} to judge by.")


def _records(models: list[Model], tallies: list[_Tally], reporter: Reporter) -> dict[str, Any]:
    records: dict[str, list[dict[str, Any]]] = {"models": [], "classes": [], "gains": []}
    for model, tally in zip(models, tallies, strict=True):
        name, family, sums = {"model": model.name}, model.encoding.family, tally.sums
        report_surprises(model, tally.surprises, reporter)
        ranked = tally.ranking.total()
        records["models"].append(name | measures(family, sums, ranked))
        records["gains"] += [name | group for group in gains(ranked, not sums["negatives"])]
        if family.is_multiclass:
            for own, a, e in zip(
                model.outcome.classes, sums["actual"], sums["expected"], strict=True
            ):
                ratio = a / e if e else None
                counts = {"class": own, "actual": a, "expected": e, "actual_over_expected": ratio}
                records["classes"].append(name | counts)
    return records


def _subject(model: Model) -> str:
    roles, outcome = model.roles, model.outcome
    if outcome.classes:
        return (
            f"{roles.response} = {outcome.classes[1]}" if model.family.is_binary else "right calls"
        )
    return str(roles.response)
