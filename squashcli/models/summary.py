"""The summary of a fit."""

from __future__ import annotations

from typing import Any

from squashcli.models.coefficients import FitResult
from squashcli.models.model import Encoding
from squashcli.models.reading import RowCounts
from squashcli.reporting import Reporter
from squashcli.tables.schema.kinds import TEMPORAL


def model_summary(fitted: FitResult, counts: RowCounts, reporter: Reporter) -> dict[str, Any]:
    """What `fit` prints, and the model's file keeps."""
    model, roles = fitted.model, fitted.model.roles
    records = "coefficients" if "estimate" in fitted.table.column_names else "terms"
    dates = [name for name in roles.term_columns if roles.meaning(name).kind in TEMPORAL]
    return {
        "learner": model.learner,
        **describe(model.encoding, counts, reporter),
        records: fitted.table.to_pylist(),
        **fitted.facts,
        "dates": [name for name in dates if name not in roles.labels] or None,
    }


def describe(encoding: Encoding, counts: RowCounts, reporter: Reporter) -> dict[str, Any]:
    """The start of a fit's summary."""
    roles, outcome, blocks = encoding.roles, encoding.outcome, encoding.design.blocks
    if counts.unknown:
        needed = "response or exposure" if roles.exposure else "response"
        reporter.note(f"{counts.unknown:,} rows have no {needed}, and are left out of the fit.")
    return {
        "response": roles.response,
        "family": encoding.family.name,
        "positive": outcome.positive,
        "classes": outcome.classes if encoding.family.is_multiclass else None,
        "exposure": roles.exposure,
        "trials": roles.trials,
        "weights": roles.weights,
        "further_weights": roles.further_weights or None,
        "weight_kind": roles.weight_kind,
        "rows": counts.rows - counts.unknown,
        "rows_held_out": counts.held_out if roles.has_holdout else None,
        "rows_filtered_out": counts.filtered_out or None,
        "left_out": roles.left_out,
        "reference_levels": {block.term: block.reference[0] for block in blocks if block.reference},
        "powers": {b.term: b.power for b in blocks if b.power != 1},
        "fills": {b.term: b.fill for b in blocks if b.has_flag or (roles.impute and not b.label)},
    }
