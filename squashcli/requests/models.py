"""What `predict`, `roc` and `evaluate` share: models held against the options and the table."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Collection
from typing import Any

from squashcli.columns.classes import in_order
from squashcli.columns.roles import Roles
from squashcli.columns.warnings import warn_of_labels
from squashcli.errors import DataError, UsageError, flag, listing, nearest, quote
from squashcli.files.model import read_model
from squashcli.models.model import Model, Surprises, warn_of_separation
from squashcli.options.stated import StatedRoles
from squashcli.options.table import HOLDOUT, Settings
from squashcli.reporting import Reporter
from squashcli.requests.table import open_scan
from squashcli.scan.holdout import Holdout
from squashcli.scan.pieces import Scan
from squashcli.tables.table import Table

# These describe the rows at hand. The other roles were fixed when the model was fitted.
_FREE = (
    "weights", "weight_kind", *HOLDOUT, "split_by", "missing", "missing_in", "where", "derive",
)  # fmt: skip


def read_models(settings: Settings, reporter: Reporter) -> list[Model]:
    settings.refuse(("pool",), f"with {settings.command}, which keeps no pool")
    models = [read_model(path, reporter) for path in dict.fromkeys(settings.model)]
    for model in models:
        warn_of_separation(model, reporter)
    return models


def adapted(
    model: Model,
    stated: StatedRoles,
    columns: Collection[str],
    name: str,
    free: Collection[str] = (),
) -> Model:
    """The model as it reads the predictors and the exposure, with any further missing codes."""
    roles = model.roles
    wanted = stated.without(*stated.by_config).over(roles)
    by_flag = [option for option in stated.fields if option in stated.by_flag]
    for option in [*by_flag, *["family"] * ("variance_power" in stated.by_flag)]:
        is_fixed = option not in (*_FREE, *free)
        if is_fixed and not _agrees(model, option, getattr(wanted, option)):
            raise UsageError(
                f"{flag(option)} does not agree with {model.name}, which fixed it. Leave it out, or"
                " fit again with it."
            )
    for column in [*roles.term_columns, *filter(None, [roles.exposure])]:
        require_column(column, columns, name, model.name)
    reading = with_further_codes(roles, stated.roles).cleared("response", "trials")
    encoding = dataclasses.replace(model.encoding, roles=reading.with_weights((), {}))
    return dataclasses.replace(model, encoding=encoding)


def require_column(column: str, columns: Collection[str], name: str, needed_by: str) -> None:
    if column not in columns:
        raise DataError(
            f"{name} has no column {quote(column)}, which {needed_by} needs."
            + nearest(column, columns)
        )


def with_further_codes(roles: Roles, stated: Roles) -> Roles:
    """A model's missing codes always hold, so the stated ones are added to them."""
    columns = {*roles.missing_in, *stated.missing_in}
    missing_in = {c: roles.missing_in.get(c, ()) + stated.missing_in.get(c, ()) for c in columns}
    return dataclasses.replace(roles, missing=roles.missing + stated.missing, missing_in=missing_in)


def _agrees(model: Model, option: str, value: Any) -> bool:
    roles = model.roles
    if option == "positive":
        return (roles.meaning(str(roles.response)).label(value),) == model.outcome.classes[1:]
    if option == "family" and (roles.trials or model.family.has_shape):
        return bool(value.name == model.family.name)
    if option == "predictors":
        return {*value} - {*roles.left_out} == {*roles.predictors}
    if option == "ignore":
        return not {*value} & {*roles.term_columns}
    if option in ("categorical", "match"):
        return {*value} <= {*(roles.labels if option == "categorical" else roles.match)}
    return bool(value == getattr(roles, option))


def judging_scan(
    table: Table,
    models: list[Model],
    stated: StatedRoles,
    settings: Settings,
    reporter: Reporter,
    stack: contextlib.ExitStack,
) -> Scan:
    for model in models:
        _warn_of_labels(table, model, reporter)
    holdout = _find_holdout(table, models, stated.roles, settings, reporter)
    scan = open_scan(table, stated.roles, settings, reporter, stack)
    return dataclasses.replace(scan, holdout=holdout)


def _warn_of_labels(table: Table, model: Model, reporter: Reporter) -> None:
    """Warn as `squash` does, from the model's own levels and those of the table's head."""
    levels = {b.label: (*b.reference, *b.levels) for b in model.encoding.design.blocks if b.label}
    roles = model.roles
    for name in levels.keys() & {*table.schema.names}:
        found = roles.meaning(name).labels(table.head[name], table.dialect)
        levels[name] = in_order([*levels[name], *found.names])
    warn_of_labels(roles, model.outcome.classes, levels, reporter)


def _find_holdout(
    table: Table, models: list[Model], stated: Roles, settings: Settings, reporter: Reporter
) -> Holdout | None:
    """--holdout picks the very rows that the models never saw, or is refused."""
    if stated.holdout is None:
        settings.refuse(("split_by",), "without --holdout")
        if stated.holdout_where is None:
            return None
        holdout = Holdout(0.0, 0, where=stated.holdout_where)
    else:
        holdout = _drawn_holdout(stated.holdout, stated.split_by, models, settings)
    if holdout.split_by is not None:
        table.require(holdout.split_by, "--split-by")
    for model in models:
        if (recorded := model.holdout) and not recorded.covers(holdout):
            raise UsageError(
                f"{model.name} has seen some of the rows that this holdout picks, for all that"
                f" can be told. Its own was {recorded}. To judge on a part of those, add --where."
            )
    if unknown := [model.name for model in models if not model.holdout]:
        reporter.warn(
            f"{listing(unknown)} may have seen these rows: it has no record of a --holdout."
        )
    elif holdout.is_format_1 and holdout.split_by is None:
        reporter.note(
            "this holdout was drawn by the first release, which kept no record of the files. Its"
            " rows are right only if those are unchanged."
        )
    return holdout


def _drawn_holdout(
    share: float, split_by: str | None, models: list[Model], settings: Settings
) -> Holdout:
    """Draw by the first model's rule, unless the options state another."""
    recorded = next((model.holdout for model in models if model.holdout), None)
    if recorded and recorded.where is None:
        is_stated = "seed" in settings.explicit and settings.seed not in recorded.seeds
        if not is_stated and split_by in (None, recorded.split_by):
            return dataclasses.replace(recorded, share=share)
    is_format_1 = bool(models) and all(model.is_format_1 for model in models)
    return Holdout(share, settings.seed, split_by, None, is_format_1)


def report_surprises(model: Model, surprises: Surprises, reporter: Reporter) -> dict[str, Any]:
    treatments = {
        "level": (
            "unseen_levels",
            "a level that it never saw",
            "missing" if model.learner == "trees" else "the average level",
        ),
        "gap": ("unforeseen_gaps", "a missing number where it saw none", "the mean"),
    }
    summary = {}
    for kind, (key, what, treatment) in treatments.items():
        summary[key] = {term: count for (found, term), count in surprises.items() if found == kind}
        if counts := ", ".join(f"{quote(term)} ({n:,} rows)" for term, n in summary[key].items()):
            reporter.warn(f"{model.name} met {what} in {counts}, and takes it as {treatment}.")
    return summary
