"""`profile`: one-way tables and information values, and drift against another file."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from squashcli.columns.terms import Factor
from squashcli.errors import UsageError, listing, quote
from squashcli.evaluation.drift import Drift, drift
from squashcli.evaluation.one_way import OneWay
from squashcli.evaluation.profiled import Profiled
from squashcli.evaluation.profiles import group_records, information_value
from squashcli.files.results import write_result
from squashcli.reporting import Reporter, Result, plain
from squashcli.reports.summary import describe_moments
from squashcli.requests.profile import ProfileRequest

_SHOWN = ("rows_in", "rows_held_out", "response", "positive", "exposure")


def run(request: ProfileRequest, reporter: Reporter) -> Result:
    now, reference, factors = request.now, request.reference, request.factors
    described = describe_moments(now.moments, reporter)
    summary = {key: described.get(key) for key in _SHOWN} | {"against": request.against}
    summary["rows_filtered_out"] = now.moments.filtered_out or None
    columns, groups = _profile(now, [factor for factor in factors if factor.column in now.columns])
    drifts = _drifts(now, reference, factors, reporter) if reference else {}
    for name, own in drifts.items():
        found = {"psi": own.psi, "lost": own.lost, "new": own.new}
        columns[name] = columns.get(name, {"column": name}) | found
    summary = plain(summary | {"columns": [*columns.values()], "groups": groups})
    failure = _failure(drifts, request)
    if request.plot or request.report:
        from squashcli.reports.profile import show_profile

        warnings = [*filter(None, [failure]), *reporter.warnings]
        show_profile(request.plot, request.report, now.name, summary, drifts, warnings)
    table = _table(summary)
    if reference:
        del summary["groups"]
    if request.output:
        write_result(request.output, table, "profile", summary)
    paths = {name: getattr(request, name) for name in ("output", "plot", "report")}
    return Result(summary | paths, table, failure=failure)


def _profile(
    now: Profiled, factors: list[Factor]
) -> tuple[dict[str, dict[str, Any]], list[dict[str, Any]]]:
    roles, outcome = now.moments.roles, now.moments.outcome
    columns, groups = {}, []
    for by in map(now.by, factors):
        table, rows = now.one_way(by)
        grouping = by.grouping(table)
        names, sums = table.by(grouping)
        errors = rows.errors(by, grouping) if rows else np.zeros(len(names))
        records = group_records(names, sums, errors, roles, outcome)
        groups += [{"column": by.name} | record for record in records]
        value = None if by.name == roles.response else information_value(table, by.name, outcome)
        columns[by.name] = {"column": by.name, "information_value": value}
    return columns, groups


def _drifts(
    now: Profiled, reference: Profiled, factors: list[Factor], reporter: Reporter
) -> dict[str, Drift]:
    """A column that has gone is missing in every row. A new one has nothing to drift from."""
    drifts, rows = {}, (now.moments.rows, reference.moments.rows)
    for factor in factors:
        name = factor.column
        if name not in reference.columns:
            reporter.note(f"{reference.name} has no column {quote(name)}, so it has no drift.")
            continue
        by = reference.by(factor)
        if name in now.columns:
            table = now.one_way(now.by(factor))[0]
        else:
            reporter.warn(f"{now.name} has no column {quote(name)}, which {reference.name} has.")
            table = OneWay(np.array([np.nan]), np.ones((1, 1)))
        drifts[name] = drift(table, reference.one_way(by)[0], rows, by)
    if not drifts:
        raise UsageError(f"{now.name} and {reference.name} share no column to compare.")
    return drifts


def _failure(drifts: dict[str, Drift], request: ProfileRequest) -> str | None:
    if (most := request.max_drift) is None:
        return None
    lines = []
    for name, own in sorted(drifts.items(), key=lambda item: -item[1].psi):
        if own.psi > most:
            causes = {"no rows in": own.lost, "rows now in": own.new}
            said = "".join(
                f"; {what} {listing(groups, 3)}" for what, groups in causes.items() if groups
            )
            lines.append(f"\n  {quote(name)}: {own.psi:.3g}{said}")
    return (
        f"drift from {request.against} is over --max-drift {most:g}:{''.join(lines)}"
        if lines
        else None
    )


def _table(summary: dict[str, Any]) -> pa.Table:
    """A row for each group, with its column's figures."""
    figures = {
        own["column"]: {
            key: own.get(key) for key in ("information_value", *["psi"] * bool(summary["against"]))
        }
        for own in summary["columns"]
    }
    records = [group | figures[group["column"]] for group in summary["groups"]]
    keys = records[0] if records else ("column", "group")
    types = {key: pa.string() if key in ("column", "group") else pa.float64() for key in keys}
    return pa.Table.from_pylist(records, pa.schema(types))
