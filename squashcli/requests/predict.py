"""What `predict` is asked to do."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass

from squashcli.errors import UsageError
from squashcli.models.model import Model
from squashcli.options.table import HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import find_input
from squashcli.requests.models import adapted, judging_scan, read_models
from squashcli.requests.table import open_input
from squashcli.scan.pieces import Scan
from squashcli.tables.output.writers import check_flat, is_parquet


@dataclass(frozen=True, kw_only=True)
class PredictRequest:
    scan: Scan
    fitted: Model  # as its file has it
    model: Model  # as it reads this table
    output: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> PredictRequest:
    if len(settings.model) != 1:
        raise UsageError("predict needs one --model FILE.")
    settings.refuse(("weights", "weight_kind"), "with predict, as each row is predicted on its own")
    found = find_input(settings, reporter)
    (fitted,) = read_models(settings, reporter)
    scoring = fitted.roles.cleared("where", "response", "trials", "also").with_weights((), {})
    # A config's filter and holdout are for making a model; predictions are wanted for every row.
    skipped = settings.shared & {*HOLDOUT, "where", "weights"}
    opened = open_input(found, settings, reporter, [scoring], skipped)
    table = opened.table
    model = adapted(fitted, opened.stated, opened.columns, table.name)
    if not is_parquet(settings.output) and (settings.output or reporter.stdout):
        check_flat(table.head)
    judged = model.with_roles(response=fitted.roles.response)
    scan = judging_scan(table, [judged], opened.stated, settings, reporter, stack)
    return PredictRequest(scan=scan, fitted=fitted, model=model, output=settings.output)
