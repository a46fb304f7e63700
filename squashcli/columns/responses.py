"""The declared models' responses, as arrays."""

from __future__ import annotations

import numpy as np

from squashcli import limits
from squashcli.columns.classes import Outcome, in_order
from squashcli.columns.frame import Frame
from squashcli.columns.roles import FurtherModel, Roles
from squashcli.errors import DataError, quote
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import BINOMIAL, GAUSSIAN, MULTINOMIAL, POISSON, Family
from squashcli.numerics.response import Response


def responses(frame: Frame, roles: Roles, outcome: Outcome) -> list[Response]:
    """Return the responses of --response and then --also. The priors omit the rows' weights."""
    if outcome.family is None:
        return []
    y, offset = outcome.targets(frame, roles), frame.offset(roles)
    first = _response(outcome.family, y, offset, frame.prior(roles))
    return [first, *(_further(frame, model) for model in roles.also)]


def _response(family: Family, y: Floats, offset: Floats, prior: Floats) -> Response:
    is_known = ~np.isnan(y).any(1) & ~np.isnan(offset) & (prior > 0) & ~family.is_outside(y).any(1)
    if is_known.all():
        return Response(family, y, offset, prior)
    y = np.where(is_known[:, None], y, family.placeholder)
    return Response(family, y, np.where(is_known, offset, 0), np.where(is_known, prior, 0))


def _further(frame: Frame, model: FurtherModel) -> Response:
    """Without a family, it is inferred as that of --response is, from the rows at hand."""
    offset = np.log(frame.numbers[model.exposure]) if model.exposure else np.zeros(frame.size)
    prior = frame.numbers[model.weights] if model.weights else np.ones(frame.size)
    if model.response in frame.labels:
        labels = frame.labels[model.response]
        codes = labels.lookup(in_order(filter(None, labels.names)))
        y = np.where(codes < 0, np.nan, codes)
    else:
        y = frame.numbers[model.response]
    values = np.unique(y[~np.isnan(y)])
    family = model.family or (POISSON if model.exposure else None)
    if family is None and len(values) != 2 and model.response not in frame.labels:
        family = GAUSSIAN
    if family and not family.has_classes:
        return _response(family, y[:, None], offset, prior)
    if len(values) > (2 if family == BINOMIAL else limits.CLASSES):
        raise DataError(
            f"--also: {quote(model.response)} has {len(values):,} values, too many for classes."
        )
    indicators = np.where(np.isnan(y)[:, None], np.nan, y[:, None] == values[1:])
    return _response(MULTINOMIAL if len(values) > 2 else BINOMIAL, indicators, offset, prior)
