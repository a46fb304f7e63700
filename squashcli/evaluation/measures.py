"""How well predictions fit: sums over rows that merge, and the measures that follow from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from squashcli.evaluation.ranking import Ranked
from squashcli.models.model import with_first_class
from squashcli.numerics.arrays import Floats
from squashcli.numerics.families import Binomial, Family

GROUPS = 10


def fit_sums(
    family: Family, y: Floats, linear: Floats, offset: Floats, weights: Floats
) -> tuple[dict[str, Floats], Ranked]:
    """Sums for the measures, and (size, actual, expected) by prediction for the gains.

    With an exposure, rows rank by their rate and their size is the exposure. A multinomial's rank
    by the chance of their likeliest class, and `actual` counts where that class is right.
    """
    eta = linear + offset[:, None]
    mu = family.mean(eta)
    sums = {"weight": weights.sum(), "deviance": weights @ family.deviance(y, eta)}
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
    return sums, Ranked.of(score, np.c_[size, actual, expected] * weights[:, None])


def measures(family: Family, sums: dict[str, Floats], ranked: Ranked) -> dict[str, Any]:
    weight, is_multinomial = sums["weight"], family.is_multiclass
    return {
        "deviance": sums["deviance"],
        "mean_deviance": sums["deviance"] / weight,
        "error_rate": sums["errors"] / weight if "errors" in sums else None,
        "mean_squared_error": sums["squares"] / weight,
        "gini": None if is_multinomial or sums["negatives"] else _gini(family, ranked),
        "actual_over_expected": None
        if is_multinomial
        else _ratio(sums["actual"][0], sums["expected"][0]),
    }


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def _from_the_top(ranked: Ranked) -> Floats:
    return np.vstack([np.zeros(3), np.cumsum(ranked.sums[::-1], axis=0)])


def _gini(family: Family, ranked: Ranked) -> float | None:
    """Twice the area between the gains curve and the diagonal; for two classes, 2 AUC - 1."""
    size, actual, _ = _from_the_top(ranked).T
    if isinstance(family, Binomial):
        size = size - actual
    return _ratio(2 * np.trapezoid(actual, size) - size[-1] * actual[-1], size[-1] * actual[-1])


def gains(ranked: Ranked, has_shares: bool) -> list[dict[str, Any]]:
    """Groups of equal size, from the highest prediction down. Tied rows are shared out evenly."""
    size, *totals = _from_the_top(ranked).T
    shares = np.arange(GROUPS + 1) / GROUPS
    actual, expected = (np.interp(shares * size[-1], size, own) for own in totals)
    return [
        {
            "group": group,
            "share": shares[group],
            "actual": (actual[group] - actual[group - 1]) * GROUPS / size[-1],
            "expected": (expected[group] - expected[group - 1]) * GROUPS / size[-1],
            "gain": _ratio(actual[group], actual[-1]) if has_shares else None,
        }
        for group in range(1, GROUPS + 1)
    ]
