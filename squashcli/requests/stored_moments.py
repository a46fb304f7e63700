"""Options are held against what a moments file can give."""

from __future__ import annotations

import dataclasses
from typing import Any

from squashcli.columns.classes import settle
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import UsageError, flag, listing
from squashcli.numerics.families import BINOMIAL, MULTINOMIAL, POISSON, QUASIPOISSON
from squashcli.options.stated import stated_roles, with_known_family
from squashcli.options.table import DIALECT, Settings
from squashcli.sums.merging import comparable, shown
from squashcli.sums.moments import Moments
from squashcli.tables.schema.labels import label_of


def narrow(moments: Moments, settings: Settings) -> Moments:
    """Narrow the moments to the options, or refuse those that needed another pass."""
    settings.refuse((*DIALECT, "holdout_output", "scheduler", "pilot"), "with a moments file")
    roles = moments.roles
    stated = stated_roles(with_known_family(settings, roles.family), moments.pool.rows.column_names)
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
    if roles.may_be_money and stated.get("family") in (POISSON, QUASIPOISSON):
        changes |= {"family": stated.pop("family"), "may_be_money": False}
    if stated.get("family") == (BINOMIAL if roles.trials else outcome.family):
        stated.pop("family", None)
    if set(stated.get("categorical", ())) <= set(roles.labels):
        stated.pop("categorical", None)
    if "positive" in stated and outcome.classes and roles.family != MULTINOMIAL:
        is_numeric = roles.response in roles.numeric_labels
        changes["positive"] = label_of(stated.pop("positive"), is_numeric, roles.fold_case)
        changes["family"] = BINOMIAL if roles.response in roles.labels else roles.family
    for field, value in stated.items():
        if comparable(value) != comparable(own := getattr(roles, field)):
            raise _cannot(field.removesuffix("_in"), f"it was made with {shown(own)}")
    if settings.pool not in (None, moments.pool_size):
        raise _cannot("pool", f"it was made with {moments.pool_size}")
    return _narrowed(moments, dataclasses.replace(roles, **changes))


def _narrowed(moments: Moments, roles: Roles) -> Moments:
    frame = read_frame(moments.pool.rows[:0], roles)
    sums = moments.sums.select([*frame.numbers, *moments.sums.pilots], list(frame.labels))
    return dataclasses.replace(moments, roles=roles, sums=sums)


def _cannot(option: str, cause: str) -> UsageError:
    return UsageError(
        f"the moments file cannot honour {flag(option)}: {cause}. Run `moments` again with it."
    )
