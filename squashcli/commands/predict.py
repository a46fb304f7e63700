"""`predict`: a table's rows with a model's prediction, streamed."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.errors import listing, quote
from squashcli.files.results import stream_result
from squashcli.models.model import Model, Surprises, with_first_class
from squashcli.numerics.arrays import Floats
from squashcli.reporting import Reporter, Result
from squashcli.requests.models import report_surprises
from squashcli.requests.predict import PredictRequest
from squashcli.scan.batch import Batch
from squashcli.tables.output.writers import Write, csv_writer
from squashcli.tables.schema.inference import HeadColumn
from squashcli.tables.schema.typed_rows import typed_rows
from squashcli.tables.storage import common_types


@dataclass(frozen=True)
class _Predictor:
    model: Model
    names: list[str]  # of the new columns
    columns: dict[str, HeadColumn]

    def __call__(self, batch: Batch) -> tuple[pa.Table, Surprises]:
        frame = batch.frame(self.model.roles).take(batch.judged)
        rows = batch.rows if batch.is_held is None else batch.rows.filter(batch.is_held)
        rows = typed_rows(rows, self.columns, {}, batch.dialect)
        for name, values in zip(self.names, self._cells(self.model.mean(frame)), strict=True):
            rows = rows.append_column(name, values)
        return rows, self.model.encoding.surprises(frame)

    def _cells(self, mean: Floats) -> list[pa.Array]:
        if not self.model.family.is_multiclass:
            return [pa.array(mean[:, 0], mask=np.isnan(mean[:, 0]))]
        chances = with_first_class(mean)
        likeliest = pa.array(self.model.outcome.classes).take(chances.argmax(1))
        return [likeliest, *map(pa.array, chances.T)]


def run(request: PredictRequest, reporter: Reporter) -> Result:
    model, table = request.model, request.scan.table
    names = _new_columns(model, table.schema.names, reporter)
    work = _Predictor(model, names, table.describe({}))
    summary: dict[str, Any] = {"model": model.name, "rows": 0, "columns": names}
    summary["prediction"] = _meaning(request.fitted)
    kept: list[pa.Table] = []
    surprises, blank = Surprises(), 0
    with _writer(request.output, reporter, summary, kept) as write:
        for rows, counts in request.scan.map(work):
            if rows.num_rows:
                write(rows)
            summary["rows"] += rows.num_rows
            surprises, blank = surprises + counts, blank + rows[names[0]].null_count
        if not summary["rows"]:
            write(work(Batch(table.blank, table.dialect))[0])
        if blank:
            reporter.warn(
                f"{blank:,} rows have no {quote(model.roles.exposure)}, so no prediction."
            )
        summary |= report_surprises(model, surprises, reporter)
    return Result(summary | {"output": request.output}, common_types.stack(kept) if kept else None)


def _new_columns(model: Model, taken: list[str], reporter: Reporter) -> list[str]:
    classes = model.outcome.classes if model.family.is_multiclass else ()
    names = ["prediction", *(f"probability_{name}" for name in classes)]
    clashes, fresh, count = [name for name in names if name in taken], names, 1
    while {*fresh} & {*taken}:
        count += 1
        fresh = [f"{name}_{count}" for name in names]
    if clashes:
        reporter.warn(f"the input has {listing(clashes)} already, so ours is {listing(fresh)}.")
    return fresh


def _meaning(model: Model) -> str:
    response, outcome = model.roles.response, model.outcome
    if model.family.is_binary:
        return f"the chance that {response} is {outcome.classes[1]}"
    if model.roles.trials:
        return f"the chance that one of {model.roles.trials} counts in {response}"
    return f"the likeliest {response}" if outcome.classes else f"the mean of {response}"


@contextlib.contextmanager
def _writer(
    output: str | None, reporter: Reporter, summary: dict[str, Any], kept: list[pa.Table]
) -> Iterator[Write]:
    """To a file, to standard output, or else, for Python callers, into `kept`."""
    if output not in (None, "-"):
        with stream_result(str(output), "predictions", summary) as write:
            yield write
    elif reporter.stdout:
        with csv_writer(reporter.stdout) as write:
            yield write
    else:
        yield kept.append
