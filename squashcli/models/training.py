"""From the input of `fit` to the rows, the design and the weights of the model."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
import tempfile
from dataclasses import dataclass
from typing import Any

import numpy as np
from pyarrow import fs

from squashcli import limits
from squashcli.columns.assign import assign_roles, report_left_out
from squashcli.columns.formula import expand, has_point, split_response
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Term
from squashcli.design.matrix import Design, build_design
from squashcli.design.preparation import Preparation, prepare
from squashcli.errors import DataError, UsageError, listing, quote
from squashcli.files.metadata import damage_check
from squashcli.models.model import Encoding
from squashcli.models.origin import Origin, find_origin, for_own_files, with_options
from squashcli.models.rows import FitRows, Stream
from squashcli.options.resolve import refuse
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.scan.workers import start_workers
from squashcli.sums.moments import Moments
from squashcli.sums.single_pass import take_moments
from squashcli.tables.sources import Source, reading
from squashcli.tables.table import Table, open_table


@dataclass(frozen=True)
class Training:
    rows: FitRows
    origin: Origin
    moments: Moments
    name: str
    summary: dict[str, Any]


def open_training(
    sources: list[Source], settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> Training:
    """Reads the input once. The stack keeps what later passes need."""
    settings = for_own_files(settings, sources)
    sources = [source if source.filesystem else spooled(source, stack) for source in sources]
    table = open_table(sources, settings, reporter)
    origin, settings = find_origin(table, settings)
    settings, formula = _with_formula(table, origin, settings)
    if (stamp := origin.only_stamp) and stamp.get("replicates"):
        # The replicates go with the rows in order, so all of them must be held.
        with damage_check(table.name):
            least = int(stamp["summary"]["rows_out"])
        settings = dataclasses.replace(settings, pool=max(least, settings.pool or 100))
    workers = stack.enter_context(start_workers(settings))
    moments, _ = take_moments(table, settings, workers, reporter)
    _check_response(moments, table.name)
    terms = expand(formula, moments.roles.predictors, table.schema.names)
    preparation = _preparation(moments, origin, table.name, reporter)
    encoding = _encoding(moments, terms, preparation, reporter)
    if settings.learner != "trees":
        _check_width(encoding)
    pool = moments.pool
    frame, stream = read_frame(pool.rows, encoding.roles), None
    if len(pool) < moments.rows or (pool.chance < 1).any():
        own = 1 if frame.weights is None else frame.weights
        frame = dataclasses.replace(frame, weights=own / pool.chance)
        stream = Stream(table, settings.seed, workers, reporter)
    summary = _describe(moments, encoding, reporter)
    return Training(FitRows(encoding, frame, stream), origin, moments, table.name, summary)


def spooled(source: Source, stack: contextlib.ExitStack) -> Source:
    """A pipe as a temporary file, as a fit may read its table several times."""
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="squashcli-"))
    path = os.path.join(folder, os.path.basename(source.path))
    with reading(source.name), open(path, "wb") as file:
        shutil.copyfileobj(source.open_raw(), file, 1 << 20)
    info = (local := fs.LocalFileSystem()).get_file_info(path)
    return Source(source.name, path, local, info.size, info.mtime_ns)


def _with_formula(table: Table, origin: Origin, settings: Settings) -> tuple[Settings, str]:
    """Options under which the pass reads all that the formula needs, and the formula's terms."""
    names = table.schema.names
    response, formula = split_response(settings.formula or ".", names)
    if response is not None:
        if "response" in settings.explicit and settings.response != response:
            raise UsageError(f"--formula predicts {quote(response)}, which is not the --response.")
        settings = with_options(settings, response=table.require(response, "--formula"))
    if origin.roles and not settings.predictors:  # those of the squash, also for another response
        taken = (settings.response, settings.exposure)
        own = tuple(name for name in origin.roles.predictors if name not in taken)
        settings = with_options(settings, predictors=own)
    roles, _ = assign_roles(table, settings, Reporter())
    if roles.response is None:
        lost = "CSV keeps no roles. " * bool(roles.weights and table.dialect)
        raise UsageError(f"{table.name} has no response to predict. {lost}Pass --response COL.")
    terms = expand(formula, roles.predictors, names)
    for name in {factor.column: None for term in terms for factor in term.factors}:
        if table.require(name, "--formula") in (roles.response, roles.weights):
            role = "response" if name == roles.response else "weight"
            raise UsageError(f"--formula: {quote(name)} is the {role}, so it cannot be a term.")
    predictors = roles.predictors
    if not has_point(formula, names):
        refuse(settings, ("predictors", "ignore"), "with a --formula that has no point")
        predictors = tuple(term.column for term in terms if term.column is not None)
        settings = with_options(settings, predictors=predictors, ignore=())
    further = tuple(str(term) for term in terms if term.column not in predictors)
    return with_options(settings, match=further), formula


