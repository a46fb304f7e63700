"""The link of a generalised linear model: how its linear predictor eta gives the mean mu."""

from __future__ import annotations

import enum
import math

import numpy as np

from squashcli.numerics.arrays import Floats

LARGEST_ETA = 200  # exp of it, and of twice it, is finite


class Link(enum.StrEnum):
    IDENTITY = "identity"
    LOG = "log"
    LOGIT = "logit"

    def mean(self, eta: Floats) -> Floats:
        if self is Link.LOGIT:
            return 1 / (1 + np.exp(np.minimum(-eta, 80)))  # finite in single precision too
        return np.exp(np.clip(eta, -LARGEST_ETA, LARGEST_ETA)) if self is Link.LOG else eta

    def eta(self, mu: Floats) -> Floats:
        if self is Link.IDENTITY:
            return mu
        return np.log(mu if self is Link.LOG else mu / (1 - mu))

    @property
    def bounds(self) -> tuple[float, float]:
        """The means that it can give lie strictly between these."""
        return (-math.inf if self is Link.IDENTITY else 0), (1 if self is Link.LOGIT else math.inf)

    def sql(self, eta: str) -> str:
        """The mean, from an expression in parentheses."""
        return {Link.LOG: f"exp{eta}", Link.LOGIT: f"1 / (1 + exp(-{eta}))"}.get(self, eta)
