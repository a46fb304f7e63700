"""`compare`: how far fits on squashes are from the fit on all rows."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.errors import QualityError, UsageError, listing
from squashcli.evaluation.comparison import Reference, Score, fit_reference, score_fits
from squashcli.files.results import write_result
from squashcli.numerics.arrays import Floats
from squashcli.options.stated import stated_roles
from squashcli.options.table import HOLDOUT, Settings
from squashcli.reporting import Reporter, Result
from squashcli.requests.inputs import find_input
from squashcli.requests.match_knots import with_match_knots
from squashcli.requests.roles import declare, for_own_files, open_scan
from squashcli.requests.training import open_training
from squashcli.squashing.engine.request import Request
from squashcli.squashing.methods.catalogue import CATALOGUE
from squashcli.squashing.squash import make_squash
from squashcli.sums.moments import Moments
from squashcli.sums.pool import size_for
from squashcli.sums.single_pass import take_moments

_SIZES, _METHODS = (500, 1000, 2000), ("auto", "random")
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


def run(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> Result:
    sizes = tuple(sorted({*(settings.sizes or _SIZES)}))
    methods = tuple(dict.fromkeys(settings.methods or _METHODS))
    for name in ("match", "strata"):
        if not any(name in CATALOGUE[method].takes for method in methods):
            settings.refuse((name,), f"with --methods {','.join(methods)}")
    summary, reference, runs = _measure(methods, sizes, settings, reporter, stack)
    cells = [_cell(runs, *key, reference, reporter) for key in itertools.product(methods, sizes)]
    summary |= {
        "seeds": settings.seeds,
        "smallest_enough": {
            method: next((c["rows"] for c in cells if c["method"] == method and c["enough"]), None)
            for method in methods
        },
        "medians": cells,
    }
    reporter.note("a size is enough when its gain reaches N/n; more gain no longer matters here.")
    records = [own.record() for own in runs]
    shortfall = _shortfall(cells[len(sizes) - 1], settings.min_gain)
    if settings.plot or settings.report:
        from squashcli.reports.comparison import show_comparison

        warnings = [*filter(None, [shortfall]), *reporter.warnings]
        show_comparison(settings.plot, settings.report, summary, records, warnings)
    # The plots say why a gate failed. The table is not written, so that make will try again.
    if shortfall:
        raise QualityError(shortfall)
    table = pa.Table.from_pylist(records, _SCHEMA)
    if settings.output:
        write_result(settings.output, table, "comparison", summary)
    paths = {name: getattr(settings, name) for name in ("output", "plot", "report")}
    return Result(summary | paths, table)


def _measure(
    methods: Sequence[str],
    sizes: Sequence[int],
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
) -> tuple[dict[str, Any], Reference, list[_Run]]:
    """Reads the table for its own fit, once for each seed, and once to score all the fits."""
    found = find_input(settings, reporter)
    if found.is_moments:
        raise UsageError(f"{found.name} is a moments file, and compare needs the table.")
    settings, found = for_own_files(settings, found), found.rereadable(stack)
    training = open_training(found, _of_the_model(settings), reporter, stack)
    reference = fit_reference(training.rows)
    table, roles = found.table(settings, reporter), reference.encoding.roles
    over = open_scan(
        table, settings if roles.has_holdout else settings.without(*HOLDOUT), reporter, stack
    )
    stated = stated_roles(settings, table.schema.names)
    declared = declare(
        found,
        table,
        stated | {"response": roles.response, **{name: getattr(roles, name) for name in HOLDOUT}},
        reporter,
    )
    declared = with_match_knots(over, declared)
    runs, pool_size = [], settings.pool or size_for(max(sizes), len(table.schema))
    # Each seed has its own pool, as in a run of `squash`: the pool's error is part of the loss.
    for seed in range(settings.seed, settings.seed + settings.seeds):
        moments = take_moments(over, declared, seed, pool_size)
        runs += [_run(moments, *key, seed, reference) for key in itertools.product(methods, sizes)]
    whole, *scores = score_fits(reference, [r.beta for r in runs if r.beta is not None], over)
    runs = [r if r.failure else dataclasses.replace(r, score=scores.pop(0)) for r in runs]
    shown = ("response", "family", "positive", "exposure", "rows", "rows_held_out")
    summary = {name: training.summary[name] for name in shown} | {
        "total_weight": reference.weight if roles.weights else None,
        "terms": [block.term for block in reference.encoding.design.blocks],
        "table_loss": whole.loss,
        "table_auc": whole.auc,
    }
    return summary, reference, runs


def _of_the_model(settings: Settings) -> Settings:
    """Without what only the squashes are told, so a formula can try a model that they never saw."""
    explicit = settings.explicit - {"predictors", "ignore"}
    return dataclasses.replace(settings, explicit=explicit).without("match", "strata")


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
    runs = [own for own in runs if (own.method, own.rows) == (method, rows)]
    failures = [own.failure for own in runs if own.failure]
    if failures:
        reporter.warn(
            f"{method} at {rows:,} rows failed with {len(failures)} of {len(runs)} seeds:"
            f" {failures[0]}"
        )
    cell: dict[str, Any] = {"method": method, "rows": rows}
    for name in _MEASURES:
        values = [value for own in runs if (value := own.record()[name]) is not None]
        if name != "auc" or reference.encoding.family.is_binary:
            cell[name] = float(np.median(values)) if values else None
    worths = [own.score.worth for own in runs if own.score]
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
