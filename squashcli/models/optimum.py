"""What a GLM's fit is to estimate, and what it has found."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from squashcli.models.aliasing import Columns
from squashcli.models.layout import Layout
from squashcli.models.reading import Reading
from squashcli.models.tally import References, Tally
from squashcli.models.uncertainty import Sampling
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.families import Family
from squashcli.numerics.gram import Inverse
from squashcli.numerics.newton import Penalty, Totals
from squashcli.numerics.shrinkage import freedom


@dataclass(frozen=True, kw_only=True)
class Estimand:
    """What is to be estimated, beside the rows and their terms."""

    l1: float = 0.0
    l2: float = 0.0
    references: References = References()  # noqa: RUF009
    found_labels: frozenset[str] = frozenset()  # see `first_reading`
    sampling: Sampling = Sampling("none")  # noqa: RUF009

    @property
    def is_penalised(self) -> bool:
        return bool(self.l1 or self.l2)


@dataclass(frozen=True, kw_only=True)
class Optimum:
    """All in the columns of the reading's layout."""

    reading: Reading
    columns: Columns
    beta: Floats
    totals: Totals
    loading: Floats  # what the penalties add to the Hessian's diagonal
    is_free: Mask  # the coefficients that the bread covers
    is_separated: Mask
    level_sd: dict[str, float]
    distance: float  # a bound, in standard errors
    reads: int

    @property
    def layout(self) -> Layout:
        return self.reading.layout

    @property
    def family(self) -> Family:
        return self.layout.encoding.family

    @functools.cached_property
    def bread(self) -> Inverse:
        return self.totals.hessian.inverse(self.loading, self.is_free)

    @functools.cached_property
    def parameters(self) -> float:
        """A shrunk level counts by its degrees of freedom."""
        count = int(self.layout.for_classes(self.columns.is_kept).sum())
        if not (groups := [*self.layout.shrunk().values()]):
            return count
        at = np.concatenate(groups)
        return count - len(at) + freedom(self.bread.covariance().variances, self.loading)[at].sum()


def stated_penalty(layout: Layout, tally: Tally, estimand: Estimand) -> Penalty:
    sd = layout.for_classes(tally.sd())
    return Penalty(estimand.l2 * sd**2, estimand.l1 * sd if estimand.l1 else None)
