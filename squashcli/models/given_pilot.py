"""--pilot: a fitted model whose residuals the pass sums."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import Frame
from squashcli.columns.responses import responses
from squashcli.columns.roles import Roles
from squashcli.errors import UsageError, listing, quote
from squashcli.models.model import Model
from squashcli.numerics.arrays import Floats
from squashcli.scan.batch import Batch
from squashcli.sums.pilot import GIVEN, GivenPilot, column_keys, weighted_residuals

_LARGEST_ETA = 40  # of a log or logit link, so that no wild row swamps the sums


@dataclass(frozen=True)
class _ModelResiduals:
    model: Model
    roles: Roles  # of the pass

    def __call__(self, batch: Batch, frame: Frame) -> dict[str, Floats]:
        model, roles = self.model, dataclasses.replace(self.roles, also=())
        predictors = dataclasses.replace(
            model.roles, response=None, exposure=None, weights=None, trials=None, also=(), strata=()
        )
        eta = model.linear(batch.frame(predictors).take(batch.training))
        if not model.family.is_linear:
            eta = eta.clip(-_LARGEST_ETA, _LARGEST_ETA)
        response = responses(frame, roles, model.outcome)[0]
        values = np.nan_to_num(weighted_residuals(model.family, response, eta))
        return dict(zip(column_keys(GIVEN, 0, values.shape[1]), values.T, strict=True))


def given_pilot(model: Model, columns: list[str], roles: Roles) -> GivenPilot:
    """Refuses a model of something else than these roles declare."""

    def refuse(cause: str) -> UsageError:
        return UsageError(f"--pilot {model.name} does not suit this run: {cause}.")

    for role in ("response", "exposure", "trials"):
        theirs, ours = (getattr(side, role) for side in (model.roles, roles))
        if theirs != ours:
            theirs, ours = (quote(name) if name else "none" for name in (theirs, ours))
            raise refuse(f"its --{role} is {theirs}, and here it is {ours}")
    if lacking := [name for name in model.roles.term_columns if name not in columns]:
        raise refuse(f"it needs the column {listing(lacking)}")
    family = roles.family
    if family is None and roles.response not in roles.labels:
        is_alike = model.family.is_linear or model.family.is_binary
    elif family is None or family.has_classes:
        is_alike = model.family.has_classes
    else:
        is_alike = model.family.link == family.link and not model.family.has_classes
    if not is_alike:
        raise refuse(f"its family is {model.family.name}. Pass the same --family to both")
    return _ModelResiduals(model, roles)
