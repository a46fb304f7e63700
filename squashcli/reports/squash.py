"""The report on a squash: what is off, the response by predictor, weights and distributions."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.ticker import MaxNLocator, PercentFormatter

from squashcli import limits
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.errors import listing
from squashcli.evaluation.distributions import Shares, level_shares, number_shares
from squashcli.evaluation.response_curves import ResponseCurve, response_curves
from squashcli.numerics.arrays import Floats
from squashcli.reports import page
from squashcli.reports.figures import BLUE, GREY, label, new_figure
from squashcli.reports.panels import MOST_PLOTS, PANEL
from squashcli.reports.profile import draw_one_way
from squashcli.squashing.squash import Squash
from squashcli.sums.moments import Moments
from squashcli.tables.storage.arrow_types import decoded, is_number, is_text


def write_squash_report(
    path: str, moments: Moments, squash: Squash, summary: dict[str, Any]
) -> None:
    title = f"A squash of {moments.rows:,} rows into {len(squash.weights):,}"
    shown = {key: value for key, value in summary.items() if key not in ("warnings", "off")}
    curves = response_curves(moments, squash)
    parts = [
        *_what_is_off(summary, curves),
        *_response(moments, curves),
        page.heading("Summary"),
        page.facts(shown),
        *_weights(squash.weights, summary),
        *_columns(moments, squash),
    ]
    page.write_page(path, title, parts)


def _what_is_off(summary: dict[str, Any], curves: list[ResponseCurve]) -> Iterator[str]:
    yield page.heading("What is off")
    yield from map(page.warning, summary["warnings"])
    if off := summary["off"]:
        yield page.paragraph("These means differ from the table's, overall or within a class.")
        yield page.table([{"column": k, "standard_deviations": miss} for k, miss in off.items()])
    elif not summary["warnings"]:
        yield page.paragraph("No predictor's mean is off, and there were no warnings.")
    if curves:
        worst = curves[0]
        yield page.paragraph(
            f"The response by band or level is furthest off for {worst.column}: in a typical group,"
            f" by {worst.typical_gap:.1%} of the mean response. Finer groups, and"
            " crossings of them, are further off. `fit` and `profile` give a squash_error for each."
        )


def _response(moments: Moments, curves: list[ResponseCurve]) -> Iterator[str]:
    if not curves:
        return
    yield page.heading("The response by predictor")
    roles, classes = moments.roles, moments.outcome.classes
    what = f"share of {roles.response} = {classes[1]}" if classes else f"mean of {roles.response}"
    per = f" per {roles.exposure or roles.trials}" if roles.exposure or roles.trials else ""
    yield page.paragraph(
        f"Dashes are the table's {what}{per}, and dots the squash's, with two"
        " errors. Bars are the groups' weights. The predictors that are furthest off come first."
    )
    plots = []
    for curve in curves[:MOST_PLOTS]:
        with new_figure(*PANEL) as figure:
            draw_one_way(figure.subplots(), curve.column, curve.squash, curve.table)
            plots.append(page.image(figure, f"The response by {curve.column}, in both"))
    yield f"<div>{''.join(plots)}</div>"
    keys = ("column", "typical_gap", "largest_gap", "groups_without_rows")
    yield page.table([{key: getattr(curve, key) for key in keys} for curve in curves])


def _weights(weights: Floats, summary: dict[str, Any]) -> Iterator[str]:
    yield page.heading("Weights")
    text = (
        f"The heaviest row stands for {weights.max():,.6g} rows of the table and the lightest for"
        f" {weights.min():,.6g}. Pass the weights to every fit and every score."
    )
    if "response_rate" in summary:
        text += (
            f" With them the response's mean is {summary['response_rate']:.4g}; without them,"
            f" {summary['response_rate_unweighted']:.4g}."
        )
    yield page.paragraph(text)
    with new_figure(9.6, 3) as figure:
        spread, carried = figure.subplots(1, 2)
        span = (min(weights.min(), 0), weights.max() * 1.01)
        spread.hist(weights, bins=40, range=span, color=BLUE)
        spread.set(xlabel="weight (rows of the table)", ylabel="rows of the squash")
        steps = np.linspace(0, 1, len(weights) + 1)
        carried.plot(steps, steps, color=GREY, label="equal weights")
        shares = np.r_[0, np.cumsum(np.sort(weights)[::-1])] / weights.sum()
        carried.plot(steps, shares, color=BLUE, label="this squash")
        carried.set(xlabel="rows of the squash, heaviest first", ylabel="share of all weight")
        for axis in (carried.xaxis, carried.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        carried.legend()
        yield page.image(figure, "A histogram of the weights, and the share that rows carry")


def _columns(moments: Moments, squash: Squash) -> Iterator[str]:
    roles, pool = moments.roles, moments.pool
    weights = (pool.design_weights(read_frame(pool.rows, roles)), squash.weights)
    exact = dict(zip(moments.sums.numbers, moments.sums.mean(), strict=True))
    names = dict.fromkeys([roles.response, *roles.predictors, *pool.rows.column_names])
    plots: list[str] = []
    records, skipped = [], []
    for name in names:
        if name is None or name == roles.weights:
            continue
        found = None
        if name in squash.rows.column_names:
            found = _measure(name, (pool.rows[name], squash.rows[name]), weights, roles)
        if found is None:
            skipped.append(name)
            continue
        shares, means = found
        records.append(
            {
                "column": name,
                "mean_in_table": None if means[0] is None else exact.get(name, means[0]),
                "mean_in_squash": means[1],
                "missing_in_table": shares.missing[0],
                "missing_in_squash": shares.missing[1],
                "largest_gap_in_share": round(shares.largest_gap, 4),
            }
        )
        if len(plots) < MOST_PLOTS:
            plots.append(_plot(name, shares))
    yield page.heading("Columns")
    yield page.paragraph(
        "Grey is the table and blue the weighted squash; the end bins take the outer 1%. The pool"
        f" of {len(pool):,} weighted rows stands for the table, but for the means of predictors,"
        " which are exact."
    )
    yield f"<div>{''.join(plots)}</div>"
    if len(records) > len(plots):
        yield page.paragraph(f"Only the first {len(plots)} columns are drawn.")
    yield page.table(records)
    if skipped:
        reasons = "ids, free text, empty, of another type, or not in the squash"
        yield page.paragraph(f"Not shown ({reasons}): {listing(skipped, len(skipped))}.")


def _measure(
    name: str,
    cells: tuple[pa.ChunkedArray, pa.ChunkedArray],
    weights: tuple[Floats, Floats],
    roles: Roles,
) -> tuple[Shares, list[float | None]] | None:
    """The column's shares and its two means, or None where it has no distribution to speak of."""
    table, squash = map(decoded, cells)
    kind, meaning = table.type, roles.meaning(name)
    if roles.left_out.get(name) == "an id" or table.null_count == len(table):
        return None
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        shares = number_shares((_seconds(table), _seconds(squash)), weights)
        names = tuple(_moment(float(name)) for name in shares.names)
        return dataclasses.replace(shares, names=names, is_time=True), [None, None]
    if name in roles.labels and (is_text(kind) or is_number(kind) or pa.types.is_boolean(kind)):
        labels = meaning.labels(table), meaning.labels(squash)
        if len(labels[0].names) > limits.FOUND_LEVELS and name not in roles.predictors:
            return None
        return level_shares(labels, weights), [None, None]
    if is_number(kind) or name in (roles.response, roles.exposure, *roles.predictors):
        values = meaning.numbers(table), meaning.numbers(squash)
    else:
        return None
    means = [
        float(w[at] @ x[at] / w[at].sum()) if w[at := np.isfinite(x)].sum() else None
        for x, w in zip(values, weights, strict=True)
    ]
    return number_shares(values, weights), means


