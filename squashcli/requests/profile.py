"""What `profile` is asked to do."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Factor
from squashcli.errors import DataError, UsageError, listing
from squashcli.evaluation.profiled import Profiled
from squashcli.evaluation.profiles import WeightedRows
from squashcli.files.moments import merge_files
from squashcli.limits import FOUND_LEVELS
from squashcli.models.uncertainty import sampling_of
from squashcli.numerics.calibration.replicates import signs
from squashcli.options.stated import (
    ROLE_OPTIONS,
    StatedRoles,
    by_factors,
    derived_columns,
    split_names,
)
from squashcli.options.table import DIALECT, HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.inputs import Input, find_input, find_reference
from squashcli.requests.pooled import pool_as_squash
from squashcli.requests.roles import declare, for_one_model
from squashcli.requests.stored_moments import narrow
from squashcli.requests.table import OpenInput, feasible, open_input, open_scan
from squashcli.requests.training import find_origin, usable_roles
from squashcli.sums.single_pass import take_moments
from squashcli.tables.schema.kinds import Schema

_POOL = 10_000  # a table is profiled by its sums; its pool serves for columns that have none


@dataclass(frozen=True, kw_only=True)
class ProfileRequest:
    """Both inputs have been read, as the roles of the one follow from the other's."""

    now: Profiled
    baseline: Profiled | None
    against: str | None  # the baseline, as it was named
    factors: list[Factor]  # for the one-way tables
    watched: list[Factor]  # for drift
    max_drift: float | None
    output: str | None
    plot: str | None
    report: str | None


def build(settings: Settings, reporter: Reporter, stack: contextlib.ExitStack) -> ProfileRequest:
    found, baseline = find_input(settings, reporter), None
    if settings.against is None:
        settings.refuse(("max_drift",), "without --against FILE")
        now = _profiled(found, settings, reporter, stack)
    else:
        other = find_reference(settings.against, settings, reporter)
        now, baseline = _both(found, other, settings, reporter, stack)
    if settings.by:
        named = by_factors(settings, {*now.columns, *(baseline.columns if baseline else ())})
        factors, watched = [factor for factor in named if factor.column in now.columns], named
    else:
        factors = _factors(now, baseline)
        watched = _watched(now, baseline, settings, reporter) if baseline else []
    return ProfileRequest(
        now=now,
        baseline=baseline,
        against=settings.against,
        factors=factors,
        watched=watched,
        max_drift=settings.max_drift,
        output=settings.output,
        plot=settings.plot,
        report=settings.report,
    )


def _both(
    found: Input, other: Input, settings: Settings, reporter: Reporter, stack: contextlib.ExitStack
) -> tuple[Profiled, Profiled]:
    """A plain table is read as the other input was. Of two plain tables, the baseline leads."""
    read = functools.partial(_profiled, settings=settings, reporter=reporter, stack=stack)
    not_for_now = DIALECT if other.is_csv and not found.is_csv else ()
    not_for_other = {"where", *HOLDOUT, "split_by", *(() if other.is_csv else DIALECT)}
    if _keeps_roles(other):
        not_for_other |= {"derive", "weights", "weight_kind"}
        if not _keeps_roles(found):
            not_for_other |= {*ROLE_OPTIONS, "pool", "scheduler"}
        baseline = read(other, skipped=not_for_other)
    elif _keeps_roles(found):
        now = read(found, skipped=not_for_now)
        # Unless they were named, the baseline finds its predictors, among them any that are gone.
        return now, read(other, skipped=not_for_other, like=now.table_roles)
    else:
        filters = Roles(where=settings.where, derive=derived_columns(settings.derive))
        baseline = read(other, skipped=not_for_other, like=filters)
    like = dataclasses.replace(baseline.table_roles, predictors_named=True)
    return read(found, skipped=not_for_now, like=like), baseline


def _keeps_roles(found: Input) -> bool:
    return found.is_moments or bool(found.squashes)


def _factors(now: Profiled, baseline: Profiled | None) -> list[Factor]:
    """The predictors; beside a baseline, the response and its exposure or trials too."""
    roles = now.moments.roles
    names = [*roles.predictors]
    if baseline:
        names += roles.only("response", "exposure", "trials").columns
    elif not names:
        raise UsageError(f"{now.name} has no predictors. Name columns with --by.")
    return [Factor(name) for name in dict.fromkeys(names)]


def _watched(
    now: Profiled, baseline: Profiled, settings: Settings, reporter: Reporter
) -> list[Factor]:
    """Each column that has a role in either input. New rows may lack those of the outcome."""
    sides = [side.table_roles.cleared("split_by") for side in (baseline, now)]
    inputs = [name for roles in sides for name in (*roles.term_columns, *roles.strata)]
    names = dict.fromkeys([*inputs, *(name for roles in sides for name in roles.columns)])
    ignored = split_names(settings.ignore, [*names])
    if absent := [name for name in names if name not in (*inputs, *now.columns)]:
        reporter.note(f"{now.name} has no {listing(absent)}, so that is not checked for drift.")
    return [Factor(name) for name in names if name not in (*ignored, *absent)]


