"""The plots of `roc` and `evaluate`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from squashcli.evaluation.curves import Curve
from squashcli.reports.figures import label, new_figure, save_figure

_DASHES = ("-", "--", "-.", ":")  # curves often lie on one another
_GUIDE: Any = {"color": "0.6", "linewidth": 0.8, "zorder": 1}


def plot_roc(path: str, curves: Mapping[str, Curve], title: str) -> None:
    with new_figure(6.0, 5.8) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], **_GUIDE)
        for (name, curve), dashes in zip(curves.items(), itertools.cycle(_DASHES)):
            axes.plot(curve.fpr, curve.tpr, dashes, label=f"{label(name, 36)}, AUC {curve.auc:.4f}")
        axes.set(xlabel="False-positive rate", ylabel="True-positive rate", aspect="equal")
        axes.set(title=label(title, 60), xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        axes.legend(loc="lower right")
        save_figure(figure, path)


def plot_gains(
    path: str, gains: Mapping[str, Sequence[dict[str, Any]]], what: str, exposure: str | None
) -> None:
    """Each model's groups of rows, from the highest prediction down."""
    size = "the table" if exposure is None else label(exposure, 20)
    rate = label(what, 28) + ("" if exposure is None else f" per {size}")
    has_shares = all(group["gain"] is not None for own in gains.values() for group in own)
    with new_figure(5.2 * (1 + has_shares), 4.8) as figure:
        *left, right = figure.subplots(1, 1 + has_shares, squeeze=False)[0]
        for (name, groups), dashes in zip(gains.items(), itertools.cycle(_DASHES)):
            column = {key: [group[key] for group in groups] for key in groups[0]}
            for axes in left:
                axes.plot([0, *column["share"]], [0, *column["gain"]], dashes, label=label(name))
            right.plot(column["expected"], column["actual"], "o" + dashes, ms=4, label=label(name))
        for axes in left:
            axes.plot([0, 1], [0, 1], **_GUIDE)
            axes.set(title="Gains", xlabel=f"Share of {size}, highest predictions first")
            axes.set(ylabel=f"Share of {label(what)}")
        corner = right.get_xlim()[0]
        right.axline((corner, corner), slope=1, **_GUIDE)
        right.set(title="Actual against expected, by group", xlabel=f"Expected {rate}")
        right.set(ylabel=f"Actual {rate}")
        right.legend(loc="upper left")
        save_figure(figure, path)
