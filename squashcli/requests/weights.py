"""Which columns weight the rows, and of what kind they are."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from squashcli.columns.frame import read_frame
from squashcli.columns.roles import WEIGHT_COLUMN, FurtherModel, Roles, WeightKinds
from squashcli.errors import DataError, UsageError, listing, quote
from squashcli.numerics.families import Gamma, Tweedie
from squashcli.options.stated import StatedRoles
from squashcli.reporting import Reporter
from squashcli.requests.table import OpenInput


def stated_weights(stated: StatedRoles, stored: WeightKinds) -> WeightKinds:
    """--weights, else the `stored` ones; and those of the further model."""
    column, kind = stated.roles.weights, stated.roles.weight_kind
    wanted = dict(stored) if column is None else {column: stored.get(column)}
    wanted = {name: kind or wanted[name] for name in wanted}
    if (further := stated.further) and further.weights:
        wanted[further.weights] = further.weight_kind or kind
    return wanted


def with_row_weights(
    roles: Roles,
    opened: OpenInput,
    stated: StatedRoles,
    wanted: WeightKinds,
    reporter: Reporter,
    presumed: Collection[str] = (),
) -> Roles:
    """The roles with the wanted weights. A squash's own are never dropped for them.

    A CSV squash does not say what its weights hold. They are taken to hold the weights at the top
    of the config, and the `presumed` ones.
    """
    table, column, made_with = opened.table, opened.weight_column, opened.found.made_with
    kinds = {name: kind for name, kind in wanted.items() if name != column}
    if made_with:
        held = {n: kind for n, kind in made_with.weight_kinds.items() if n != WEIGHT_COLUMN}
    else:
        shared = stated.roles.weights if "weights" in stated.by_config else None
        held = {name: kinds[name] for name in kinds if column and name in (*presumed, shared)}
    if not kinds and stated.roles.weight_kind:
        kinds = dict.fromkeys(held, stated.roles.weight_kind)
    if "weight_kind" in stated.by_flag and not (kinds or any(m.weights for m in roles.also)):
        raise UsageError("--weight-kind needs --weights COL.")
    factors = [table.require(name, "--weights") for name in kinds if name not in held]
    if column is not None:
        _report_squash_weights(opened, stated, factors, held, reporter)
        factors.insert(0, column)
    roles = roles.with_weights(factors, held | {n: kinds[n] or held.get(n) for n in kinds})
    for name in roles.kind_weights:
        if name == column or name not in opened.columns:
            raise DataError(
                f"{table.name} has lost the column {quote(name)}, which tells each row's"
                f" {roles.weight_kind} weight."
            )
    return roles


def _report_squash_weights(
    opened: OpenInput,
    stated: StatedRoles,
    factors: Collection[str],
    held: Collection[str],
    reporter: Reporter,
) -> None:
    column, has_record = quote(opened.weight_column), bool(opened.found.squashes)
    if has_record and "weights" in stated.by_flag and stated.roles.weights in held:
        reporter.note(f"the squash's weights hold {quote(stated.roles.weights)} already.")
    elif held and not has_record:
        reporter.note(f"the squash's weights are taken to hold {listing(held)} already.")
    elif not (has_record or factors or stated.roles.weights):
        reporter.note(f"the column {column} gives the rows' weights.")
    for name in factors:
        if has_record:
            reporter.note(f"the squash's weights are multiplied by {quote(name)}.")
        else:
            reporter.warn(
                f"{column} is multiplied by {quote(name)}. If the squash was made with those"
                " weights, it holds them already: leave --weights out."
            )


def require_totals(opened: OpenInput) -> None:
    """Squashes can be stacked or squashed again only while their weights count rows."""
    for name, record in opened.found.squashes.items():
        if record.has_unit_mean and opened.stated.roles.weights != record.weight_column:
            raise DataError(
                f"{name} has weights of mean 1, which no longer say how many rows it stands"
                f" for. To use them anyway, pass --weights {record.weight_column}."
            )


def warn_of_weights(opened: OpenInput, roles: Roles, reporter: Reporter) -> None:
    """Warn where a model's weights, or its exposure, are unlikely to be what was meant."""
    made_with = opened.found.made_with
    held = made_with.weight_columns if made_with else ()
    unstated = [] if roles.weight_kind else [*roles.weight_columns, *held]
    unstated += [model.weights for model in roles.also if model.weights and not model.weight_kind]
    for name in unstated:
        if name not in (opened.weight_column, WEIGHT_COLUMN) and _has_fractions(opened, name):
            reporter.warn(
                f"the weights {quote(name)} have fractions, yet the errors count them as rows. Pass"
                " --weight-kind variance (for a mean or a rate), survey (for a sample) or"
                " frequency."
            )
    models: list[Roles | FurtherModel] = [roles, *roles.also]
    for model in models:
        if model.exposure and isinstance(model.family, Tweedie | Gamma):
            reporter.warn(
                f"{quote(model.exposure)} is an offset, so the {model.family.name} fit gives rows"
                " with little of it too much say, and may miss the total. The usual model is of the"
                f' rate: --derive "rate = {model.response} / {model.exposure}" --response rate'
                f" --weights {model.exposure} --weight-kind variance."
            )


def _has_fractions(opened: OpenInput, name: str) -> bool:
    """Look in the table's head alone. The pass reports a bad cell, with its row."""
    table = opened.table
    if name not in opened.columns:
        return False
    try:
        frame = read_frame(table.head.select([name]), Roles(weights=name), table.dialect)
    except DataError:
        return False
    return bool(np.any(frame.row_weights % 1))
