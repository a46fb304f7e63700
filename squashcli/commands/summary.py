"""What a summary says of a table, and the warnings that its sums call for."""

from __future__ import annotations

import re
from typing import Any

from squashcli.columns.assign import report_left_out
from squashcli.design.matrix import build_design
from squashcli.design.preparation import prepare
from squashcli.errors import listing, quote
from squashcli.numerics.families import BINOMIAL
from squashcli.reporting import Reporter
from squashcli.sums.moments import Moments
from squashcli.tables.cells import MISSING_NUMBERS, NUMBER


def describe_moments(moments: Moments, reporter: Reporter) -> dict[str, Any]:
    """The part of a summary that is about the table. Says what was left out, and why."""
    roles, sums = moments.roles, moments.sums
    summary: dict[str, Any] = {
        "rows_in": moments.rows,
        "rows_held_out": moments.held_out if roles.holdout else None,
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
    _warn_of_spellings(moments, reporter)
    _warn_of_late_numbers(moments, reporter)
    classes = sums.regroup([outcome.name_of(name) for name in sums.classes])
    counts = dict(zip(classes.classes, classes.rows.round().astype(int).tolist(), strict=True))
    if roles.response and counts.get(None):
        needed = "response or exposure" if roles.exposure else "response"
        reporter.note(f"{counts[None]:,} rows have no {needed}. They count towards the total.")
    if outcome.family == BINOMIAL and len(outcome.classes) < 2:
        reporter.warn(f"the response {quote(roles.response)} has fewer than two values.")
    return summary | {
        "family": outcome.family and outcome.family.name,
        "positive": outcome.positive,
        "classes": {name: counts.get(name, 0) for name in outcome.classes},
        "exposure": roles.exposure,
        "predictors": roles.predictors,
        "match": roles.match,
        "strata": roles.strata,
        "left_out": roles.left_out,
        "powers": preparation.powers,
    }


def _warn_of_spellings(moments: Moments, reporter: Reporter) -> None:
    for name, levels in moments.sums.levels.items():
        spellings: dict[str, str] = {}
        for level in filter(None, levels.names):
            if (other := spellings.setdefault(level.lower(), level)) != level:
                reporter.warn(
                    f"{quote(name.removeprefix('='))} has the levels {listing([other, level])}. If"
                    " they are one, pass --fold-case."
                )
                break
    for name in filter(None, moments.sums.classes):
        if name.lower() in MISSING_NUMBERS:
            code = quote(f"{moments.roles.response}={name}")
            reporter.warn(f"{quote(name)} counts as a class. If it is not, pass --missing {code}.")


def _warn_of_late_numbers(moments: Moments, reporter: Reporter) -> None:
    """A column whose first rows hold only a word for missing was taken for labels."""
    roles = moments.roles
    for name, levels in moments.sums.levels.items():
        if name not in roles.predictors or name in (*roles.categorical, *roles.numeric_labels):
            continue
        words = [level for level in filter(None, levels.names) if not re.match(NUMBER, level)]
        is_known = any(text.startswith(f"{quote(name)} is text") for text in reporter.warnings)
        if 0 < 4 * len(words) < len(levels.names) and not is_known:
            reporter.warn(
                f"{quote(name)} is text, though all but {listing(words, 3)} reads as numbers. If"
                " that means a missing value, pass --missing; if it holds labels, --categorical."
            )