def _seconds(cells: pa.ChunkedArray) -> Floats:
    return cells.cast(pa.timestamp("s"), safe=False).cast(pa.int64()).cast(pa.float64()).to_numpy()


def _moment(seconds: float) -> str:
    """The result is in UTC. matplotlib's own dates end too near the placeholder 9999-12-31."""
    return str(np.datetime64(round(seconds), "s"))[:-3].replace("T", " ").removesuffix(" 00:00")


def _plot(name: str, shares: Shares) -> str:
    with new_figure(3.6, 2.3) as figure:
        figure.set_layout_engine("constrained", w_pad=0.12)  # a browser's font may be wider
        axes = figure.subplots()
        axes.set_title(label(name, 38), fontsize=10, loc="left", fontweight="bold")
        axes.tick_params(labelsize=8)
        if shares.edges is not None:
            axes.stairs(shares.table, shares.edges, fill=True, color=GREY)
            axes.stairs(shares.squash, shares.edges, color=BLUE, linewidth=1.4)
            axes.xaxis.set_major_locator(MaxNLocator(5))
            if shares.is_time:
                ticks = shares.edges[[len(shares.edges) // 4, -1 - len(shares.edges) // 4]]
                axes.set_xticks(ticks, list(map(_moment, ticks)))
        else:
            places = np.arange(len(shares.names))
            axes.barh(places, shares.table, color=GREY)
            axes.plot(shares.squash, places, "o", color=BLUE, markersize=4, clip_on=False)
            axes.set_yticks(places, [label(level, 16) for level in shares.names])
            axes.invert_yaxis()
            axes.grid(False, axis="y")
        along = axes.xaxis if shares.edges is None else axes.yaxis
        along.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        along.set_major_formatter(PercentFormatter(1, 0))
        return page.image(figure, f"The distribution of {name} in the table and in the squash")
