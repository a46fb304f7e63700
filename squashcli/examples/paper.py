"""The figures and tables of Owen (2000), from the files that `make paper` has built.

python -m squashcli.examples.paper FOLDER
"""

from __future__ import annotations

import itertools
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from matplotlib.ticker import NullLocator
from tabulate import tabulate

from squashcli.numerics.arrays import Floats
from squashcli.reports.figures import new_figure, save_figure

SIZES = (1000, 2000, 4000, 8000)
COLOURS = {"auto": "C0", "el": "C1", "random": "C2"}
DASHES = {"auto": ":", "el": "-", "random": "--"}


def column(path: Path, name: str) -> Floats:
    return pq.read_table(path, columns=[name])[name].to_numpy()


def weights(folder: Path) -> str:
    """Figure 1."""
    with new_figure(9.6, 3.8) as figure:
        for axes, method in zip(figure.subplots(1, 2, sharey=True), ("el", "auto"), strict=True):
            weights = column(folder / f"squash-{method}-2000.parquet", "squash_weight")
            axes.plot(weights, ".", markersize=3, color=COLOURS[method])
            axes.set(title=f"{method}, n = 2,000", xlabel="Row", ylabel="Weight (mean 1)")
        save_figure(figure, str(folder / "figure-1.png"))
    rows = []
    for size in SIZES:
        pair = [
            column(folder / f"squash-{m}-{size}.parquet", "squash_weight") for m in ("el", "auto")
        ]
        rows.append([size, *(f"{w.min():.2f} to {w.max():.2f}" for w in pair)])
    return tabulate(rows, ["n", "el", "auto"], "pipe", intfmt=",")


def distances(folder: Path) -> str:
    """Figure 2."""
    whole = column(folder / "logit-all.parquet", "estimate")
    found = {
        method: [
            np.linalg.norm(column(folder / f"logit-{method}-{size}.parquet", "estimate") - whole)
            for size in SIZES
        ]
        for method in reversed(COLOURS)
    }
    with new_figure(9.6, 4.2) as figure:
        figure.suptitle("Distance from the coefficients of all 92,000 rows")
        for axes, scale in zip(figure.subplots(1, 2), ("linear", "log"), strict=True):
            for method, weights in found.items():
                axes.plot(SIZES, weights, "o-", color=COLOURS[method], label=method)
            axes.set(xlabel="Rows", ylabel=f"Distance, {scale} scale", xscale="log", yscale=scale)
            axes.set_xticks(SIZES, [f"{size:,}" for size in SIZES])
            axes.yaxis.set_major_formatter("{x:g}")
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_minor_locator(NullLocator())
        axes.legend()
        save_figure(figure, str(folder / "figure-2.png"))
    return tabulate({"n": SIZES, **found}, "keys", "pipe", floatfmt=".3g", intfmt=",")


def gains(folder: Path) -> str:
    cells = json.loads((folder / "compare.json").read_text())["medians"]
    found = {m: [cell["gain"] for cell in cells if cell["method"] == m] for m in reversed(COLOURS)}
    enough = [92_000 / size for size in SIZES]
    columns: dict[str, Any] = {"n": SIZES, **found, "N/n": enough}
    return tabulate(columns, "keys", "pipe", floatfmt=",.1f", intfmt=",")


def records(folder: Path) -> dict[str, Any]:
    """What `roc` said of each curve, by the stem of its model's file."""
    summary = json.loads((folder / "roc.json").read_text())
    return {Path(record["name"]).stem: record for record in summary["curves"]}


def curves(folder: Path) -> None:
    """Figure 3, and beside it the stretch where the curves part the most."""
    styles: dict[str, dict[str, Any]] = {
        "V1": {"color": "C3", "label": "custom score"},
        "logit-all": {"color": "black", "linewidth": 2, "label": "all 92,000 rows"},
    }
    for method, (place, size) in itertools.product(COLOURS, enumerate(SIZES)):
        styles[f"logit-{method}-{size}"] = {
            "color": COLOURS[method],
            "linestyle": DASHES[method],
            "alpha": 0.4 + 0.2 * place,
            "label": f"{method}, 1,000 (pale) to 8,000" if size == SIZES[-1] else None,
        }
    with new_figure(11, 5.4) as figure:
        whole, near = figure.subplots(1, 2)
        for name, style in styles.items():
            is_named = [("name", "=", records(folder)[name]["name"])]
            points = pq.read_table(folder / "roc.parquet", filters=is_named)
            for axes in (whole, near):
                axes.plot(points["fpr"], points["tpr"], **{"linewidth": 1} | style)
        whole.plot(0.2, 0.8, "k+")
        whole.legend(loc="lower right")
        near.set(xlim=(0.1, 0.2), ylim=(0.48, 0.78))
        for axes in (whole, near):
            axes.set(xlabel="Share of bad cases accepted", ylabel="Share of good cases accepted")
        save_figure(figure, str(folder / "figure-3.png"))


def heights(folder: Path, names: dict[str, str]) -> str:
    """Table 1."""
    found = records(folder)
    rows = [
        [to, *found[name]["heights"].values(), found[name]["auc"]] for name, to in names.items()
    ]
    digits = ("", *[".3f"] * 4, ".4f", *[".5f"] * 4, ".4f")
    return tabulate(rows, ["", *found["V1"]["heights"], "AUC"], "pipe", floatfmt=digits)


def main(folder: Path) -> None:
    def runs(learner: str) -> dict[str, str]:
        pairs = itertools.product(reversed(COLOURS), SIZES)
        return {f"{learner}-{m}-{size}": f"{learner}, {m} {size:,}" for m, size in pairs}

    curves(folder)
    whole = {"V1": "custom", "trees-all": "trees, all", "logit-all": "logit, all"}
    tables = {
        "Figure 1: the range of the weights": weights(folder),
        "Figure 2: the distance between coefficient vectors": distances(folder),
        "The gain, as the median over seeds; above N/n it no longer matters": gains(folder),
        "Figure 3: the heights of its curves": heights(folder, runs("logit")),
        "Table 1: ROC heights for boosted trees": heights(folder, whole | runs("trees")),
    }
    print("\n\n".join(f"## {title}\n\n{table}" for title, table in tables.items()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
