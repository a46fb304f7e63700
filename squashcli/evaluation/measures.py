"""How well predictions fit: sums over rows that merge, and the measures that follow from them."""

from __future__ import annotations

from typing import Any

import numpy as np

from squashcli.evaluation.ranking import Ranked
from squashcli.models.model import with_first_class
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats

GROUPS = 10


def unit_deviance(family: str, y: Floats, eta: Floats) -> Floats:
    """(rows,): twice the loss, less that of a perfect prediction."""
    perfect: Floats | float = 0.0
    if family == "poisson":
        perfect = y[:, 0] * (1 - np.log(np.where(y[:, 0] > 0, y[:, 0], 1)))
    elif family == "gamma":
        perfect = 1 + np.log(y[:, 0])
    return 2 * (glm.loss(family, y, eta) - perfect)


def fit_sums(
    family: str, y: Floats, linear: Floats, offset: Floats, weights: Floats
) -> tuple[dict[str, Floats], Ranked]:
    """Sums for the measures, and (size, actual, expected) by prediction for the gains.

    With an exposure, rows rank by their rate and their size is the exposure. A multinomial's rank
    by the chance of their likeliest class, and `actual` counts where that class is right.
    """
    eta = linear + offset[:, None]
    mu = glm.mean(family, eta)
    sums = {"weight": weights.sum(), "deviance": weights @ unit_deviance(family, y, eta)}
    score, size, actual, expected = eta[:, 0], np.ones(len(y)), y[:, 0], mu[:, 0]
    if family in ("poisson", "gamma"):
        score, size = linear[:, 0], np.exp(offset)
    if family in ("binomial", "multinomial"):
        truth, chances = with_first_class(y), with_first_class(mu)
        is_right = truth.argmax(1) == chances.argmax(1)
        sums["errors"] = weights @ ~is_right
        if family == "multinomial":
            y, mu, score = truth, chances, chances.max(1)
            actual, expected = is_right, score
    sums |= {
        "squares": weights @ ((y - mu) ** 2).sum(1),
        "actual": weights @ y,
        "expected": weights @ mu,
        "negatives": (y < 0).sum(),
    }
    return sums, Ranked.of(score, np.c_[size, actual, expected] * weights[:, None])


def measures(family: str, sums: dict[str, Floats], ranked: Ranked) -> dict[str, Any]:
    weight, is_multinomial = sums["weight"], family == "multinomial"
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


def _gini(family: str, ranked: Ranked) -> float | None:
    """Twice the area between the gains curve and the diagonal; for two classes, 2 AUC - 1."""
    size, actual, _ = _from_the_top(ranked).T
    if family == "binomial":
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
