"""What `compare` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.columns.assign import Declaration
from squashcli.columns.formula import shrunk_columns
from squashcli.errors import UsageError
from squashcli.models.training import TrainingRequest
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.match_knots import with_match_knots
from squashcli.requests.roles import declare
from squashcli.requests.table import open_input
from squashcli.requests.training import training_request
from squashcli.squashing.methods.catalogue import CATALOGUE
from squashcli.sums.pool import size_for

_SIZES, _METHODS = (500, 1000, 2000), ("auto", "random")


@dataclass(frozen=True, kw_only=True)
class CompareRequest:
    training: TrainingRequest  # the model that is fitted, to the table and to each squash
    declared: Declaration  # what the squashes are told, which may be another model
    sizes: tuple[int, ...]
    methods: tuple[str, ...]
    seeds: range
    pool_size: int
    min_gain: float | None
    output: str | None
    plot: str | None
    report: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> CompareRequest:
    sizes = tuple(sorted({*(settings.sizes or _SIZES)}))
    methods = tuple(dict.fromkeys(settings.methods or _METHODS))
    for name in ("match", "strata"):
        if not any(name in CATALOGUE[method].takes for method in methods):
            settings.refuse((name,), f"with --methods {','.join(methods)}")
    found = find_input(settings, reporter)
    if found.is_moments:
        raise UsageError(f"{found.name} is a moments file, and compare needs the table.")
    opened = open_input(found.rereadable(stack), settings, reporter)
    of_model = opened.stated.without("match", "strata")
    training = training_request(opened, of_model, settings, reporter, stack)
    if shrunk_columns(training.formula, opened.columns):
        raise UsageError("compare cannot take shrink(COL). Name the column alone.")
    fitted = training.declared.roles
    of_squashes = opened.stated.stating(
        response=fitted.response, holdout=fitted.holdout, holdout_where=fitted.holdout_where
    )
    return CompareRequest(
        training=training,
        declared=with_match_knots(training.scan, declare(opened, of_squashes, reporter)),
        sizes=sizes,
        methods=methods,
        seeds=range(settings.seed, settings.seed + settings.seeds),
        pool_size=settings.pool or size_for(max(sizes), len(opened.columns)),
        min_gain=settings.min_gain,
        output=settings.output,
        plot=settings.plot,
        report=settings.report,
    )
