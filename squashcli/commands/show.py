"""`show`: the summary of a file that squashcli wrote."""

from __future__ import annotations

from squashcli.errors import DataError
from squashcli.files.metadata import read_footer
from squashcli.reporting import Reporter, Result
from squashcli.requests.show import ShowRequest


def run(request: ShowRequest, reporter: Reporter) -> Result:
    if request.form == "sql":
        from squashcli.files.model import read_model
        from squashcli.models.sql import prediction_sql

        return Result({"sql": prediction_sql(read_model(request.path, reporter), reporter)})
    footer = read_footer(request.source)
    if footer is None:
        raise DataError(
            f"{request.source.name} is not a Parquet file that squashcli wrote. CSV files keep no"
            " summary."
        )
    return Result({"kind": footer.kind, "format_version": footer.version} | footer.summary)
