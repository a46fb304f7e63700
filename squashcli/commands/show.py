"""`show`: the summary of a file that squashcli wrote, or a model as SQL, a table or a plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

from squashcli.errors import DataError
from squashcli.files.metadata import read_footer
from squashcli.reporting import Reporter, Result
from squashcli.requests.show import ShowRequest

if TYPE_CHECKING:
    from squashcli.models.model import Model


def run(request: ShowRequest, reporter: Reporter) -> Result:
    """The modules for models load late, as most files need only their footer read."""
    footer = read_footer(request.source)
    if footer is None:
        raise DataError(
            f"{request.source.name} is not a Parquet file that squashcli wrote. CSV files keep no"
            " summary."
        )
    summary = {"kind": footer.kind, "format_version": footer.version} | footer.summary
    if not (request.form or request.plot or summary.get("learner") == "glm"):
        return Result(summary)
    from squashcli.files.model import read_model
    from squashcli.models.model import warn_of_separation

    model = read_model(request.path, reporter)
    warn_of_separation(model, reporter)
    if request.plot:
        from squashcli.reports.effects import plot_effects

        plot_effects(request.plot, model)
    result = _in_form(model, request.form, reporter) if request.form else Result(summary)
    return Result(result.summary | ({"plot": request.plot} if request.plot else {}), result.table)


def _in_form(model: Model, form: str, reporter: Reporter) -> Result:
    if form == "sql":
        from squashcli.models.sql import prediction_sql

        return Result({"sql": prediction_sql(model, reporter)})
    from squashcli.evaluation.rating import rating_table

    table = rating_table(model)
    if model.volume is None:
        reporter.note(f"{model.name} keeps no volumes or intervals. A glm fitted anew has them.")
    elif model.errors not in (None, "model"):
        reporter.note(f"the intervals rest on errors that are {model.errors}.")
    return Result({"errors": model.errors, "table": table.to_pylist()}, table)
