"""`evaluate`: how well models fit a table, or a moments file's pool, in one streamed pass."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Outcome
from squashcli.errors import DataError, quote
from squashcli.evaluation.differences import Draw, difference_error
from squashcli.evaluation.judging import Judge, Judgement, ModelSums
from squashcli.evaluation.measures import gains, measures, share_of
from squashcli.files.results import write_result
from squashcli.reporting import Reporter, Result, plain
from squashcli.requests.evaluate import EvaluateRequest
from squashcli.requests.models import report_surprises

Records = list[dict[str, Any]]


def run(request: EvaluateRequest, reporter: Reporter) -> Result:
    trial, models, roles = request.trial, request.trial.models, request.trial.roles
    if models and request.scores:
        roles = dataclasses.replace(roles, exposure=models[0].roles.exposure)
    judge = Judge(roles, request.outcome, models, request.scores, request.by, bool(trial.draw))
    totals = Judgement(judge)
    for part in trial.parts(judge):
        totals.add(part)
    _report_rows(totals.rows, judge, trial.name, reporter)
    if len({model.family for model in models}) > 1:
        reporter.note(f"so that they compare, all deviances take the shape of {models[0].name}.")
    family = judge.outcome.family
    summary = trial.describe() | {"family": family and family.name, "rows": totals.rows["used"]}
    summary = plain(summary | _records(judge, totals, trial.draw, reporter))
    by_name = {record["model"]: record for record in summary["models"]}
    gains = [group | by_name[group["model"]] for group in summary["gains"]]
    table = pa.Table.from_pylist(summary["groups"] or gains)
    if request.plot:
        _plot(request.plot, judge, summary)
    if request.output:
        write_result(request.output, table, "evaluation", summary)
    return Result(summary | {"output": request.output, "plot": request.plot}, table)


def _report_rows(
    rows: collections.Counter[str], judge: Judge, name: str, reporter: Reporter
) -> None:
    response = quote(judge.roles.response)
    if rows["blank"]:
        has_exposure = judge.roles.exposure or any(model.roles.exposure for model in judge.models)
        needed = "response or exposure" if has_exposure else "response"
        reporter.note(f"{rows['blank']:,} rows have no {needed}, and are left out.")
    if rows["strange"]:
        reporter.warn(
            f"{rows['strange']:,} rows are left out: their {response} is not a class of the model."
        )
    if not rows["used"]:
        raise DataError(f"{name} has no rows with a value of {response} to judge by.")


def _records(
    judge: Judge, totals: Judgement, draw: Draw | None, reporter: Reporter
) -> dict[str, Records]:
    records: dict[str, Records] = {"models": [], "classes": [], "gains": []}
    names, family = [*(model.name for model in judge.models), *judge.scores], judge.outcome.family
    assert family
    for model, tally in zip(judge.models, totals.tallies, strict=False):
        report_surprises(model, tally.surprises, reporter)
    for name, tally in zip(names, totals.tallies, strict=True):
        sums, ranked = tally.sums, tally.ranking.total()
        _check_score(name, sums, reporter)
        difference = _difference(tally, totals.tallies[0], draw) if len(names) > 1 else {}
        records["models"].append({"model": name} | measures(family, sums, ranked) | difference)
        records["gains"] += [{"model": name} | group for group in gains(ranked, sums)]
        if family.is_multiclass:
            by_class = zip(judge.outcome.classes, sums["actual"], sums["expected"], strict=True)
            for level, actual, expected in by_class:
                record = {"model": name, "class": level} | _against(actual, expected)
                records["classes"].append(record)
    return records | {"groups": list(_groups(judge, totals, names))}


def _difference(tally: ModelSums, first: ModelSums, draw: Draw | None) -> dict[str, float | None]:
    total = error = None
    if not (tally.sums.get("outside") or first.sums.get("outside")):
        total = tally.difference[1]
        error = difference_error(tally.difference, draw, np.concatenate(tally.changes))
    return {"deviance_difference": total, "deviance_difference_error": error}


def _check_score(name: str, sums: dict[str, Any], reporter: Reporter) -> None:
    if not sums["weight"]:
        raise DataError(f"--score: {quote(name)} has no value in any row with a response.")
    if unscored := sums.get("unscored"):
        reporter.warn(f"{unscored:,} rows have no {quote(name)}; its figures are without them.")
    if sums.get("outside"):
        reporter.note(
            f"{quote(name)} is not on the response's scale, so only its ranking is measured."
        )


def _against(actual: float, expected: float | None) -> dict[str, float | None]:
    ratio = None if expected is None else share_of(actual, expected)
    return {"actual": actual, "expected": expected, "actual_over_expected": ratio}


def _groups(judge: Judge, totals: Judgement, names: list[str]) -> Iterator[dict[str, Any]]:
    is_multiclass = len(judge.outcome.classes) > 2
    classes = [{"class": name} for name in judge.outcome.classes] if is_multiclass else [{}]
    has_exposure = judge.roles.exposure or any(model.roles.exposure for model in judge.models)
    for by, table in zip(judge.by, totals.tables, strict=True):
        groups, sums = table.by(by.grouping(table))
        fits = sums[:, 1:].reshape(len(groups), len(names), -1)
        for place, (name, tally) in enumerate(zip(names, totals.tallies, strict=True)):
            for group, (weight, size, *amounts) in zip(groups, fits[:, place], strict=True):
                where = {"model": name, "column": by.name, "group": group}
                sizes = {"weight": weight} | ({"exposure": size} if has_exposure else {})
                for at, of_class in enumerate(classes if weight else ()):
                    expected = None if tally.sums.get("outside") else amounts[len(classes) + at]
                    yield where | of_class | sizes | _against(amounts[at], expected)


def _plot(path: str, judge: Judge, summary: dict[str, Any]) -> None:
    from squashcli.reports.model_plots import plot_gains, plot_groups

    if summary["groups"]:
        plot_groups(path, summary["groups"])
        return
    names = [record["model"] for record in summary["models"]]
    groups = {name: [row for row in summary["gains"] if row["model"] == name] for name in names}
    family, roles = judge.outcome.family, judge.models[0].roles if judge.models else judge.roles
    exposure = roles.exposure if family and family.link == "log" else None
    plot_gains(path, groups, _subject(str(judge.roles.response), judge.outcome), exposure)


def _subject(response: str, outcome: Outcome) -> str:
    if len(outcome.classes) > 2:
        return "right calls"
    return f"{response} = {outcome.classes[1]}" if outcome.classes else response
