"""Owen's preparation (2000, section 3), chosen from the exact sums."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from squashcli.columns.classes import Outcome
from squashcli.columns.roles import Roles
from squashcli.errors import UsageError
from squashcli.sums.exact import POWERS, Sums, ratio


@dataclass(frozen=True)
class Preparation:
    dropped: tuple[str, ...] = ()
    powers: dict[str, float] = field(default_factory=dict)  # those that are not 1
    fills: dict[str, float] = field(default_factory=dict)  # for a gap, after the power

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Preparation:
        powers, fills = ({k: float(v) for k, v in stored[n].items()} for n in ("powers", "fills"))
        return cls(tuple(map(str, stored["dropped"])), powers, fills)


def prepare(sums: Sums, roles: Roles, outcome: Outcome) -> Preparation:
    dropped = _too_sparse(sums, roles)
    if not (roles.power or roles.impute):
        return Preparation(dropped)
    if len(outcome.classes) != 2:
        raise UsageError("--power and --impute need a response with two classes.")
    sums = sums.regroup([outcome.name_of(name) for name in sums.classes])
    pair = [sums.classes.index(name) for name in outcome.classes]
    present, first, _ = sums.by_class()
    powers, fills = {}, {}
    for place, name in enumerate(sums.numbers):
        if name not in roles.predictors or name in dropped or not sums.has_values(name):
            continue
        weight = present[pair, place]
        means = sums.centre[place] + ratio(first[pair, place], weight)
        # A negative number has no fractional power, and an even one would lose its sign.
        if sums.powers is not None and sums.low[place] >= 0 and weight.all():
            _, by_power, squares = np.moveaxis(sums.powers[pair, place], -1, 0)
            best = _best_power(weight, by_power, squares)
            means = by_power[:, best]
            if POWERS[best] != 1:
                powers[name] = POWERS[best]
        if roles.impute and weight.any():
            fills[name] = float(means[weight > 0].mean())
    return Preparation(dropped, powers, fills)


def _best_power(weight: np.ndarray, means: np.ndarray, squares: np.ndarray) -> int:
    """Maximise |mean_1 - mean_0| / sqrt(var_1 / n_1 + var_0 / n_0); a tie keeps the power 1."""
    with np.errstate(all="ignore"):
        separation = np.abs(means[1] - means[0]) / np.sqrt((squares.T / weight**2).sum(1))
    separation = np.where(np.isfinite(separation), separation, -1)
    best, plain = int(separation.argmax()), POWERS.index(1)
    return best if separation[best] > separation[plain] * (1 + 1e-9) else plain


def _too_sparse(sums: Sums, roles: Roles) -> tuple[str, ...]:
    if roles.max_missing is None:
        return ()
    total = sums.weight.sum()
    absent = dict(zip(sums.numbers, total - sums.by_class()[0].sum(0), strict=True))
    for name, levels in sums.levels.items():
        absent[name] = levels.weight[:, [level is None for level in levels.names]].sum()
    return tuple(name for name in roles.predictors if absent[name] > roles.max_missing * total)
