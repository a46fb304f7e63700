"""Small plots side by side, one for each column or term."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from squashcli.columns.spelling import readable
from squashcli.numerics.arrays import Floats, Ints
from squashcli.reports.figures import GREY, label, new_figure, save_figure

MOST_PLOTS = 60
PANEL = (4.4, 3.2)
_MOST_GROUPS = 25


@contextlib.contextmanager
def panels(path: str, count: int, legend: str) -> Iterator[list[Axes]]:
    """Yields the axes of as many panels as fit, and then saves the figure."""
    legend, count = legend + left_undrawn(count), min(count, MOST_PLOTS)
    across = min(count, max(3, math.ceil(count**0.5)))
    down = math.ceil(count / across)
    with new_figure(PANEL[0] * across, PANEL[1] * down + 0.4) as figure:
        figure.suptitle(legend, fontsize=9, wrap=True)
        yield [figure.add_subplot(down, across, place + 1) for place in range(count)]
        save_figure(figure, path)


def left_undrawn(count: int) -> str:
    return f" The first {MOST_PLOTS} of {count} are drawn." if count > MOST_PLOTS else ""


def set_title(axes: Axes, title: str, drawn: int, count: int) -> None:
    part = f" ({drawn} of {count:,})" if drawn < count else ""
    axes.set_title(label(title, 40 - len(part)) + part, fontsize=10, loc="left", fontweight="bold")
    axes.tick_params(labelsize=7)


def name_groups(axes: Axes, title: str, names: Sequence[str], weights: Floats) -> Ints:
    """Labels the axes with the heaviest groups that fit, and returns their places."""
    at = np.sort(np.argsort(-weights, kind="stable")[:_MOST_GROUPS])
    ticks = [label(readable(names[place], is_brief=True), 14) for place in at]
    axes.set_xticks(range(len(at)), ticks, rotation=60, ha="right", rotation_mode="anchor")
    axes.grid(False, axis="x")
    set_title(axes, title, len(at), len(names))
    return at


def draw_volumes(axes: Axes, x: Floats | Ints, volumes: Floats) -> None:
    """Low bars behind whatever the axes hold."""
    if not np.nansum(volumes) > 0:
        return
    steps = np.diff(x) if len(x) > 1 else np.ones(1)
    widths = 0.8 * np.minimum(np.r_[steps[0], steps], np.r_[steps, steps[-1]])[: len(x)]
    bars = axes.twinx()
    bars.bar(x, volumes, widths, color=GREY, alpha=0.6)
    bars.set(ylim=(0, 3 * np.nanmax(volumes)), yticks=[])
    axes.set_zorder(1)
    axes.patch.set_visible(False)
