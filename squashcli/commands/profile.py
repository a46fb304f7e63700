"""`profile`: one-way tables and information values, and drift against another file."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.terms import Factor
from squashcli.errors import UsageError, listing, quote
from squashcli.evaluation.drift import Drift, drift
from squashcli.evaluation.information import information_value
from squashcli.evaluation.one_way import OneWay
from squashcli.evaluation.profiled import Profiled
from squashcli.evaluation.profiles import group_records
from squashcli.files.results import write_result
from squashcli.reporting import Reporter, Result, plain
from squashcli.reports.summary import describe_moments
from squashcli.requests.profile import ProfileRequest

_SHOWN = ("rows_in", "rows_held_out", "response", "positive", "exposure")
_USUAL_LIMIT = 0.1  # without --max-drift, a column above it is listed as drifted


def run(request: ProfileRequest, reporter: Reporter) -> Result:
    now, baseline = request.now, request.baseline
    described = describe_moments(now.moments, reporter)
    summary = {key: described.get(key) for key in _SHOWN} | {"against": request.against}
    summary["rows_filtered_out"] = now.moments.filtered_out or None
    columns, groups = _profile(now, request.factors)
    drifts = _drifts(now, baseline, request.watched, reporter) if baseline else {}
    for name, found in drifts.items():
        columns.setdefault(name, {"column": name, "information_value": None})
        columns[name] |= {"psi": found.psi, "lost": found.lost, "new": found.new}
    key = "psi" if baseline else "information_value"
    ranked = sorted(columns.values(), key=lambda column: -(column.get(key) or 0))
    summary |= {"columns": ranked, "groups": groups}
    failure = None
    if baseline:
        limit = _USUAL_LIMIT if request.max_drift is None else request.max_drift
        drifted = {name: found for name, found in drifts.items() if found.psi > limit}
        shares = [{"column": name} | row for name in drifts for row in drifts[name].records()]
        summary |= {"drifted": [*drifted], "shares": shares}
        failure = _failure(drifted, request)
    summary = plain(summary)
    if request.plot or request.report:
        from squashcli.reports.profile import show_profile

        warnings = [*filter(None, [failure]), *reporter.warnings]
        show_profile(request.plot, request.report, now.name, summary, drifts, warnings)
    table = _table(summary)
    if baseline:
        del summary["groups"]
    if request.output:
        write_result(request.output, table, "profile", summary)
    paths = {name: getattr(request, name) for name in ("output", "plot", "report")}
    return Result(summary | paths, table, failure=failure)


def _profile(
    now: Profiled, factors: list[Factor]
) -> tuple[dict[str, dict[str, Any]], list[dict[str, Any]]]:
    roles, outcome = now.moments.roles, now.moments.outcome
    columns: dict[str, dict[str, Any]] = {}
    groups = []
    for by in map(now.by, factors):
        table, rows = now.one_way(by)
        grouping = by.grouping(table)
        names, sums = table.by(grouping)
        errors = rows.errors(by, grouping) if rows else np.zeros(len(names))
        records = group_records(names, sums, errors, roles, outcome)
        groups += [{"column": by.name} | record for record in records]
        value = None if by.name == roles.response else information_value(table, by, now, rows)
        columns[by.name] = {"column": by.name, "information_value": value}
    return columns, groups


def _drifts(
    now: Profiled, baseline: Profiled, factors: list[Factor], reporter: Reporter
) -> dict[str, Drift]:
    """The largest comes first. A column that has gone is missing in every row."""
    drifts = {}
    for factor in factors:
        name = factor.column
        if name not in baseline.columns:
            reporter.note(f"{baseline.name} has no column {quote(name)}, so it has no drift.")
            continue
        by = baseline.by(factor)
        before, rows_before = baseline.distribution(by)
        if name in now.columns:
            table, rows = now.distribution(now.by(factor))
        else:
            reporter.warn(f"{now.name} has no column {quote(name)}, which {baseline.name} has.")
            table, rows = OneWay(np.array([np.nan]), np.ones((1, 1))), now.moments.rows
        drifts[name] = drift(table, before, (rows, rows_before), by)
    if not drifts:
        raise UsageError(f"{now.name} and {baseline.name} share no column to compare.")
    return dict(sorted(drifts.items(), key=lambda item: -item[1].psi))


def _failure(drifted: dict[str, Drift], request: ProfileRequest) -> str | None:
    if request.max_drift is None or not drifted:
        return None
    lines = [f"drift from {request.against} is over --max-drift {request.max_drift:g}:"]
    for name, found in drifted.items():
        causes = {"no rows in": found.lost, "rows now in": found.new}
        said = "".join(f"; {what} {listing(names, 3)}" for what, names in causes.items() if names)
        lines.append(f"  {quote(name)}: {found.psi:.3g}{said}")
    return "\n".join(lines)


def _table(summary: dict[str, Any]) -> pa.Table:
    """A row for each group, with its column's figures."""
    wanted = ("information_value", "psi") if summary["against"] else ("information_value",)
    figures = {row["column"]: {key: row.get(key) for key in wanted} for row in summary["columns"]}
    records = [group | figures[group["column"]] for group in summary["groups"]]
    keys = records[0] if records else ("column", "group")
    types = {key: pa.string() if key in ("column", "group") else pa.float64() for key in keys}
    return pa.Table.from_pylist(records, pa.schema(types))
