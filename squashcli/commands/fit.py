"""`fit`: a weighted model, on a squash or on any table."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Collection

import pyarrow as pa

from squashcli.columns.roles import WEIGHT_COLUMN, weighted_by
from squashcli.errors import UsageError
from squashcli.files.model import write_model
from squashcli.models.coefficients import FitResult
from squashcli.models.discriminant import fit_discriminant
from squashcli.models.model import Model
from squashcli.models.reference import parse_references
from squashcli.models.regression import GlmOptions, SeparatedReference, fit_glm
from squashcli.models.training import Training
from squashcli.models.trees import fit_trees
from squashcli.models.uncertainty import sampling_of
from squashcli.numerics.boosting import require_lightgbm
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter, Result
from squashcli.requests.inputs import find_input
from squashcli.requests.pooled import pool_as_squash
from squashcli.requests.roles import for_own_files
from squashcli.requests.training import open_training
from squashcli.scan.holdout import Holdout
from squashcli.tables.output.writers import is_parquet
from squashcli.tables.schema.dates import has_days

_GLM_OPTIONS = ("l1", "l2", "drop1")


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    if settings.learner != "glm":
        settings.refuse(_GLM_OPTIONS, f"with --learner {settings.learner}")
        settings = settings.without(*_GLM_OPTIONS)
    if settings.learner in ("trees", "qda"):
        settings.refuse(
            ("reference",), f"with --learner {settings.learner}, which has no base level"
        )
    if settings.drop1 and (settings.l1 or settings.l2):
        raise UsageError("--drop1 cannot be used with --l1 or --l2, whose estimates are biased.")
    if settings.learner == "trees":
        require_lightgbm()
    found = find_input(settings, reporter)
    if found.is_moments:
        settings.refuse((*DIALECT, "scheduler", "pool"), "with a moments file")
        found = pool_as_squash(found, settings.seed, reporter)
    settings = for_own_files(settings, found)
    training = open_training(found.rereadable(stack), settings, reporter, stack)
    references = parse_references(settings.reference, training.rows.encoding.roles)
    training = training.with_references(references)
    try:
        fitted = _fit(training, references, settings, reporter)
    except SeparatedReference as error:
        reporter.note(str(error))
        training = training.with_references(references | error.others)
        fitted = _fit(training, training.rows.encoding.roles.term_columns, settings, reporter)
    records = "coefficients" if "estimate" in fitted.table.column_names else "terms"
    summary = {"learner": settings.learner, **training.summary, records: fitted.table.to_pylist()}
    model = _model(training, fitted, settings)
    dates = [name for name in model.roles.term_columns if model.kinds.get(name) == "date"]
    summary |= fitted.facts | {"dates": [n for n in dates if n not in model.roles.labels] or None}
    write = functools.partial(write_model, model=model, table=fitted.table, summary=summary)
    if settings.output:
        write(settings.output)
        if not is_parquet(settings.output):
            reporter.note("CSV holds the table alone. For --model, write Parquet.")
    return Result(summary | {"output": settings.output}, fitted.table, write)


def _fit(
    training: Training, settled: Collection[str], settings: Settings, reporter: Reporter
) -> FitResult:
    """The references of the `settled` columns stay, even if they are separated."""
    if settings.learner == "trees":
        return fit_trees(training.rows, settings.seed, settings.threads, reporter)
    if settings.learner != "glm":
        return fit_discriminant(training.rows, settings.learner, reporter)
    options = GlmOptions(settings.l1, settings.l2, settings.drop1, settled)
    return fit_glm(
        training.rows, sampling_of(training.origin, training.moments, reporter), options, reporter
    )


def _model(training: Training, fitted: FitResult, settings: Settings) -> Model:
    """Its weights and holdout are those of the table, also where it was fitted to a squash."""
    origin, encoding = training.origin, training.rows.encoding
    encoding = encoding.with_family(fitted.family or encoding.family)
    kinds = {
        field.name: "date" if has_days(field.type) else "fraction"
        for field in training.moments.pool.rows.schema
        if has_days(field.type) or pa.types.is_floating(field.type)
    }
    model = Model(settings.learner, encoding, fitted.rule, training.moments.holdout, kinds=kinds)
    if not origin.is_squash:
        return model
    holdouts = [record.holdout for record in origin.records if record.holdout]
    holdout = None
    if holdouts and len(holdouts) == len(origin.records):
        holdout = functools.reduce(Holdout.merge, holdouts)
    roles = {name: getattr(origin.roles, name, None) for name in (*HOLDOUT, "split_by")}
    weights = (
        *(origin.roles.weight_columns if origin.roles else ()),
        *encoding.roles.further_weights,
    )
    roles |= weighted_by(*(name for name in weights if name != WEIGHT_COLUMN))
    return dataclasses.replace(model, holdout=holdout).with_roles(**roles)
