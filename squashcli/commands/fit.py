"""`fit`: a weighted model, on a squash or on any table."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection

from squashcli.files.model import write_model
from squashcli.models.coefficients import FitResult
from squashcli.models.discriminant import fit_discriminant
from squashcli.models.model import Model
from squashcli.models.reference import parse_references
from squashcli.models.regression import GlmOptions, SeparatedReference, fit_glm
from squashcli.models.training import Training, check_width
from squashcli.models.trees import fit_trees
from squashcli.models.uncertainty import sampling_of
from squashcli.options.table import HOLDOUT
from squashcli.reporting import Reporter, Result
from squashcli.requests.fit import FitRequest
from squashcli.requests.training import read_training
from squashcli.scan.holdout import Holdout
from squashcli.tables.output.writers import is_parquet
from squashcli.tables.schema.kinds import TEMPORAL


def run(request: FitRequest, reporter: Reporter) -> Result:
    training = read_training(request.training)
    if request.learner != "trees":
        check_width(training.rows.encoding)
    references = parse_references(request.references, training.rows.encoding.roles)
    training = training.with_references(references)
    try:
        fitted = _fit(training, references, request, reporter)
    except SeparatedReference as error:
        reporter.note(str(error))
        training = training.with_references(references | error.others)
        fitted = _fit(training, training.rows.encoding.roles.term_columns, request, reporter)
    records = "coefficients" if "estimate" in fitted.table.column_names else "terms"
    summary = {"learner": request.learner, **training.summary, records: fitted.table.to_pylist()}
    model = _model(training, fitted, request)
    dates = [n for n in model.roles.term_columns if model.roles.meaning(n).kind in TEMPORAL]
    summary |= fitted.facts | {"dates": [n for n in dates if n not in model.roles.labels] or None}
    write = functools.partial(write_model, model=model, table=fitted.table, summary=summary)
    if request.output:
        write(request.output)
        if not is_parquet(request.output):
            reporter.note("CSV holds the table alone. For --model, write Parquet.")
    return Result(summary | {"output": request.output}, fitted.table, write)


def _fit(
    training: Training, settled: Collection[str], request: FitRequest, reporter: Reporter
) -> FitResult:
    """The references of the `settled` columns stay, even if they are separated."""
    if request.learner == "trees":
        return fit_trees(training.rows, request.training.seed, request.threads, reporter)
    if request.learner != "glm":
        return fit_discriminant(training.rows, request.learner, reporter)
    options = GlmOptions(request.l1, request.l2, request.drop1, settled)
    return fit_glm(
        training.rows, sampling_of(training.origin, training.moments, reporter), options, reporter
    )


def _model(training: Training, fitted: FitResult, request: FitRequest) -> Model:
    """Its weights and holdout are those of the table, also where it was fitted to a squash."""
    origin, encoding = training.origin, training.rows.encoding
    encoding = encoding.with_family(fitted.family or encoding.family)
    model = Model(request.learner, encoding, fitted.rule, training.moments.holdout)
    if not origin.is_squash:
        return model
    holdouts = [record.holdout for record in origin.records if record.holdout]
    holdout = None
    if holdouts and len(holdouts) == len(origin.records):
        holdout = functools.reduce(Holdout.merge, holdouts)
    split = {name: getattr(origin.roles, name, None) for name in (*HOLDOUT, "split_by")}
    encoding = dataclasses.replace(encoding, roles=encoding.roles.unsquashed(origin.roles))
    return dataclasses.replace(model, encoding=encoding, holdout=holdout).with_roles(**split)