def _profiled(
    found: Input,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
    skipped: Collection[str] = (),
    like: Roles | None = None,
) -> Profiled:
    """A plain table is read with the roles of `like`, as far as it has their columns."""
    moments = merge_files(found.sources, reporter) if found.is_moments else None
    stored = moments.roles if moments else found.made_with
    is_further = stored is not None and any(m.response == settings.response for m in stored.also)
    if is_further:
        skipped = {*skipped} - {"response"}
    if moments and not is_further:
        profiled = Profiled(found.name, narrow(moments, settings, skipped), reporter)
    else:
        if moments:  # its sums by class are those of the first response
            found = pool_as_squash(moments, found.name, settings.seed, reporter)
        like = None if found.squashes else like
        profiled = _read(found, settings, reporter, stack, skipped, like)
    if not profiled.moments.sums.weight.any():
        raise DataError(f"{found.name} has no rows with a weight above zero.")
    return profiled


def _read(
    found: Input,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
    skipped: Collection[str],
    like: Roles | None,
) -> Profiled:
    if like:  # numbers that have turned into text are drift, and no error
        kinds = {name: kind for name, kind in like.schema.binding.items() if kind != "number"}
        like = dataclasses.replace(like, schema=Schema(kinds))
    if like and (like.where or like.derive):
        found = found.rereadable(stack)
        like = feasible(
            like, open_input(found, settings, Reporter(), (), skipped).columns, reporter
        )
    opened = open_input(found, settings, reporter, [like] if like else [], skipped)
    names, origin = opened.columns, find_origin(opened)
    like = like and _inherited(like, opened)
    stated = for_one_model(opened, usable_roles(opened, opened.stated, settings), settings)
    if settings.by and not origin.records:
        named = {factor.column for factor in by_factors(settings, names)}
        named -= {stated.roles.response or (like and like.response)}
        stated = stated.stating(predictors=tuple(n for n in names if n in named), ignore=())
    if like and like.predictors:
        stated = _without_ids(stated, stated.over(like), opened)
    declared = declare(opened, stated, reporter, like)
    over = open_scan(opened.table, declared.roles, settings, reporter, stack)
    size = sum(record.rows for record in origin.records) or (10**6 if origin.is_squash else _POOL)
    moments = take_moments(over, declared, settings.seed, max(size, _POOL), with_pilot=False)
    if not origin.is_squash:
        return Profiled(found.name, moments, reporter)
    pool, sampling = moments.pool, sampling_of(origin, moments, reporter)
    weights = pool.design_weights(read_frame(pool.rows, moments.roles))
    replicates = sampling.replicates
    if sampling.kind == "upper bound":
        replicates = weights[:, None] * signs(len(weights), np.random.default_rng(0))
    scale = np.nan_to_num(sampling.rows_per_weight, nan=1.0)
    rows = WeightedRows.of(pool.rows, moments.roles, moments.outcome, weights * scale)
    rows = dataclasses.replace(rows, replicates=None if replicates is None else replicates * scale)
    return Profiled(found.name, moments, reporter, rows, origin.roles)


def _inherited(like: Roles, opened: OpenInput) -> Roles:
    columns = opened.columns
    inputs = (*like.term_columns, *like.strata) if like.predictors_named else ()
    predictors = tuple(name for name in dict.fromkeys(inputs) if name in columns)
    predictors = tuple(name for name in predictors if name != like.response)
    if inputs and not predictors:
        raise DataError(f"the two inputs share no predictor. One has {listing(like.predictors)}.")
    fields = ["missing", "fold_case"]
    if {*like.weight_columns} <= {*columns} and opened.weight_column is None:
        fields += ["weights", "further_weights"]
    is_same_model = opened.stated.roles.response in (None, like.response)
    if is_same_model and {*like.only("response", "exposure", "trials").columns} <= {*columns}:
        fields += ["response", "family", "positive", "exposure", "trials"]
    labels = [name for name in predictors if name in like.labels]
    return dataclasses.replace(
        like.only(*fields),
        predictors=predictors,
        ignore=tuple(name for name in like.ignore if name in columns),
        categorical=tuple(n for n in columns if n in (*labels, *like.categorical)),
        missing_in={name: codes for name, codes in like.missing_in.items() if name in columns},
    )


def _without_ids(stated: StatedRoles, roles: Roles, opened: OpenInput) -> StatedRoles:
    """A label that has turned into ids has drifted, and has too many levels to be summed."""
    found = opened.table.describe({name: roles.codes(name) for name in opened.columns})
    ids = [n for n, column in found.items() if column.is_id and column.distinct > FOUND_LEVELS]
    if not {*ids} & {*roles.predictors}:
        return stated
    kept = tuple(name for name in roles.predictors if name not in ids)
    ignore = tuple(name for name in opened.columns if name not in kept)
    return stated.stating(predictors=kept, ignore=ignore)
