"""The plot of a model: each term's effect, with its interval and its volume."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from squashcli.design.matrix import INTERCEPT
from squashcli.errors import UsageError
from squashcli.evaluation.rating import Rating, ratings
from squashcli.models.model import Model
from squashcli.reports.figures import BLUE, label
from squashcli.reports.panels import draw_volumes, name_groups, panels, set_title

_MOST_SERIES = 8


def plot_effects(path: str, model: Model) -> None:
    drawn = [r for r in ratings(model, lines_as_curves=True) if r.effect.term != INTERCEPT]
    if not drawn:
        raise UsageError(f"--plot: {model.name} has no term to draw.")
    scale = {"log": "Relativities", "identity": "Effects"}.get(model.family.link, "Odds ratios")
    legend = f"{scale} for {label(model.roles.response)}, with 95% intervals. Bars are volumes."
    with panels(path, len(drawn), legend) as all_axes:
        for axes, rating in zip(all_axes, drawn, strict=False):
            title = ", ".join(filter(None, [rating.class_name, rating.effect.term]))
            (_draw_levels if rating.effect.points is None else _draw_curves)(axes, title, rating)
            axes.axhline(float(rating.has_ratio), color="0.6", linewidth=0.8, zorder=1)


def _draw_levels(axes: Axes, title: str, rating: Rating) -> None:
    effect = rating.effect
    at = name_groups(axes, title, effect.levels, np.nan_to_num(effect.volumes))
    value, low, high = (values[at] for values in rating.on_scale())
    places = np.arange(len(at))
    axes.errorbar(places, value, [value - low, high - value], fmt="o", color=BLUE, ms=3.5, lw=1)
    draw_volumes(axes, places, effect.volumes[at])


def _draw_curves(axes: Axes, title: str, rating: Rating) -> None:
    effect, (value, low, high) = rating.effect, rating.on_scale()
    assert effect.points is not None
    series = np.array(effect.series or [""] * len(value))
    names = [*dict.fromkeys(series.tolist())]
    set_title(axes, title, _MOST_SERIES, len(names))
    for place, name in enumerate(names[:_MOST_SERIES]):
        at = np.flatnonzero((series == name) & ~np.isnan(effect.points))
        x, colour = effect.points[at], f"C{place}" if effect.series else BLUE
        axes.plot(x, value[at], color=colour, label=label(name, 20))
        axes.fill_between(x, low[at], high[at], color=colour, alpha=0.2, linewidth=0)
    if effect.is_date:  # matplotlib counts days from 1970 too
        axes.xaxis.set_major_locator(locator := AutoDateLocator())
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    if effect.series:
        axes.legend(fontsize=7)
    else:
        draw_volumes(axes, x, effect.volumes[at])
