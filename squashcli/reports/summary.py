"""What a summary says of a table, and the warnings that its sums call for."""

from __future__ import annotations

from typing import Any

from squashcli.columns.assign import report_left_out
from squashcli.design.matrix import build_design
from squashcli.design.preparation import prepare
from squashcli.errors import quote
from squashcli.numerics.families import BINOMIAL
from squashcli.reporting import Reporter
from squashcli.sums.moments import Moments
from squashcli.sums.warnings import warn_of_sums


def describe_moments(moments: Moments, reporter: Reporter) -> dict[str, Any]:
    """The part of a summary that is about the table. Says what was left out, and why."""
    roles, sums = moments.roles, moments.sums
    summary: dict[str, Any] = {
        "rows_in": moments.rows,
        "rows_filtered_out": moments.filtered_out if roles.where else None,
        "rows_held_out": moments.held_out if roles.has_holdout else None,
        "holdout_seed": moments.seed if roles.holdout else None,
        "total_weight": sums.weight.sum() if roles.weights else None,
        "response": roles.response,
    }
    if not moments.rows:
        return summary
    outcome = moments.outcome
    preparation = prepare(sums, roles, outcome)
    used = {block.term for block in build_design(sums, roles, preparation).blocks}
    idle = {name: "it does not vary" for name in roles.predictors if name not in used}
    roles = roles.without(idle | dict.fromkeys(preparation.dropped, "too much is missing"))
    report_left_out(roles, reporter)
    warn_of_sums(moments.roles, sums, outcome, reporter)
    classes = sums.regroup([outcome.name_of(name) for name in sums.classes])
    counts = dict(zip(classes.classes, classes.rows.round().astype(int).tolist(), strict=True))
    if roles.response and counts.get(None):
        needed = "response or exposure" if roles.exposure else "response"
        reporter.note(f"{counts[None]:,} rows have no {needed}. They count towards the total.")
    if outcome.family == BINOMIAL and len(outcome.classes) < 2:
        reporter.warn(f"the response {quote(roles.response)} has fewer than two values.")
    return summary | {
        "family": outcome.family and outcome.family.name,
        **(vars(outcome.family) if outcome.family else {}),
        "positive": outcome.positive,
        "classes": {name: counts.get(name, 0) for name in outcome.classes},
        "exposure": roles.exposure,
        "trials": roles.trials,
        "also": [str(model) for model in roles.also],
        "predictors": roles.predictors,
        "match": roles.match,
        "strata": roles.strata,
        "left_out": roles.left_out,
        "powers": preparation.powers,
    }
