"""What `evaluate` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.columns.classes import Outcome
from squashcli.errors import UsageError
from squashcli.evaluation.by_column import ByColumn
from squashcli.evaluation.trial import Trial
from squashcli.options.stated import by_factors
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.models import read_models
from squashcli.requests.trial import open_trial, score_columns


@dataclass(frozen=True, kw_only=True)
class EvaluateRequest:
    trial: Trial
    outcome: Outcome
    scores: tuple[str, ...]  # columns of predictions from other tools
    by: list[ByColumn]
    output: str | None
    plot: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> EvaluateRequest:
    if not (settings.model or settings.score):
        raise UsageError("evaluate needs --model FILE or --score COL.")
    found = find_input(settings, reporter)
    models = read_models(settings, reporter)
    found = found if models else found.rereadable(stack)
    trial = open_trial(found, models, settings, reporter, stack, ("categorical",), None)
    outcome = trial.outcome()
    assert outcome.family
    if outcome.family.is_multiclass:
        settings.refuse(("score",), "with more than two classes. Pass --positive VALUE")
        if not models:
            raise UsageError(
                "evaluate needs --model FILE for a response with more than two classes."
            )
    factors = by_factors(settings, trial.columns)
    return EvaluateRequest(
        trial=trial,
        outcome=outcome,
        scores=() if outcome.family.is_multiclass else score_columns(trial, settings),
        by=[ByColumn.of(factor, trial.reading, *trial.head) for factor in factors],
        output=settings.output,
        plot=settings.plot,
    )
