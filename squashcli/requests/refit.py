"""What `refit` is asked to do."""

from __future__ import annotations

import contextlib
import dataclasses
from dataclasses import dataclass

from squashcli.errors import UsageError
from squashcli.files.model import read_model
from squashcli.models.model import Model
from squashcli.models.refitting import Refit
from squashcli.models.regression import Inference
from squashcli.models.sample import held_rows
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.fit import stated_inference
from squashcli.requests.inputs import Input, find_input
from squashcli.requests.models import require_column
from squashcli.requests.outputs import refitted_paths
from squashcli.requests.table import open_input
from squashcli.requests.weights import warn_of_weights
from squashcli.scan.pieces import Scan
from squashcli.scan.views import View
from squashcli.scan.workers import start_workers

_CLUSTERED = "clustered by "


@dataclass(frozen=True, kw_only=True)
class RefitRequest:
    scan: Scan  # of the stored columns; each model has its own view of them
    refits: list[Refit]
    held_rows: int
    paths: list[str | None]  # for each model
    output: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> RefitRequest:
    if not settings.model:
        raise UsageError("refit needs --model FILE.")
    found = find_input(settings, reporter).rereadable(stack)
    models = [read_model(path, reporter) for path in dict.fromkeys(settings.model)]
    stored = [model.roles.cleared("where", "derive") for model in models]
    opened = open_input(found, settings, reporter, stored, skipped=("where", "derive"))
    if opened.weight_column is not None:
        raise UsageError(f"{found.name} is a squash, and refit needs the table. Use fit for it.")
    refits = [_refit(model, found, settings, reporter) for model in models]
    workers = stack.enter_context(start_workers(settings.threads, settings.scheduler))
    scan, views = Scan(opened.table, workers, reporter), [refit.view for refit in refits]
    if not any(view.holdout and view.holdout.takes_all_cells for view in views):
        inputs = [name for view in views if view.derivation for name in view.derivation.inputs]
        scan = scan.narrowed({*inputs, *(name for refit in refits for name in refit.columns)})
    return RefitRequest(
        scan=scan,
        refits=refits,
        held_rows=settings.pool or held_rows(scan),
        paths=[*refitted_paths(settings)] or [None] * len(models),
        output=settings.output,
    )


def _refit(model: Model, found: Input, settings: Settings, reporter: Reporter) -> Refit:
    if model.learner != "glm":
        raise UsageError(f"refit is for GLMs, and {model.name} has --learner {model.learner}.")
    roles, holdout = model.roles.cleared("also"), model.holdout
    inference = _inference(model, settings)
    marked = holdout.where if holdout else None
    opened = open_input(found, settings, reporter, [roles], holdout_where=marked)
    for column in roles.columns:
        require_column(column, opened.columns, opened.table.name, model.name)
    if inference.cluster:
        opened.table.require(inference.cluster, "--cluster")
    warn_of_weights(opened, roles, reporter)
    stated = opened.stated.roles
    where = tuple(dict.fromkeys([*roles.where, *stated.where]))
    model = model.with_roles(also=(), where=where, derive=roles.derive | stated.derive)
    view = View(getattr(opened.table, "derivation", None), holdout)
    return Refit(model=model, view=view, inference=inference)


def _inference(model: Model, settings: Settings) -> Inference:
    """The errors that the options ask for, or else those that the model has."""
    inference, errors = stated_inference(settings, model.roles), model.errors or ""
    if settings.drop1 and (model.l1 or model.l2):
        raise UsageError(f"--drop1 cannot be used with {model.name}, which has a penalty.")
    if inference.errors or inference.cluster:
        return inference
    if errors.startswith(_CLUSTERED):
        return dataclasses.replace(inference, cluster=errors.removeprefix(_CLUSTERED))
    return dataclasses.replace(inference, errors="robust" if errors == "robust" else None)
