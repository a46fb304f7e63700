"""The plots of `roc` and `evaluate`."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from squashcli.columns.spelling import readable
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
    has_shares = all(group["gain"] is not None for groups in gains.values() for group in groups)
    with new_figure(5.2 * (1 + has_shares), 4.8) as figure:
        *left, right = figure.subplots(1, 1 + has_shares, squeeze=False)[0]
        for (name, groups), dashes in zip(gains.items(), itertools.cycle(_DASHES)):
            column = {key: [group[key] for group in groups] for key in groups[0]}
            for axes in left:
                axes.plot([0, *column["share"]], [0, *column["gain"]], dashes, label=label(name))
            expected = np.array(column["expected"], float)  # none for a score that only ranks
            right.plot(expected, column["actual"], "o" + dashes, ms=4, label=label(name))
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


def plot_groups(path: str, groups: Sequence[dict[str, Any]]) -> None:
    """Actual over expected, in a panel for each column."""
    columns = list(dict.fromkeys(group["column"] for group in groups))
    with new_figure(8, 3.4 * len(columns)) as figure:
        for axes, column in zip(
            figure.subplots(len(columns), squeeze=False)[:, 0], columns, strict=True
        ):
            lines: dict[str, dict[str, float | None]] = {}
            for row in (group for group in groups if group["column"] == column):
                name = ", ".join(filter(None, [row["model"], row.get("class")]))
                lines.setdefault(name, {})[row["group"]] = row["actual_over_expected"]
            names = list(dict.fromkeys(name for line in lines.values() for name in line))
            for name, line in lines.items():
                axes.plot(np.array(list(map(line.get, names)), float), "o", ms=4, label=label(name))
            ticks = range(0, len(names), 1 + len(names) // 40)
            axes.set_xticks(
                ticks,
                [label(readable(names[at], True), 14) for at in ticks],
                rotation=60,
                ha="right",
            )
            axes.axhline(1, **_GUIDE)
            axes.set(title=label(column), ylabel="Actual over expected")
            axes.legend()
        save_figure(figure, path)
