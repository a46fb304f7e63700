"""`fit`: a weighted model, on a squash or on any table."""

from __future__ import annotations

import dataclasses
import functools

from squashcli.files.model import write_model
from squashcli.models.coefficients import FitResult
from squashcli.models.discriminant import fit_discriminant
from squashcli.models.model import Model
from squashcli.models.optimum import Estimand
from squashcli.models.origin import Origin
from squashcli.models.reading import RowCounts
from squashcli.models.reference import parse_references
from squashcli.models.regression import GlmFit, fit_glm
from squashcli.models.rows import Unforeseen, run_fits
from squashcli.models.summary import model_summary
from squashcli.models.tally import References
from squashcli.models.training import (
    Training,
    check_width,
    glm_training,
    whole_training,
    with_used_terms,
)
from squashcli.models.trees import fit_trees
from squashcli.models.twin import statsmodels_results
from squashcli.models.uncertainty import sampling_of
from squashcli.options.table import HOLDOUT
from squashcli.reporting import Reporter, Result
from squashcli.requests.fit import FitRequest
from squashcli.scan.holdout import Holdout
from squashcli.tables.output.writers import is_parquet


def run(request: FitRequest, reporter: Reporter) -> Result:
    twin = None
    if request.learner == "glm":
        fit, fitted, counts = _fit_glm(request, reporter)
        twin = functools.partial(statsmodels_results, fit)
    else:
        fitted, counts = _fit_other(request, reporter)
    summary = model_summary(fitted, counts, reporter)
    model = _of_the_table(fitted.model, request.training.origin)
    write = functools.partial(write_model, model=model, table=fitted.table, summary=summary)
    if request.output:
        write(request.output)
        if not is_parquet(request.output):
            reporter.note("CSV holds the table alone. For --model, write Parquet.")
    return Result(summary | {"output": request.output}, fitted.table, write, _statsmodels=twin)


def _fit_glm(request: FitRequest, reporter: Reporter) -> tuple[GlmFit, FitResult, RowCounts]:
    further = [*filter(None, [request.inference.cluster])]
    try:
        training = glm_training(request.training, True, further)
        fit, reads = _fitted(training, request, reporter)
    except Unforeseen as cause:
        reporter.note(f"a sample of the table misled ({cause}), so the read starts anew.")
        training = glm_training(request.training, False, further)
        fit, reads = _fitted(training, request, reporter)
    counts, holdout = training.counts, training.moments.holdout
    if training.is_sample:
        counts, over = fit.optimum.reading.counts, request.training.scan
        holdout = over.holdout and over.holdout.drawn(over.table.stored_names, counts.digests)
    share = training.counts.stored / counts.stored
    model = dataclasses.replace(fit.result.model, holdout=holdout)
    encoding = with_used_terms(model.encoding, training.terms, training.dropped, reporter)
    model = dataclasses.replace(model, encoding=encoding)
    return (
        fit,
        FitResult(model, fit.result.table, fit.result.facts | {"reads": reads + share}),
        counts,
    )


def _fitted(training: Training, request: FitRequest, reporter: Reporter) -> tuple[GlmFit, int]:
    rows = training.rows
    estimand = Estimand(
        l1=request.l1,
        l2=request.l2,
        references=References(parse_references(request.references, rows.encoding.roles)),
        found_labels=training.found_labels,
        sampling=sampling_of(request.training.origin, training.moments, reporter),
    )
    (fit,), reads = run_fits(rows.stream, [fit_glm(rows, estimand, request.inference, reporter)])
    return fit, reads


def _fit_other(request: FitRequest, reporter: Reporter) -> tuple[FitResult, RowCounts]:
    training = whole_training(request.training, request.references)
    if request.learner == "trees":
        fitted = fit_trees(training.rows, request.training.seed, request.threads, reporter)
    else:
        check_width(training.rows.encoding)
        fitted = fit_discriminant(training.rows, request.learner, reporter)
    model = dataclasses.replace(fitted.model, holdout=training.moments.holdout)
    return dataclasses.replace(fitted, model=model), training.counts


def _of_the_table(model: Model, origin: Origin) -> Model:
    """Its weights and holdout are those of the table, also where it was fitted to a squash."""
    if not origin.is_squash:
        return model
    holdouts = [record.holdout for record in origin.records if record.holdout]
    holdout = None
    if holdouts and len(holdouts) == len(origin.records):
        holdout = functools.reduce(Holdout.merge, holdouts)
    split = {name: getattr(origin.roles, name, None) for name in (*HOLDOUT, "split_by")}
    encoding = dataclasses.replace(model.encoding, roles=model.roles.unsquashed(origin.roles))
    return dataclasses.replace(model, encoding=encoding, holdout=holdout).with_roles(**split)
