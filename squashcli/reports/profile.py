"""The plots and the page of `profile`, and the one-way plot that a squash's report shares."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from squashcli.columns.spelling import readable
from squashcli.evaluation.drift import Drift
from squashcli.reports import page
from squashcli.reports.figures import BLUE, GREY, label, new_figure
from squashcli.reports.panels import (
    MOST_PLOTS,
    PANEL,
    draw_volumes,
    left_undrawn,
    name_groups,
    panels,
)

Records = Sequence[Mapping[str, Any]]
_TABLES = ("columns", "groups", "shares")
_INK = "#39424e"


def draw_one_way(axes: Axes, name: str, groups: Records, table: Records | None = None) -> None:
    """Bars for the weight, and the mean response with two errors, beside any of the `table`."""
    base = table or groups
    shares = np.array([row["weight"] for row in base]) / sum(row["weight"] for row in base)
    at = name_groups(axes, name, [row["group"] for row in base], shares)
    found = {row["group"]: row for row in groups}
    mean, error = (
        np.array([found.get(base[i]["group"], {}).get(key) for i in at], float)
        for key in ("response_mean", "squash_error")
    )
    if np.isnan(mean).all():
        _draw_shares(axes, shares[at])
        return
    draw_volumes(axes, np.arange(len(at)), shares[at])
    if table:
        whole = np.array([table[i]["response_mean"] for i in at], float)
        axes.plot(whole, "_", color=_INK, markersize=11, markeredgewidth=1.6)
    axes.errorbar(range(len(at)), mean, 2 * np.nan_to_num(error), fmt="o", color=BLUE, ms=3.5, lw=1)
    axes.yaxis.set_major_locator(MaxNLocator(5))


def _draw_drift(axes: Axes, name: str, drift: Drift) -> None:
    title = f"{label(name, 26)}, PSI {drift.psi:.3g}"
    at = name_groups(axes, title, drift.names, drift.shares.max(1))
    _draw_shares(axes, drift.shares[at, 1])
    axes.plot(drift.shares[at, 0], "o", color=BLUE, markersize=4, clip_on=False)


def _draw_shares(axes: Axes, shares: np.ndarray) -> None:
    axes.bar(range(len(shares)), shares, color=GREY)
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))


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
        yield page.paragraph(_legend(summary) + left_undrawn(len(groups)))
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
        with panels(plot, len(groups), _legend(summary)) as all_axes:
            for axes, column in zip(all_axes, drawn, strict=True):
                draw(axes, column)
    if report:
        page.write_page(report, f"A profile of {name}", parts())


def _group_table(groups: Records) -> str:
    rows = [{**group, "group": readable(group["group"])} for group in groups]
    return page.table([{k: v for k, v in row.items() if k != "column"} for row in rows])


def _legend(summary: dict[str, Any]) -> str:
    text = "Bars are the groups' weights."
    if summary["against"]:
        text = f"Dots are the groups' shares, and bars those in {label(summary['against'])}."
    elif summary["response"]:
        per = f" per {label(summary['exposure'])}" if summary["exposure"] else ""
        text += f" Dots are the mean of {label(summary['response'])}{per}, with 2 squash errors."
    return text
