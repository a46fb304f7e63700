"""The rating table: each term's effect at each of its levels, with its volume and its interval."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.spelling import is_spline_basis
from squashcli.errors import UsageError
from squashcli.evaluation.effects import Effect, effects
from squashcli.models.model import Linear, Model
from squashcli.numerics.arrays import Floats

_BATCH = 256  # rows whose covariance is formed at once, so that a long label needs no dense one


@dataclass(frozen=True, kw_only=True)
class Rating:
    effect: Effect
    class_name: str | None  # of a multinomial model
    estimates: Floats
    margins: Floats  # half the 95% interval
    has_ratio: bool

    def on_scale(self) -> tuple[Floats, Floats, Floats]:
        """The values and the ends of their intervals: as ratios, where the link has them."""
        values = self.estimates + np.array([[0], [-1], [1]]) * self.margins
        values[0] = self.estimates
        with np.errstate(over="ignore"):
            value, low, high = np.exp(values) if self.has_ratio else values
        return value, low, high


def ratings(model: Model, lines_as_curves: bool = False) -> list[Rating]:
    if not isinstance(model.rule, Linear):
        raise UsageError(
            f"{model.name} is {model.learner}, and only a glm or lda has an effect for each term."
        )
    found, is_multiclass = effects(model, lines_as_curves), model.family.is_multiclass
    return [
        Rating(
            effect=effect,
            class_name=model.outcome.classes[1 + response] if is_multiclass else None,
            estimates=(effect.factors * beta[effect.columns]).sum(1) + 0.0,
            margins=_margins(model, effect, response),
            has_ratio=not (model.family.is_linear or is_spline_basis(effect.term)),
        )
        for response, beta in enumerate(model.rule.beta.T)
        for effect in found
    ]


def _margins(model: Model, effect: Effect, response: int) -> Floats:
    margins = []
    for start in range(0, len(effect.levels), _BATCH):
        columns, factors = (x[start : start + _BATCH] for x in (effect.columns, effect.factors))
        used = np.unique(columns)
        contrasts = np.zeros((len(columns), len(used)))
        np.add.at(
            contrasts, (np.indices(columns.shape)[0], np.searchsorted(used, columns)), factors
        )
        margins.append(model.margins(used, contrasts, response))
    return np.concatenate(margins)


def rating_table(model: Model) -> pa.Table:
    return pa.concat_tables(map(_rows, ratings(model)))


def _rows(rating: Rating) -> pa.Table:
    effect, (value, low, high) = rating.effect, rating.on_scale()
    count = len(effect.levels)
    texts = {"term": [effect.term] * count, "level": effect.levels}
    if rating.class_name is not None:
        texts = {"class": [rating.class_name] * count} | texts
    ratio = value if rating.has_ratio else np.full(count, np.nan)
    numbers = {
        "weight": effect.volumes,
        "estimate": rating.estimates,
        "ratio": ratio,
        "low": low,
        "high": high,
    }
    return pa.table(texts | {k: pa.array(v, mask=~np.isfinite(v)) for k, v in numbers.items()})
