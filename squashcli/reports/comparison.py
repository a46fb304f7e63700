"""The plots and the page of `compare`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from squashcli.reports import page
from squashcli.reports.figures import new_figure, save_figure

Record = dict[str, Any]
_TITLES = {
    "gain": "Gain: random rows that one row is worth",
    "distance": "Distance from the table's coefficients",
    "excess_loss": "Loss beyond that of the table's fit",
    "auc": "AUC",
    "loss": "Loss (mean deviance)",
}
_MEANINGS = {
    "gain": "How many randomly sampled rows one row of the squash is worth to this model.",
    "distance": "From the table's coefficients: Euclidean, with numeric columns standardised.",
    "excess loss": "The mean deviance on the table, less that of the table's own fit.",
    "loss, AUC": "On the rows held out, if there are any, and else on the table.",
    "enough": "The gain is at least N/n: the squash's fit is nearer to the table's than that is"
    " to the truth, so more gain no longer matters.",
}
_GUIDE: Any = {"color": "0.3", "linestyle": "--", "linewidth": 1}


def show_comparison(
    plot: str | None, report: str | None, summary: Record, runs: list[Record], warnings: list[str]
) -> None:
    with new_figure(10, 7.2) as figure:
        _draw(figure, summary, runs)
        if plot:
            save_figure(figure, plot)
        if report:
            parts = [
                *map(page.warning, warnings),
                *(page.paragraph(_verdict(*pair)) for pair in summary["smallest_enough"].items()),
                page.heading(f"Medians over {summary['seeds']} seeds"),
                page.table(summary["medians"]),
                page.facts(_MEANINGS),
                page.heading("Plots"),
                page.paragraph("A dot is one seed, and a line joins the medians."),
                page.image(figure, "Gain, distance, loss and AUC against the size of the squash"),
                page.heading("The table and the model"),
                page.facts(
                    {k: v for k, v in summary.items() if k not in ("medians", "smallest_enough")}
                ),
            ]
            page.write_page(report, f"Squashes of {summary['rows']:,} rows, compared", parts)


def _verdict(method: str, rows: int | None) -> str:
    if rows is None:
        return f"With {method}, none of these sizes is enough for this model."
    return f"With {method}, {rows:,} rows are enough for this model."


def _draw(figure: Figure, summary: Record, runs: list[Record]) -> None:
    figure.set_layout_engine("constrained", h_pad=0.1, w_pad=0.1)
    last = "loss" if summary["table_auc"] is None else "auc"
    sizes = sorted({cell["rows"] for cell in summary["medians"]})
    span = np.array([sizes[0] / 1.25, sizes[-1] * 1.25])
    panels = dict(zip([*list(_TITLES)[:3], last], figure.subplots(2, 2).flat, strict=True))
    for measure, axes in panels.items():
        for place, method in enumerate(summary["smallest_enough"]):
            for records, style in ((runs, {"ls": "", "alpha": 0.35}), (summary["medians"], {})):
                found = [record for record in records if record["method"] == method]
                # A failure has no value, and a whole table's zero has no place on a log axis.
                points = [r["rows"] for r in found], [r[measure] or np.nan for r in found]
                name = method if measure == "gain" and not style else None
                axes.plot(*points, marker="o", ms=4, color=f"C{place}", label=name, **style)
        axes.set(title=_TITLES[measure], xlabel="Rows in the squash", xscale="log", xlim=span)
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
    enough = (summary["total_weight"] or summary["rows"]) / span
    panels["gain"].plot(span, enough, label="enough: N/n", **_GUIDE)
    panels[last].axhline(
        summary[f"table_{last}"], label="the table's fit", **_GUIDE | {"linestyle": ":"}
    )
    panels[last].ticklabel_format(axis="y", useOffset=False)
    for measure in list(panels)[:3]:
        _log_axis(panels[measure], [run[measure] for run in runs])
    figure.legend(loc="outside upper center", ncols=5)


def _log_axis(axes: Axes, values: Sequence[float | None]) -> None:
    if not any(values):
        return
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 100 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
    axes.yaxis.set_minor_locator(NullLocator())
