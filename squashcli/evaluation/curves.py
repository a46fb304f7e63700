"""The ROC curve, from each class's weight by score."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.evaluation.ranking import Ranked
from squashcli.numerics.arrays import Floats

OWEN_RATES = (0.01, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Curve:
    """A row counts as positive when its score is at least the threshold."""

    threshold: Floats  # falling, from infinity
    fpr: Floats
    tpr: Floats

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.tpr, self.fpr))

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic between the two classes' scores."""
        return float(np.abs(self.tpr - self.fpr).max())

    def height(self, rate: float) -> float:
        """The true-positive rate at a false-positive rate; on a step, its top."""
        last = int(np.searchsorted(self.fpr, rate + 1e-12, "right")) - 1
        return float(np.interp(rate, self.fpr[last : last + 2], self.tpr[last : last + 2]))


def roc_curve(negatives: Ranked, positives: Ranked) -> Curve:
    """The curve omits the points within a level or upright stretch, which add nothing."""
    scores = np.r_[negatives.scores, positives.scores]
    weights = np.zeros((len(scores), 2))
    count = len(negatives.scores)
    weights[:count, 0], weights[count:, 1] = negatives.sums[:, 0], positives.sums[:, 0]
    both = Ranked.of(scores, weights)
    rates = np.vstack([[0, 0], np.cumsum(both.sums[::-1], axis=0)])
    rates /= rates[-1]
    is_corner = np.r_[True, (rates[2:] != rates[:-2]).all(1), True]
    return Curve(np.r_[np.inf, both.scores[::-1]][is_corner], *rates[is_corner].T)
