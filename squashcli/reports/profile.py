"""The plots and the page of `profile`, and the one-way plot that a squash's report shares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from squashcli.columns.spelling import readable
from squashcli.evaluation.drift import Drift
from squashcli.reports import page
from squashcli.reports.figures import BLUE, GREY, label, new_figure, save_figure

Records = Sequence[Mapping[str, Any]]
MOST_PLOTS = 60
PANEL = (4.4, 3.2)
_MOST_GROUPS = 25
_TABLES = ("columns", "groups", "shares")
_INK = "#39424e"


def draw_one_way(axes: Axes, name: str, groups: Records, table: Records | None = None) -> None:
    """Bars for the weight, and the mean response with two errors, beside any of the `table`."""
    base = table or groups
    at = _heaviest(axes, name, base, [row["weight"] for row in base])
    shares = np.array([row["weight"] for row in base]) / sum(row["weight"] for row in base)
    found = {row["group"]: row for row in groups}
    mean, error = (
        np.array([found.get(base[i]["group"], {}).get(key) for i in at], float)
        for key in ("response_mean", "squash_error")
    )
    bars = axes if np.isnan(mean).all() else axes.twinx()
    bars.bar(range(len(at)), shares[at], color=GREY, alpha=0.6)
    bars.yaxis.set_major_formatter(PercentFormatter(1, 0))
    if bars is axes:
        return
    bars.set(ylim=(0, 3 * shares.max()), yticks=[])
    axes.set_zorder(1)
    axes.patch.set_visible(False)
    if table:
        whole = np.array([table[i]["response_mean"] for i in at], float)
        axes.plot(whole, "_", color=_INK, markersize=11, markeredgewidth=1.6)
    axes.errorbar(range(len(at)), mean, 2 * np.nan_to_num(error), fmt="o", color=BLUE, ms=3.5, lw=1)
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _draw_drift(axes: Axes, name: str, drift: Drift) -> None:
    groups = [{"group": group} for group in drift.names]
    at = _heaviest(axes, f"{label(name, 26)}, PSI {drift.psi:.3g}", groups, drift.shares.max(1))
    axes.bar(range(len(at)), drift.shares[at, 1], color=GREY)
    axes.plot(drift.shares[at, 0], "o", color=BLUE, markersize=4, clip_on=False)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))


def _heaviest(axes: Axes, title: str, groups: Records, weights: Any) -> np.ndarray:
    """Labels the axes, and returns the places of as many groups as fit."""
    at = np.sort(np.argsort(-np.asarray(weights), kind="stable")[:_MOST_GROUPS])
    part = f" ({len(at)} of {len(groups):,})" if len(at) < len(groups) else ""
    axes.set_title(label(title, 40 - len(part)) + part, fontsize=10, loc="left", fontweight="bold")
    names = [label(readable(groups[place]["group"], is_brief=True), 14) for place in at]
    axes.set_xticks(range(len(at)), names, rotation=60, ha="right", rotation_mode="anchor")
    axes.tick_params(labelsize=7)
    axes.grid(False, axis="x")
    return at


def show_profile(
    plot: str | None,
    report: str | None,
    name: str,
    summary: dict[str, Any],
    drifts: Mapping[str, Drift],
    warnings: Sequence[str],
) -> None:
    columns = summary["columns"]
    groups: dict[str, list[dict[str, Any]]] = {row["column"]: [] for row in columns}
    for group in summary["groups"]:
        groups[group["column"]].append(group)
    drawn = list(groups)[:MOST_PLOTS]

    def draw(axes: Axes, column: str) -> None:
        if column in drifts:
            _draw_drift(axes, column, drifts[column])
        else:
            draw_one_way(axes, column, groups[column])

    def parts() -> Iterator[str]:
        yield from map(page.warning, warnings)
        yield page.facts({k: v for k, v in summary.items() if k not in _TABLES})
        yield page.table(columns)
        yield page.paragraph(_legend(summary, len(drawn), len(groups)))
        for column, records in groups.items():
            yield page.heading(column)
            if column in drawn:
                with new_figure(*PANEL) as figure:
                    draw(figure.subplots(), column)
                    yield page.image(figure, f"The groups of {column}")
            if column in drifts:
                yield _group_table(drifts[column].records())
            yield _group_table(records)

    if plot:
        across = min(len(drawn), max(3, math.ceil(len(drawn) ** 0.5)))
        down = math.ceil(len(drawn) / across)
        with new_figure(PANEL[0] * across, PANEL[1] * down + 0.4) as figure:
            figure.suptitle(_legend(summary, len(drawn), len(groups)), fontsize=9, wrap=True)
            for place, column in enumerate(drawn, 1):
                draw(figure.add_subplot(down, across, place), column)
            save_figure(figure, plot)
    if report:
        page.write_page(report, f"A profile of {name}", parts())


def _group_table(groups: Records) -> str:
    rows = [{**group, "group": readable(group["group"])} for group in groups]
    return page.table([{k: v for k, v in row.items() if k != "column"} for row in rows])


def _legend(summary: dict[str, Any], drawn: int, count: int) -> str:
    text = "Bars are the groups' weights."
    if summary["against"]:
        text = f"Dots are the groups' shares, and bars those in {label(summary['against'])}."
    elif summary["response"]:
        per = f" per {label(summary['exposure'])}" if summary["exposure"] else ""
        text += f" Dots are the mean of {label(summary['response'])}{per}, with 2 squash errors."
    return text + (f" The first {drawn} of {count} columns are drawn." if drawn < count else "")
