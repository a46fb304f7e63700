"""How well predictions fit: sums over rows that merge, and the measures that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.evaluation.ranking import Ranked
from squashcli.models.model import with_first_class
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Binomial, Family

GROUPS = 10
_NEARLY_ZERO = 1e-15  # stands for a score of 0, whose deviance would be infinite


@dataclass(frozen=True)
class Judged:
    deviances: Floats  # each row's, weighted; NaN for a row without a score
    sums: dict[str, Floats]  # for the measures
    ranked: Ranked  # (size, actual, expected) by prediction, for the gains
    amounts: Floats  # each row's weight, size, and then actual and expected in each class


def judge_eta(
    family: Family,
    y: Floats,
    linear: Floats,
    offset: Floats,
    weights: Floats,
    ranks: Floats | None = None,
) -> Judged:
    """With an exposure, rows rank by their rate and their size is the exposure.

    A multinomial's rank by the chance of their likeliest class, and `actual` counts where that
    class is right.
    """
    eta = linear + offset[:, None]
    mu = family.mean(eta)
    deviances = weights * family.deviance(y, eta)
    sums = {"weight": weights.sum(), "deviance": deviances.sum()}
    score, size, actual, expected = eta[:, 0], np.ones(len(y)), y[:, 0], mu[:, 0]
    if family.link == "log":
        score, size = linear[:, 0], np.exp(offset)
    if family.has_classes:
        truth, chances = with_first_class(y), with_first_class(mu)
        is_right = truth.argmax(1) == chances.argmax(1)
        sums["errors"] = weights @ ~is_right
        if family.is_multiclass:
            y, mu, score = truth, chances, chances.max(1)
            actual, expected = is_right, score
    sums |= {
        "squares": weights @ ((y - mu) ** 2).sum(1),
        "actual": weights @ y,
        "expected": weights @ mu,
        "negatives": (y < 0).sum(),
    }
    ranked = Ranked.of(
        score if ranks is None else ranks, np.c_[size, actual, expected] * weights[:, None]
    )
    return Judged(deviances, sums, ranked, np.c_[np.ones(len(y)), size, y, mu] * weights[:, None])


def judge_score(
    family: Family, y: Floats, score: Floats, offset: Floats, weights: Floats
) -> Judged:
    """A score is the predicted mean, exposure included. One that cannot be a mean still ranks."""
    at = np.flatnonzero(~np.isnan(score))
    mu, offset = score[at], offset[at] * (family.link == "log")
    low, high = {"log": (0, np.inf), "logit": (0, 1)}.get(family.link, (-np.inf, np.inf))
    eta = mu
    if not family.is_linear:
        inside = np.clip(mu, _NEARLY_ZERO, high - _NEARLY_ZERO)
        eta = np.log(inside if family.link == "log" else inside / (1 - inside))
    scored = judge_eta(
        family, y[at], (eta - offset)[:, None], offset, weights[at], mu / np.exp(offset)
    )
    deviances, amounts = np.full(len(y), np.nan), np.zeros((len(y), scored.amounts.shape[1]))
    deviances[at], amounts[at] = scored.deviances, scored.amounts
    counts = {"unscored": np.isnan(score).sum(), "outside": ((mu < low) | (mu > high)).sum()}
    return Judged(deviances, scored.sums | counts, scored.ranked, amounts)


def measures(family: Family, sums: dict[str, Floats], ranked: Ranked) -> dict[str, Any]:
    weight, is_multinomial = sums["weight"], family.is_multiclass
    has_curve = not (is_multinomial or sums["negatives"])
    gini, ks = _gini_and_ks(family, ranked) if has_curve else (None, None)
    found = {
        "deviance": sums["deviance"],
        "mean_deviance": sums["deviance"] / weight,
        "error_rate": sums["errors"] / weight if "errors" in sums else None,
        "mean_squared_error": sums["squares"] / weight,
        "gini": gini,
        "ks": ks,
        "actual_over_expected": None
        if is_multinomial
        else share_of(sums["actual"][0], sums["expected"][0]),
    }
    return dict.fromkeys(found) | {"gini": gini, "ks": ks} if sums.get("outside") else found


def share_of(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def _from_the_top(ranked: Ranked) -> Floats:
    return np.vstack([np.zeros(3), np.cumsum(ranked.sums[::-1], axis=0)])


def _gini_and_ks(family: Family, ranked: Ranked) -> tuple[float | None, float | None]:
    """Twice the area between the gains curve and the diagonal, and their largest distance.

    For two classes the curve is the ROC curve: 2 AUC - 1, and the Kolmogorov-Smirnov statistic.
    """
    size, actual, _ = _from_the_top(ranked).T
    if isinstance(family, Binomial):
        size = size - actual
    if not (size[-1] and actual[-1]):
        return None, None
    size, actual = size / size[-1], actual / actual[-1]
    return float(2 * np.trapezoid(actual, size) - 1), float(np.abs(actual - size).max())


def gains(ranked: Ranked, sums: dict[str, Floats]) -> list[dict[str, Any]]:
    """Groups of equal size, from the highest prediction down. Tied rows are shared out evenly."""
    size, *totals = _from_the_top(ranked).T
    shares = np.arange(GROUPS + 1) / GROUPS
    actual, expected = (np.interp(shares * size[-1], size, total) for total in totals)
    return [
        {
            "group": group,
            "share": shares[group],
            "actual": (actual[group] - actual[group - 1]) * GROUPS / size[-1],
            "expected": None
            if sums.get("outside")
            else (expected[group] - expected[group - 1]) * GROUPS / size[-1],
            "gain": None if sums["negatives"] else share_of(actual[group], actual[-1]),
        }
        for group in range(1, GROUPS + 1)
    ]
