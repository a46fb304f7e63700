"""What `fit` is asked to do."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass

from squashcli.columns.formula import shrunk_columns, uses_predictors
from squashcli.columns.roles import Roles
from squashcli.errors import UsageError
from squashcli.files.moments import merge_files
from squashcli.models.regression import Inference
from squashcli.models.training import TrainingRequest
from squashcli.numerics.boosting import require_lightgbm
from squashcli.options.table import DIALECT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.pooled import pool_as_squash
from squashcli.requests.table import open_input
from squashcli.requests.training import training_request
from squashcli.requests.weights import warn_of_weights


@dataclass(frozen=True, kw_only=True)
class FitRequest:
    training: TrainingRequest
    learner: str
    l1: float  # this and the next two are for the glm learner alone
    l2: float
    inference: Inference
    references: tuple[str, ...]  # each is COL=LEVEL
    threads: int | None
    output: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> FitRequest:
    _check_learner(settings)
    found = find_input(settings, reporter)
    if found.is_moments:
        settings.refuse((*DIALECT, "scheduler", "pool"), "with a moments file")
        moments = merge_files(found.sources, reporter)
        found = pool_as_squash(moments, found.name, settings.seed, reporter)
    opened = open_input(found.rereadable(stack), settings, reporter)
    training = training_request(opened, opened.stated, settings, reporter, stack)
    if not uses_predictors(training.formula, opened.columns):
        reason = "with a --formula that names all its terms. Add `+ .` to it for the predictors"
        settings.refuse(("predictors", "ignore"), reason)
    warn_of_weights(opened, training.declared.roles, reporter)
    _check_shrunk(shrunk_columns(training.formula, opened.columns), settings)
    inference = stated_inference(settings, training.declared.roles)
    if inference.cluster and training.origin.is_squash:
        reason = "on a squash, which does not hold the clusters. Give it to `refit`, with the table"
        settings.refuse(("cluster",), reason)
        inference = dataclasses.replace(inference, cluster=None)
    if inference.cluster and settings.learner == "glm":
        opened.table.require(inference.cluster, "--cluster")
    return FitRequest(
        training=training,
        learner=settings.learner,
        l1=settings.l1,
        l2=settings.l2,
        inference=inference,
        references=settings.reference,
        threads=settings.threads,
        output=settings.output,
    )


def stated_inference(settings: Settings, roles: Roles) -> Inference:
    if settings.errors == "model" and settings.cluster:
        raise UsageError("--errors model cannot be used with --cluster, whose errors are robust.")
    if settings.errors == "model" and roles.weight_kind == "survey":
        raise UsageError(
            "--errors model cannot be used with survey weights, which need robust ones."
        )
    return Inference(errors=settings.errors, cluster=settings.cluster, drop1=settings.drop1)


def _check_shrunk(columns: list[str], settings: Settings) -> None:
    if columns and (settings.learner != "glm" or settings.l1):
        raise UsageError("shrink(COL) is for --learner glm, without --l1.")
    for name in columns:
        if any(item.startswith(f"{name}=") for item in settings.reference):
            raise UsageError(f"--reference: shrink({name}) has an effect for every level.")


def _check_learner(settings: Settings) -> None:
    learner = settings.learner
    if learner != "glm":
        settings.refuse(("l1", "l2", "drop1", "errors", "cluster"), f"with --learner {learner}")
    elif settings.drop1 and (settings.l1 or settings.l2):
        raise UsageError("--drop1 cannot be used with --l1 or --l2, whose estimates are biased.")
    elif settings.l1 or settings.l2:
        settings.refuse(("errors", "cluster"), "with --l1 or --l2, whose estimates have no errors")
    if learner in ("trees", "qda"):
        settings.refuse(("reference",), f"with --learner {learner}, which has no base level")
    if learner == "trees":
        require_lightgbm()
