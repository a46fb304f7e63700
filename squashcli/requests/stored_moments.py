"""Options are held against what a moments file can give."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from squashcli.columns.classes import settle
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.errors import UsageError, flag, listing
from squashcli.numerics.families import BINOMIAL, MULTINOMIAL, POISSON, QUASIPOISSON
from squashcli.options.stated import StatedRoles, stated_roles
from squashcli.options.table import DIALECT, Settings
from squashcli.sums.merging import comparable, shown
from squashcli.sums.moments import Moments


def narrow(moments: Moments, settings: Settings, skipped: Collection[str] = ()) -> Moments:
    """Narrow the moments to the options, or refuse those that needed another pass."""
    unusable = (*DIALECT, "holdout_output", "scheduler", "pilot")
    settings.refuse([name for name in unusable if name not in skipped], "with a moments file")
    stored, columns = moments.roles, moments.pool.rows.column_names
    stated = stated_roles(settings, columns, skipped)
    wanted, ignored = stated.over(stored), stated.roles.ignore
    if lacking := [n for n in wanted.predictors if n not in (*stored.predictors, *ignored)]:
        raise _cannot("predictors", f"its sums lack {listing(lacking)}")
    if unknown := [name for name in ignored if name not in columns]:
        raise UsageError(f"--ignore: the moments file has no column {listing(unknown)}.")
    roles = replace(stored, predictors=tuple(n for n in wanted.predictors if n not in ignored))
    roles = _with_weight_kind(roles, stated)
    honoured = {"predictors", "ignore", "weight_kind"}
    if {*wanted.match} <= {*stored.match}:
        roles = replace(roles, match=wanted.match)
    if {*wanted.categorical} <= {*stored.labels}:
        honoured.add("categorical")
    outcome = settle(moments.sums.classes, replace(stored, positive=None))
    if stored.may_be_money and stated.roles.family in (POISSON, QUASIPOISSON):
        roles = replace(roles, family=wanted.family, may_be_money=False)
    if wanted.family == (BINOMIAL if stored.trials else outcome.family):
        honoured.add("family")
    if stated.roles.positive is not None and outcome.classes and stored.family != MULTINOMIAL:
        honoured |= {"positive", *["family"] * (wanted.family == stored.family)}
        roles = replace(
            roles,
            positive=stored.meaning(str(stored.response)).label(stated.roles.positive),
            family=BINOMIAL if stored.response in stored.labels else stored.family,
        )
    for field in [*stated.fields, *["family"] * bool(stated.variance_power)]:
        value = getattr(roles, field)
        if field not in honoured and comparable(getattr(wanted, field)) != comparable(value):
            raise _cannot(field.removesuffix("_in"), f"it was made with {shown(value)}")
    if settings.pool not in (None, moments.pool_size) and "pool" not in skipped:
        raise _cannot("pool", f"it was made with {moments.pool_size}")
    return _narrowed(moments, roles)


def _with_weight_kind(roles: Roles, stated: StatedRoles) -> Roles:
    """The sums are the same for every kind, so it may be stated after the pass."""
    kind = stated.roles.weight_kind
    of_also = {model: model.weight_kind for model in stated.roles.also}
    also = tuple(
        replace(model, weight_kind=of_also.get(model) or model.weight_kind or kind)
        if model.weights
        else model
        for model in roles.also
    )
    kinds = {n: kind or known for n, known in roles.weight_kinds.items() if n != WEIGHT_COLUMN}
    if "weight_kind" in stated.by_flag and not (kinds or any(model.weights for model in also)):
        raise _cannot("weight_kind", "it was made without --weights")
    return replace(roles, also=also).with_weights(roles.weight_columns, kinds)


def _narrowed(moments: Moments, roles: Roles) -> Moments:
    frame = read_frame(moments.pool.rows[:0], roles)
    sums = moments.sums.select([*frame.numbers, *moments.sums.pilots], list(frame.labels))
    return replace(moments, roles=roles, sums=sums)


def _cannot(option: str, cause: str) -> UsageError:
    return UsageError(
        f"the moments file cannot honour {flag(option)}: {cause}. Run `moments` again with it."
    )
