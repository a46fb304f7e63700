"""`compare`: how far fits on squashes are from the fit on all rows."""

from __future__ import annotations

import dataclasses
import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.errors import QualityError, listing
from squashcli.evaluation.comparison import Reference, Score, fit_reference, score_fits
from squashcli.files.results import write_result
from squashcli.models.summary import describe
from squashcli.models.training import check_width, whole_training
from squashcli.numerics.arrays import Floats
from squashcli.reporting import Reporter, Result
from squashcli.requests.compare import CompareRequest
from squashcli.squashing.engine.request import Request
from squashcli.squashing.squash import make_squash
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments

_MOST_GAIN = 1e6  # beyond this, a gain is mostly rounding
_MEASURES = ("gain", "distance", "excess_loss", "loss", "auc")
_SCHEMA = pa.schema(
    {"method": pa.string(), "rows": pa.int64(), "seed": pa.uint64()}
    | dict.fromkeys(_MEASURES, pa.float64())
    | {"failure": pa.string()}
)


@dataclass(frozen=True)
class _Run:
    method: str
    rows: int
    seed: int
    beta: Floats | None = None
    failure: str | None = None
    score: Score | None = None

    def record(self) -> dict[str, Any]:
        fields = vars(self)
        if self.score:
            gain = min(self.score.worth / self.rows, _MOST_GAIN)
            fields = fields | vars(self.score) | {"gain": gain}
        return {name: fields.get(name) for name in _SCHEMA.names}


def run(request: CompareRequest, reporter: Reporter) -> Result:
    methods, sizes = request.methods, request.sizes
    summary, reference, runs = _measure(request)
    cells = [_cell(runs, *key, reference, reporter) for key in itertools.product(methods, sizes)]
    summary |= {
        "seeds": len(request.seeds),
        "smallest_enough": {
            method: next((c["rows"] for c in cells if c["method"] == method and c["enough"]), None)
            for method in methods
        },
        "medians": cells,
    }
    reporter.note("a size is enough when its gain reaches N/n; more gain no longer matters here.")
    records = [run.record() for run in runs]
    shortfall = _shortfall(cells[len(sizes) - 1], request.min_gain)
    if request.plot or request.report:
        from squashcli.reports.comparison import show_comparison

        warnings = [*filter(None, [shortfall]), *reporter.warnings]
        show_comparison(request.plot, request.report, summary, records, warnings)
    table = pa.Table.from_pylist(records, _SCHEMA)
    if request.output:
        write_result(request.output, table, "comparison", summary)
    paths = {name: getattr(request, name) for name in ("output", "plot", "report")}
    return Result(summary | paths, table, failure=shortfall)


def _measure(request: CompareRequest) -> tuple[dict[str, Any], Reference, list[_Run]]:
    """Reads the table for its own fit, once for each seed, and once to score all the fits."""
    training = whole_training(request.training)
    check_width(training.rows.encoding)
    reference = fit_reference(training.rows)
    over, roles = request.training.scan, reference.encoding.roles
    runs, methods, sizes = [], request.methods, request.sizes
    # Each seed has its own pool, as in a run of `squash`: the pool's error is part of the loss.
    for seed in request.seeds:
        moments = take_moments(over, request.declared, seed, request.pool_size)
        runs += [_run(moments, *key, seed, reference) for key in itertools.product(methods, sizes)]
    whole, *scores = score_fits(reference, [r.beta for r in runs if r.beta is not None], over)
    runs = [r if r.failure else dataclasses.replace(r, score=scores.pop(0)) for r in runs]
    shown = ("response", "family", "positive", "exposure", "rows", "rows_held_out")
    described = describe(training.rows.encoding, training.counts, over.reporter)
    summary = {name: described[name] for name in shown} | {
        "total_weight": reference.weight if roles.weights else None,
        "terms": [block.term for block in reference.encoding.design.blocks],
        "table_loss": whole.loss,
        "table_auc": whole.auc,
    }
    return summary, reference, runs


def _run(moments: Moments, method: str, rows: int, seed: int, reference: Reference) -> _Run:
    try:
        squash = make_squash(moments, method, Request(rows, seed))
        needed = reference.encoding.roles.term_columns
        if lacking := [name for name in needed if name not in squash.rows.column_names]:
            raise QualityError(f"the squash has no column {listing(lacking)}.")
        return _Run(method, rows, seed, reference.fit(squash))
    except QualityError as error:
        return _Run(method, rows, seed, failure=str(error).partition("\n")[0])


def _cell(
    runs: list[_Run], method: str, rows: int, reference: Reference, reporter: Reporter
) -> dict[str, Any]:
    """Medians over the seeds that gave a squash."""
    runs = [run for run in runs if (run.method, run.rows) == (method, rows)]
    failures = [run.failure for run in runs if run.failure]
    if failures:
        reporter.warn(
            f"{method} at {rows:,} rows failed with {len(failures)} of {len(runs)} seeds:"
            f" {failures[0]}"
        )
    cell: dict[str, Any] = {"method": method, "rows": rows}
    for name in _MEASURES:
        values = [value for run in runs if (value := run.record()[name]) is not None]
        if name != "auc" or reference.encoding.family.is_binary:
            cell[name] = float(np.median(values)) if values else None
    worths = [run.score.worth for run in runs if run.score]
    is_enough = not failures and bool(np.median(worths) >= reference.weight)
    return cell | {"enough": is_enough, "failed": len(failures)}


def _shortfall(cell: dict[str, Any], least: float | None) -> str | None:
    if least is None:
        return None
    name = f"{cell['method']} at {cell['rows']:,} rows"
    if cell["failed"]:
        return f"{name} did not give a squash with every seed, which --min-gain requires."
    if cell["gain"] < least:
        return f"{name} has a gain of {cell['gain']:.4g}, below --min-gain {least:g}."
    return None