def _check_response(moments: Moments, name: str) -> None:
    response, sums = quote(moments.roles.response), moments.sums
    if not sums.weight[sums.is_known].any():
        raise DataError(f"{name} has no rows with a value of {response} and a weight above zero.")
    outcome = moments.outcome
    assert outcome.family
    if outcome.family.has_zeros and sums.high[sums.numbers.index(str(moments.roles.response))] == 0:
        raise DataError(f"{name}: {response} is always 0, so there is nothing to predict.")
    if outcome.family.has_classes:
        found = {outcome.name_of(c) for c, w in zip(sums.classes, sums.weight, strict=True) if w}
        if len(found - {None}) < 2:
            raise DataError(f"{name}: {response} has one value, so there is nothing to predict.")


def _preparation(moments: Moments, origin: Origin, name: str, reporter: Reporter) -> Preparation:
    """That of the table from which a squash came: its few rows might choose another."""
    roles = moments.roles
    options = ("response", "max_missing", "power", "impute")
    if origin.stamps and all(getattr(roles, o) == getattr(origin.roles, o) for o in options):
        with damage_check(name):
            first, *others = (Preparation.from_json(s["preparation"]) for s in origin.stamps)
        if all(other == first for other in others):
            return first
    if origin.is_squash and (roles.power or roles.impute or roles.max_missing is not None):
        reporter.note("the preparation is chosen from these rows, not from the whole table.")
    return prepare(moments.sums, roles, moments.outcome)


def _encoding(
    moments: Moments, terms: list[Term], preparation: Preparation, reporter: Reporter
) -> Encoding:
    sums, roles = moments.sums, moments.roles
    design = build_design(sums, roles, preparation, terms)
    used = {block.term for block in design.blocks}
    named = {str(term) if term.column is None else term.column: term for term in terms}
    idle = {
        name: "too much is missing" if name in preparation.dropped else "it does not vary"
        for name in named
        if name not in used
    }
    roles = roles.without(idle)
    report_left_out(roles, reporter)
    kept = [term for name, term in named.items() if name in used]
    roles = dataclasses.replace(
        _settled(roles, moments),
        predictors=tuple(term.column for term in kept if term.column is not None),
        match=tuple(str(term) for term in kept if term.column is None),
        strata=(),
    )
    return Encoding(roles, moments.outcome, design, _level_shares(design, moments))


def _settled(roles: Roles, moments: Moments) -> Roles:
    """Roles under which any other table's response reads as this one's did."""
    roles = dataclasses.replace(roles, family=moments.outcome.family)
    if not moments.outcome.classes or roles.response in roles.labels:
        return roles
    return dataclasses.replace(
        roles,
        labels=(*roles.labels, str(roles.response)),
        numeric_labels=(*roles.numeric_labels, str(roles.response)),
    )


def _level_shares(design: Design, moments: Moments) -> dict[str, list[float]]:
    shares = {}
    for block in design.blocks:
        if block.label is not None:
            levels = moments.sums.levels[block.label]
            weight, places = levels.weight.sum(0), block.places(levels.names)
            own = np.bincount(places[places >= 0], weight[places >= 0], len(block.names))
            shares[block.term] = (own / weight.sum()).tolist()
    return shares


def _check_width(encoding: Encoding) -> None:
    count = len(encoding.design.names) * encoding.responses
    if count > limits.MODEL_TERMS:
        widest = sorted(encoding.design.blocks, key=lambda block: -len(block.names))[:3]
        raise DataError(
            f"the model has {count:,} coefficients; the limit is {limits.MODEL_TERMS:,}. The widest"
            f" terms are {listing(block.term for block in widest)}. Choose with --formula."
        )


def _describe(moments: Moments, encoding: Encoding, reporter: Reporter) -> dict[str, Any]:
    roles, outcome, blocks = moments.roles, moments.outcome, encoding.design.blocks
    if unknown := round(moments.sums.rows[~moments.sums.is_known].sum()):
        needed = "response or exposure" if roles.exposure else "response"
        reporter.note(f"{unknown:,} rows have no {needed}, and are left out of the fit.")
    return {
        "response": roles.response,
        "family": encoding.family.name,
        "positive": outcome.positive,
        "classes": outcome.classes if encoding.family.is_multiclass else None,
        "exposure": roles.exposure,
        "weights": roles.weights,
        "rows": moments.rows - unknown,
        "rows_held_out": moments.held_out if roles.holdout else None,
        "left_out": encoding.roles.left_out,
        "reference_levels": {b.term: b.reference[0] for b in blocks if b.reference},
        "powers": {b.term: b.power for b in blocks if b.power != 1},
        "fills": {b.term: b.fill for b in blocks if b.has_flag or (roles.impute and not b.label)},
    }
