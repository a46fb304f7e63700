"""The stated roles meet those that the input files bring."""

from __future__ import annotations

from dataclasses import replace

from squashcli.columns.assign import Declaration
from squashcli.columns.roles import WEIGHT_COLUMN, Roles
from squashcli.numerics.families import Tweedie
from squashcli.options.stated import StatedRoles
from squashcli.options.table import Settings
from squashcli.reporting import Reporter
from squashcli.requests.table import OpenInput
from squashcli.requests.weights import require_totals, stated_weights, with_row_weights

_OF_ANY_MODEL = ("categorical", "missing", "missing_in", "fold_case", "knots")
_OF_ONE_MODEL = (
    "response", "family", "positive", "predictors", "exposure", "trials", "also", "match", "strata",
    "max_missing", "power", "impute",
)  # fmt: skip
# At the top of a config, these describe its first model and no further one.
_OF_FIRST_MODEL = ("family", "variance_power", "positive", "exposure", "trials", "power", "impute")


def declare(
    opened: OpenInput, stated: StatedRoles, reporter: Reporter, like: Roles | None = None
) -> Declaration:
    """The stated roles, over those that a squash was made with, or else over `like`."""
    made_with = opened.found.made_with
    if len(opened.found.sources) > 1:
        require_totals(opened)
    stored = _inherited(made_with, stated) if made_with else like or Roles()
    if further := stated.further:
        stored = replace(stored, family=further.family, exposure=further.exposure)
    roles = stated.over(stored)
    if made_with:  # its rows met its conditions, and it holds its derived columns
        where = tuple(dict.fromkeys([*made_with.where, *roles.where]))
        roles = replace(roles, where=where, derive=made_with.derive | roles.derive)
    wanted = stated_weights(stated, like.weight_kinds if like else {})
    roles = with_row_weights(roles, opened, stated, wanted, reporter)
    # As in the table, a column of weights is no predictor unless it is named as one.
    if not stated.roles.predictors:
        kept = tuple(name for name in roles.predictors if name not in roles.further_weights)
        roles = replace(roles, predictors=kept, ignore=(*roles.ignore, *roles.further_weights))
    return Declaration(roles, made_with)


def _inherited(made_with: Roles, stated: StatedRoles) -> Roles:
    """What a squash's roles say of the stated model."""
    family = stated.roles.family
    if stated.roles.response in (None, made_with.response):
        roles = made_with.only(*_OF_ANY_MODEL, *_OF_ONE_MODEL)
        return roles if family in (None, roles.family) else roles.cleared("positive")
    is_tweedie = isinstance(family, Tweedie) or (stated.variance_power and not family)
    return replace(
        made_with.only(*_OF_ANY_MODEL),
        ignore=tuple(name for name in made_with.weight_kinds if name != WEIGHT_COLUMN),
        family=made_with.family if is_tweedie else None,
    )


def for_one_model(opened: OpenInput, stated: StatedRoles, settings: Settings) -> StatedRoles:
    """A response that an --also declares brings that model's family, exposure and weights."""
    made_with, columns = opened.found.made_with, opened.columns
    declared = (*stated.roles.also, *(made_with.also if made_with else ()))
    taken = tuple(name for model in declared for name in model.columns if name in columns)
    further = next((model for model in declared if model.response == stated.roles.response), None)
    if further is None:
        if not isinstance(stated.over(made_with or Roles()).family, Tweedie):
            stated = stated.without("variance_power")  # it is that of an --also
    else:
        taken += tuple(name for name in settings.steps.declared if name in columns)
        if made_with and "weights" in stated.by_flag:
            further = replace(further, weights=None)
        if "weight_kind" in stated.by_flag and not stated.by_flag & {"weights", "also"}:
            further = replace(further, weight_kind=stated.roles.weight_kind)
            stated = stated.without("weight_kind") if further.weights else stated
        stated = replace(stated.without_config(*_OF_FIRST_MODEL), further=further)
    if not (made_with or stated.roles.predictors):
        stated = stated.stating(ignore=(*stated.roles.ignore, *taken))
    return stated.stating(also=())
