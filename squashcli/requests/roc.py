"""What `roc` is asked to do."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass

from squashcli.columns.roles import Roles
from squashcli.errors import UsageError, quote
from squashcli.evaluation.curves import OWEN_RATES
from squashcli.evaluation.trial import Trial
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.models import read_models
from squashcli.requests.trial import open_trial, score_columns


@dataclass(frozen=True, kw_only=True)
class RocRequest:
    trial: Trial
    scores: tuple[str, ...]  # columns of scores from other tools
    rates: tuple[float, ...]  # of false positives, at which each curve's height is given
    output: str | None
    plot: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> RocRequest:
    if not (settings.model or settings.score):
        raise UsageError("roc needs --model FILE or --score COL.")
    found = find_input(settings, reporter)
    models = read_models(settings, reporter)
    is_multinomial = any(model.family.is_multiclass for model in models)
    free = ["positive"] if is_multinomial else []
    trial = open_trial(found, models, settings, reporter, stack, free)
    return RocRequest(
        trial=dataclasses.replace(trial, roles=_two_classes(trial, settings)),
        scores=score_columns(trial, settings),
        rates=settings.at or OWEN_RATES,
        output=settings.output,
        plot=settings.plot,
    )


def _two_classes(trial: Trial, settings: Settings) -> Roles:
    roles = trial.roles
    if roles.trials is not None:
        return roles
    if not (roles.family and roles.family.has_classes):
        raise UsageError(f"roc needs classes, and the family is {roles.family}. Use `evaluate`.")
    if roles.family.is_binary:
        return roles
    positive = roles.meaning(str(roles.response)).label(settings.positive or "")
    if not trial.models or positive not in trial.models[0].outcome.classes:
        raise UsageError(
            f"roc sets one class of {quote(roles.response)} against the rest. Pass --positive."
        )
    return dataclasses.replace(roles, positive=positive)
