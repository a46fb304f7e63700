"""`refit`: models, fitted to their whole table in the same read."""

from __future__ import annotations

import dataclasses

import pyarrow as pa

from squashcli.files.model import write_model
from squashcli.models.nesting import nested_tests
from squashcli.models.refitting import refit_all
from squashcli.models.summary import model_summary
from squashcli.models.training import with_used_terms
from squashcli.reporting import Reporter, Result, plain
from squashcli.requests.refit import RefitRequest

_FIGURES = (
    "rows", "parameters", "deviance", "null_deviance", "log_likelihood", "aic", "bic", "dispersion",
    "errors", "level_sd",
)  # fmt: skip


def run(request: RefitRequest, reporter: Reporter) -> Result:
    results, reads = refit_all(request.scan, request.refits, request.held_rows)
    models, fits = [], {}
    for refit, refitted, path in zip(request.refits, results, request.paths, strict=True):
        old, result = refit.model, refitted.fit.result
        encoding = with_used_terms(result.model.encoding, old.roles.written_terms, (), reporter)
        model = dataclasses.replace(result.model, encoding=encoding, holdout=old.holdout)
        result = dataclasses.replace(result, model=model, facts=result.facts | {"reads": reads})
        summary = model_summary(result, refitted.counts, reporter)
        if path:
            write_model(path, model, result.table, summary)
        models.append({"model": old.name} | {name: summary[name] for name in _FIGURES})
        fits[old.name] = refitted.fit
    summary = {"reads": reads, "models": models, "tests": nested_tests(fits, reporter)}
    figures = [{k: v for k, v in plain(row).items() if k != "level_sd"} for row in models]
    return Result(summary | {"output": request.output}, pa.Table.from_pylist(figures))
