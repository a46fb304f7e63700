"""The moments of shards or days become one."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator

import pyarrow as pa

from squashcli.columns.roles import Roles
from squashcli.errors import DataError, flag, listing, quote
from squashcli.reporting import Reporter
from squashcli.sums.exact import Sums
from squashcli.sums.moments import Accumulator, Moments, lacks_pilot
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
    ledger, lacked = Ledger(reporter), set[str]()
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
            _add(total, part, file, lacked, reporter)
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
    shared = {*first.pool.rows.column_names} & {*other.pool.rows.column_names}
    for field in (*_STATED, "predictors") if first.roles.predictors_named else _STATED:
        a, b = getattr(first.roles, field), getattr(other.roles, field)
        if field in ("ignore", "categorical"):  # which say nothing of a column that is not there
            a, b = (tuple(c for c in names if c in shared) for names in (a, b))
        elif field == "missing_in":
            a, b = ({c: codes for c, codes in given.items() if c in shared} for given in (a, b))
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


def _add(
    total: Accumulator, part: Moments, name: str, lacked: set[str], reporter: Reporter
) -> None:
    """Bring two sides' columns and found roles into line, then merge. `lacked` gathers the columns
    that some file lacks."""
    ours, theirs, sums = _with_weight_kinds(total.roles, part.roles, name), part.roles, part.sums
    before, added = total.pools[0].rows.schema, part.pool.rows.schema
    schema = pa.schema([*before, *(field for field in added if field.name not in before.names)])
    columns = schema.names
    if new := columns[len(before) :]:
        reporter.note(f"{name} has the new column {listing(new)}. It is null in earlier rows.")
        total.pools = [_with_columns(pool, schema) for pool in total.pools]
    if (gone := [c for c in before.names if c not in added.names]) and not {*gone} <= lacked:
        reporter.note(f"{name} lacks the column {listing(gone)}. It is null in its rows.")
    lacked |= {*new, *gone}
    # Stated roles are the same in both, so such a column is at most a predictor that was found.
    reasons = {
        c: "only some files have it" for c in (*ours.predictors, *theirs.predictors) if c in lacked
    }
    roles = ours.without(
        {c: why for c, why in theirs.left_out.items() if c in ours.predictors} | reasons
    )
    roles = dataclasses.replace(
        roles,
        ignore=tuple(dict.fromkeys(ours.ignore + theirs.ignore)),
        categorical=tuple(dict.fromkeys(ours.categorical + theirs.categorical)),
        missing_in=ours.missing_in | theirs.missing_in,
    )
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
    for column in roles.columns:
        ours.schema.check_alike(theirs.schema, column, name)
    if ours.schema.is_legacy != theirs.schema.is_legacy:
        _check_spelling([*before, *part.pool.rows.schema], labels & {*roles.columns}, name)
    total.roles = dataclasses.replace(
        roles,
        labels=tuple(c for c in columns if c in labels),
        schema=ours.schema.merge(theirs.schema),
    )
    total.size = min(total.size, part.pool_size)
    total.add(*_with_pilot(total, sums, _with_columns(part.pool, schema)))


def _with_weight_kinds(ours: Roles, theirs: Roles, name: str) -> Roles:
    """The sums are the same for every kind, so files that state none take the others'."""

    def kind(first: str | None, second: str | None) -> str | None:
        if first and second and first != second:
            raise DataError(
                f"{name} has {second} weights, and the files before it {first} weights. Run"
                " `moments` with the same --weight-kind on all."
            )
        return first or second

    stated = {model: model.weight_kind for model in theirs.also}
    also = (dataclasses.replace(m, weight_kind=kind(m.weight_kind, stated[m])) for m in ours.also)
    return dataclasses.replace(
        ours,
        weight_kind=kind(ours.weight_kind, theirs.weight_kind),
        kind_weights=ours.kind_weights or theirs.kind_weights,
        also=tuple(also),
    )


def _check_spelling(fields: list[pa.Field], labels: set[str], name: str) -> None:
    for field in fields:
        if field.name in labels and (
            field.type == pa.float32() or pa.types.is_timestamp(field.type)
        ):
            raise DataError(
                f"{name} and an earlier file have different format versions, which spell the"
                f" levels of {quote(field.name)} differently. Run `moments` again on the older."
            )


def _with_columns(pool: Pool, schema: pa.Schema) -> Pool:
    rows = pool.rows
    for field in schema:
        if field.name not in rows.column_names:
            rows = rows.append_column(field.with_nullable(True), pa.nulls(len(rows), field.type))
    return dataclasses.replace(pool, rows=rows.select(schema.names))


def _with_pilot(total: Accumulator, sums: Sums, pool: Pool) -> tuple[Sums, Pool]:
    """A day that fitted in its pool summed no pilot. It gets one where the merge does not fit."""
    if not lacks_pilot(sums, pool):
        if total.awaits_pilot:
            part = Accumulator(total.roles, total.size, sums, pool)
            total.use_pilot(part.fitted_pilot(), part.rows)
        return sums, pool
    if total.pilot is None and not total.awaits_pilot and total.needs_pilot:
        total.use_pilot(total.fitted_pilot(), total.rows)
    total.refit_pilot()
    return total.piloted(sums, pool) if total.pilot and total.pilot.models else (sums, pool)
