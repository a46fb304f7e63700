"""Many moments files become one, and options are held against what the files can honour."""

from __future__ import annotations

import dataclasses
from typing import Any

from squashcli.columns.assign import stated_roles
from squashcli.columns.classes import settle
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import DataError, UsageError, listing, quote
from squashcli.files.moments import read_moments
from squashcli.numerics.families import BINOMIAL, MULTINOMIAL
from squashcli.options.resolve import refuse
from squashcli.options.table import DIALECT, Settings, flag
from squashcli.reporting import Reporter
from squashcli.sums.moments import Fold, Moments
from squashcli.sums.pool import Pool
from squashcli.tables.cells import label_of
from squashcli.tables.sources import Source

# What the user stated. The other roles were found in the data, and may differ from day to day.
_STATED = (
    "response", "family", "positive", "exposure", "weights", "ignore",
    "categorical", "match", "strata", "missing", "missing_in", "fold_case", "max_missing", "power",
    "impute", "holdout", "split_by",
)  # fmt: skip


def merge_files(sources: list[Source], reporter: Reporter) -> Moments:
    """One file at a time, so that memory does not grow with their number."""
    merged = first = read_moments(sources[0])
    if len(sources) == 1:
        return first
    fold: Fold | None = None
    owners: dict[str, str] = {}
    for source in sources:
        part = first if source is sources[0] else read_moments(source)
        _check_stated(first, sources[0].name, part, source.name)
        for digest, name in part.sources.items():
            if digest in owners:
                raise DataError(
                    f"{source.name} and {owners[digest]} hold the same data ({name}), which would"
                    " count double. Leave one out."
                )
            owners[digest] = source.name
        merged = dataclasses.replace(
            merged,
            sources=merged.sources | part.sources,
            held_out=merged.held_out + (part is not first) * part.held_out,
            uniform_rate=min(merged.uniform_rate, part.uniform_rate),
        )
        if not part.rows:
            reporter.note(f"{source.name} has no rows.")
        elif fold is None:
            fold = Fold(part.roles, part.pool_size, part.sums, None)
            fold.pools.append(part.pool)
        else:
            _add(fold, part, source.name)
    if fold is None:
        return merged
    pool, rate = fold.finish()
    rate = min(rate, merged.uniform_rate)
    return dataclasses.replace(
        merged, roles=fold.roles, sums=fold.sums, pool=pool, pool_size=fold.size, uniform_rate=rate
    )


def _comparable(value: object) -> object:
    return set(value) if isinstance(value, tuple) else value


def _shown(value: object) -> str:
    if isinstance(value, dict):
        value = tuple(f"{name}={','.join(codes)}" for name, codes in value.items())
    if not value:
        return "none"
    return listing(value) if isinstance(value, tuple) else quote(value)


def _check_stated(first: Moments, first_name: str, other: Moments, name: str) -> None:
    for field in (*_STATED, *["predictors"] * first.roles.predictors_named):
        a, b = getattr(first.roles, field), getattr(other.roles, field)
        if _comparable(a) != _comparable(b):
            raise DataError(
                f"{name} has other roles than {first_name}: {flag(field.removesuffix('_in'))} is"
                f" {_shown(b)}, not {_shown(a)}. Run `moments` with the same options on both."
            )
    if first.roles.holdout and first.roles.split_by and first.seed != other.seed:
        raise DataError(
            f"{name} has another --seed than {first_name}, so they set other groups aside. Run"
            " `moments` with the same seed on both."
        )
    if first.roles.predictors_named != other.roles.predictors_named:
        raise DataError(f"{name} has other roles than {first_name}: one has --predictors.")


def _add(fold: Fold, part: Moments, name: str) -> None:
    """Bring two sides' found roles into line, then merge."""
    columns = fold.pools[0].rows.column_names
    if odd := set(columns) ^ set(part.pool.rows.column_names):
        raise DataError(
            f"{name} and the files before it differ in the column {listing(sorted(odd))}."
        )
    ours, theirs, sums = fold.roles, part.roles, part.sums
    roles = ours.without({c: why for c, why in theirs.left_out.items() if c in ours.predictors})
    labels = {*ours.labels, *theirs.labels}
    # A column without a value on one day was taken for numbers, and takes the others' kind.
    for column in sorted({*ours.labels} ^ {*theirs.labels}):
        is_ours = column in theirs.labels
        side = fold.sums if is_ours else sums
        is_in_term = any(f.column == column for t in roles.terms if not t.column for f in t.factors)
        if not (is_in_term or column in (*roles.predictors, roles.response)):
            continue
        if is_in_term or side.has_values(column):
            raise DataError(
                f"{quote(column)} holds numbers in some files and labels in others, from {name}."
                " Run `moments` on all with --categorical, or with --missing for its words."
            )
        if is_ours:
            fold.sums = side.with_blank_label(column)
        else:
            sums = side.with_blank_label(column)
    numeric = {*ours.numeric_labels} & {*theirs.numeric_labels}
    fold.roles = dataclasses.replace(
        roles,
        labels=tuple(c for c in columns if c in labels),
        numeric_labels=tuple(c for c in columns if c in numeric),
    )
    fold.size = min(fold.size, part.pool_size)
    fold.add(sums, Pool(part.pool.rows.select(columns), part.pool.keys, part.pool.chance))


def honour(moments: Moments, settings: Settings) -> Moments:
    """Narrow the moments to the options, or refuse those that needed another pass."""
    refuse(settings, (*DIALECT, "holdout_output", "scheduler"), "with a moments file")
    roles = moments.roles
    stated = stated_roles(settings, moments.pool.rows.column_names)
    wanted = stated.pop("predictors", roles.predictors)
    ignored = stated.pop("ignore", ())
    if lacking := [name for name in wanted if name not in (*roles.predictors, *ignored)]:
        raise _cannot("predictors", f"its sums lack {listing(lacking)}")
    if unknown := [name for name in ignored if name not in moments.pool.rows.column_names]:
        raise UsageError(f"--ignore: the moments file has no column {listing(unknown)}.")
    changes: dict[str, Any] = {"predictors": tuple(n for n in wanted if n not in ignored)}
    if set(stated.get("match", "?")) <= set(roles.match):
        changes["match"] = stated.pop("match")
    outcome = settle(moments.sums.classes, dataclasses.replace(roles, positive=None))
    if stated.get("family") == outcome.family:
        stated.pop("family", None)
    if set(stated.get("categorical", ())) <= set(roles.labels):
        stated.pop("categorical", None)
    if "positive" in stated and outcome.classes and roles.family != MULTINOMIAL:
        is_numeric = roles.response in roles.numeric_labels
        changes["positive"] = label_of(stated.pop("positive"), is_numeric, roles.fold_case)
        changes["family"] = BINOMIAL if roles.response in roles.labels else roles.family
    for field, value in stated.items():
        if _comparable(value) != _comparable(own := getattr(roles, field)):
            raise _cannot(field.removesuffix("_in"), f"it was made with {_shown(own)}")
    if settings.pool not in (None, moments.pool_size):
        raise _cannot("pool", f"it was made with {moments.pool_size}")
    return _narrowed(moments, dataclasses.replace(roles, **changes))


def _narrowed(moments: Moments, roles: Roles) -> Moments:
    frame = read_frame(moments.pool.rows[:0], roles)
    sums = moments.sums.select(list(frame.numbers), list(frame.labels))
    return dataclasses.replace(moments, roles=roles, sums=sums)


def _cannot(option: str, cause: str) -> UsageError:
    return UsageError(
        f"the moments file cannot honour {flag(option)}: {cause}. Run `moments` again with it."
    )
