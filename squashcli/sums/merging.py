"""The moments of shards or days become one."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

from squashcli.errors import DataError, flag, listing, quote
from squashcli.reporting import Reporter
from squashcli.sums.exact import Sums
from squashcli.sums.moments import Accumulator, Moments, lacks_pilot
from squashcli.sums.pilot_fit import needs_pilot
from squashcli.sums.pool import Pool
from squashcli.sums.provenance import Ledger

# What the user stated. The other roles were found in the data, and may differ from day to day.
_STATED = (
    "response", "family", "positive", "exposure", "trials", "also", "weights", "ignore",
    "categorical", "match", "strata", "missing", "missing_in", "fold_case", "max_missing", "power",
    "impute", "holdout", "holdout_where", "split_by", "where", "derive",
)  # fmt: skip


def merge_moments(parts: Iterator[tuple[str, Moments]], reporter: Reporter) -> Moments:
    """Each part comes with its file's name. One is held at a time, however many they are."""
    first_name, first = next(parts)
    merged = first
    total: Accumulator | None = None
    ledger = Ledger(reporter)
    for file, part in itertools.chain([(first_name, first)], parts):
        _check_stated(first, first_name, part, file)
        ledger.add(file, part.sources, part.sums.without_pilots())
        if part is not first:
            merged = dataclasses.replace(
                merged,
                sources=merged.sources + part.sources,
                held_out=merged.held_out + part.held_out,
                filtered_out=merged.filtered_out + part.filtered_out,
                holdout=merged.holdout.merge(part.holdout)
                if merged.holdout and part.holdout
                else None,
                uniform_rate=min(merged.uniform_rate, part.uniform_rate),
            )
        if not part.rows:
            reporter.note(f"{file} has no rows.")
        elif total is None:
            total = Accumulator(part.roles, part.pool_size, part.sums, part.pool)
        else:
            _add(total, part, file)
    ledger.report_paths()
    if total is None:
        return merged
    pool, rate = total.finish()
    rate = min(rate, merged.uniform_rate)
    return dataclasses.replace(
        merged,
        roles=total.roles,
        sums=total.sums,
        pool=pool,
        pool_size=total.size,
        uniform_rate=rate,
    )


def comparable(value: object) -> object:
    return set(value) if isinstance(value, tuple) else value


def shown(value: object) -> str:
    if isinstance(value, dict):
        value = tuple(
            f"{name}={part if isinstance(part, str) else ','.join(part)}"
            for name, part in value.items()
        )
    if not value:
        return "none"
    return listing(value) if isinstance(value, tuple) else quote(value)


def _check_stated(first: Moments, first_name: str, other: Moments, name: str) -> None:
    for field in (*_STATED, "predictors") if first.roles.predictors_named else _STATED:
        a, b = getattr(first.roles, field), getattr(other.roles, field)
        if comparable(a) != comparable(b):
            raise DataError(
                f"{name} has other roles than {first_name}: {flag(field.removesuffix('_in'))} is"
                f" {shown(b)}, not {shown(a)}. Run `moments` with the same options on both."
            )
    if first.roles.holdout and first.roles.split_by and first.seed != other.seed:
        raise DataError(
            f"{name} has another --seed than {first_name}, so they set other groups aside. Run"
            " `moments` with the same seed on both."
        )
    if odd := [
        term
        for term, knots in first.roles.knots.items()
        if first.rows and other.rows and other.roles.knots.get(term) != knots
    ]:
        raise DataError(
            f"{name} has other knots than {first_name} for {listing(odd)}, as each found its own."
            " Give all the same --pilot, a model with those terms, or use cut() in --match."
        )
    if first.roles.predictors_named != other.roles.predictors_named:
        raise DataError(f"{name} has other roles than {first_name}: one has --predictors.")


def _add(total: Accumulator, part: Moments, name: str) -> None:
    """Bring two sides' found roles into line, then merge."""
    columns = total.pools[0].rows.column_names
    if odd := set(columns) ^ set(part.pool.rows.column_names):
        raise DataError(
            f"{name} and the files before it differ in the column {listing(sorted(odd))}."
        )
    ours, theirs, sums = total.roles, part.roles, part.sums
    roles = ours.without({c: why for c, why in theirs.left_out.items() if c in ours.predictors})
    labels = {*ours.labels, *theirs.labels}
    # A column without a value on one day was taken for numbers, and takes the others' kind.
    for column in sorted({*ours.labels} ^ {*theirs.labels}):
        is_ours = column in theirs.labels
        side = total.sums if is_ours else sums
        is_in_term = any(f.column == column for t in roles.terms if not t.column for f in t.factors)
        if not (is_in_term or column in (*roles.predictors, roles.response)):
            continue
        if is_in_term or side.has_values(column):
            raise DataError(
                f"{quote(column)} holds numbers in some files and labels in others, from {name}."
                " Run `moments` on all with --categorical, or with --missing for its words."
            )
        if is_ours:
            total.sums = side.with_blank_label(column)
        else:
            sums = side.with_blank_label(column)
    numeric = {*ours.numeric_labels} & {*theirs.numeric_labels}
    total.roles = dataclasses.replace(
        roles,
        labels=tuple(c for c in columns if c in labels),
        numeric_labels=tuple(c for c in columns if c in numeric),
    )
    total.size = min(total.size, part.pool_size)
    pool = dataclasses.replace(part.pool, rows=part.pool.rows.select(columns))
    total.add(*_with_pilot(total, sums, pool))


def _with_pilot(total: Accumulator, sums: Sums, pool: Pool) -> tuple[Sums, Pool]:
    """A day that fitted in its pool summed no pilot. It gets one where the merge does not fit."""
    if not lacks_pilot(sums, pool):
        if total.awaits_pilot:
            part = Accumulator(total.roles, total.size, sums, pool)
            total.use_pilot(part.fitted_pilot(), part.rows)
        return sums, pool
    if total.pilot is None and not total.awaits_pilot and needs_pilot(total.roles):
        total.use_pilot(total.fitted_pilot(), total.rows)
    total.refit_pilot()
    return total.piloted(pool) if total.pilot and total.pilot.models else (sums, pool)
