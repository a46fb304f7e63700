"""The pass that `moments` and `squash` make over a table."""

from __future__ import annotations

import contextlib
import functools
from dataclasses import dataclass

from squashcli.columns.assign import Declaration
from squashcli.files.model import read_model
from squashcli.files.results import holdout_writer
from squashcli.models.given_pilot import given_pilot
from squashcli.models.model import Model
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.match_knots import with_match_knots
from squashcli.requests.roles import declare
from squashcli.requests.table import OpenInput, open_scan
from squashcli.requests.weights import require_totals, warn_of_weights
from squashcli.scan.pieces import Scan
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments


@dataclass(frozen=True, kw_only=True)
class PassRequest:
    scan: Scan
    declared: Declaration
    seed: int
    pool_size: int
    holdout_output: str | None
    pilot: Model | None

    def read(self, with_pilot: bool = True, with_bands: bool = True) -> Moments:
        path, names = self.holdout_output, self.scan.table.schema.names
        return take_moments(
            self.scan,
            self.declared,
            self.seed,
            self.pool_size,
            held_writer=functools.partial(holdout_writer, path) if path else None,
            given_pilot=functools.partial(given_pilot, self.pilot, names) if self.pilot else None,
            with_pilot=with_pilot,
            with_bands=with_bands,
        )


def pass_request(
    opened: OpenInput,
    pool_size: int,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
) -> PassRequest:
    require_totals(opened)
    declared = declare(opened, opened.stated, reporter)
    warn_of_weights(opened, declared.roles, reporter)
    scan = open_scan(opened.table, declared.roles, settings, reporter, stack)
    pilot = read_model(settings.pilot, reporter) if settings.pilot else None
    return PassRequest(
        scan=scan,
        declared=with_match_knots(scan, declared, pilot.roles if pilot else None),
        seed=settings.seed,
        pool_size=pool_size,
        holdout_output=settings.holdout_output if scan.holdout else None,
        pilot=pilot,
    )
