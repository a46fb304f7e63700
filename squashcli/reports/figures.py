"""What every plot shares. Import this late: matplotlib takes half a second to load."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO

import matplotlib
from matplotlib.figure import Figure

from squashcli.errors import printable
from squashcli.tables.output.atomic import atomic

GREY, BLUE = "#c3cad3", "#0b62c4"  # the table, or the reference; and what is set beside it
_STYLE: Any = {
    # Column names and levels are text, never TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.3,
    "legend.frameon": False,
    "svg.hashsalt": "squashcli",  # the same plot gives the same bytes
}


@contextlib.contextmanager
def new_figure(width: float = 6.4, height: float = 4.8) -> Iterator[Figure]:
    """Draw and save within the block. Log axes need plain tick labels, as TeX is off."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=120, layout="constrained")


def label(text: object, most: int = 48) -> str:
    """Users' text for a title or legend. A legend would hide a label that starts with _."""
    shown = printable(str(text))
    shown = shown if len(shown) <= most else shown[: most - 3] + "..."
    return " " + shown if shown.startswith("_") else shown


def write_figure(figure: Figure, file: BinaryIO, kind: str) -> None:
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
    figure.savefig(file, format=kind, metadata=undated.get(kind))


def save_figure(figure: Figure, path: str) -> None:
    with atomic(path) as file:
        write_figure(figure, file, os.path.splitext(path)[1][1:].lower())
