"""Stored models, fitted anew to a table in the same reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.design.matrix import Block, Design
from squashcli.errors import DataError, QualityError
from squashcli.models.model import Model
from squashcli.models.optimum import Estimand
from squashcli.models.reading import RowCounts
from squashcli.models.regression import GlmFit, Inference, fit_glm
from squashcli.models.rows import FitRows, Fitting, Read, Unforeseen, run_fits
from squashcli.models.sample import SAMPLE_ROWS, sample_scan
from squashcli.models.tally import References
from squashcli.reporting import Reporter
from squashcli.scan.batch import Batch
from squashcli.scan.pieces import Scan
from squashcli.scan.views import View
from squashcli.tables.storage.common_types import stack


@dataclass(frozen=True, kw_only=True)
class Refit:
    model: Model
    view: View  # its rows, among the table's
    inference: Inference

    @property
    def columns(self) -> list[str]:
        return [
            *dict.fromkeys([*self.model.roles.columns, *filter(None, [self.inference.cluster])])
        ]


@dataclass(frozen=True)
class Refitted:
    fit: GlmFit
    counts: RowCounts


class _Named(Reporter):
    """Says which model a message is about."""

    def __init__(self, name: str, reporter: Reporter) -> None:
        super().__init__()
        self.name, self.reporter = name, reporter

    def show(self, message: str, warning: bool) -> None:
        (self.reporter.warn if warning else self.reporter.note)(f"{self.name}: {message}")


def refit_all(over: Scan, refits: Sequence[Refit], held: int) -> tuple[list[Refitted], float]:
    """Return the fits, and the reads that they took. Up to `held` rows stay in memory."""
    views, gathered = [refit.view for refit in refits], None
    if sample := sample_scan(over, held):
        unrecorded = [view.without_record() for view in views]
        try:
            gathered = run_fits(sample, [_gather(r, SAMPLE_ROWS) for r in refits], unrecorded)[0]
        except DataError:  # the whole read will name the row
            sample = None
    if not (gathered and all(len(rows) for rows, _ in gathered)):
        sample, gathered = None, run_fits(over, [_gather(r, held) for r in refits], views)[0]
    fits = [
        _refit(refit, over, rows, None if sample or len(rows) < counts.rows else counts)
        for refit, (rows, counts) in zip(refits, gathered, strict=True)
    ]
    try:
        results, reads = run_fits(over, fits, views)
    except Unforeseen as cause:
        raise DataError(f"{cause}, which a model lacks. Fit that model to the table.") from None
    return results, reads + gathered[0][1].stored / max(results[0].counts.stored, 1)


@dataclass(frozen=True)
class _TrainingRows:
    roles: Roles
    columns: list[str]

    def __call__(self, batch: Batch) -> tuple[pa.Table, RowCounts]:
        batch.frame(self.roles)  # a bad cell shows here, with its row
        rows = batch.rows.select(self.columns)
        rows = rows if batch.is_held is None else rows.filter(~batch.is_held)
        return rows, RowCounts.of(batch)


def _gather(refit: Refit, most: int) -> Fitting[tuple[pa.Table, RowCounts]]:
    """The model's rows, until they are too many."""
    parts: list[pa.Table] = []
    total = RowCounts()

    def add(part: tuple[pa.Table, RowCounts]) -> None:
        nonlocal total
        parts.extend(part[:1] * (total.rows <= most))
        total += part[1]

    yield Read(lambda: _TrainingRows(refit.model.roles, refit.columns), add)
    if not parts:
        return pa.table({}), total
    rows = stack(parts, keeps_codes=True).combine_chunks()
    return (
        rows
        if total.rows <= most
        else rows.take(np.arange(0, len(rows), max(len(rows) // most, 1)))
    ), total


def _refit(
    refit: Refit, over: Scan, cells: pa.Table, counts: RowCounts | None
) -> Fitting[Refitted]:
    """`counts` are given where the cells are all of the model's rows."""
    model, dialect = refit.model, over.table.dialect
    design = model.encoding.design
    encoding = dataclasses.replace(model.encoding, design=Design(tuple(map(_blank, design.blocks))))
    references = {block.term: block.reference[0] for block in design.blocks if block.reference}
    estimand = Estimand(l1=model.l1, l2=model.l2, references=References(preferred=references))
    try:
        if not len(cells):
            raise DataError("the table has none of its rows.")
        frame = read_frame(cells, model.roles, dialect)
        rows = FitRows(encoding, frame, None if counts else over, cells, dialect)
        fit = yield from fit_glm(rows, estimand, refit.inference, _Named(model.name, over.reporter))
    except (DataError, QualityError) as error:
        raise type(error)(f"{model.name}: {error}") from None
    if counts is None:
        return Refitted(fit, fit.optimum.reading.counts)
    return Refitted(fit, dataclasses.replace(counts, unknown=rows.counted.unknown))


def _blank(block: Block) -> Block:
    """Forget a block's levels and gaps, which the table will give."""
    centre = block.centre if block.label else block.fill
    return dataclasses.replace(block, centre=centre, has_flag=False, levels=(), reference=())
