"""The parts of a self-contained HTML page. Every function here escapes the text that it takes."""

from __future__ import annotations

import base64
import html
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from squashcli.errors import printable
from squashcli.reporting import plain
from squashcli.reports.figures import write_figure
from squashcli.tables.output.atomic import atomic

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2530; background: #fff;
       max-width: 68rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dde3 }
p { max-width: 48rem }
p.warning { background: #fff4e0; border-left: 4px solid #d98200; padding: .4rem .8rem }
div.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem; text-align: left; vertical-align: top }
tbody tr:nth-child(odd) { background: #f3f5f8 }
.number { text-align: right }
img { max-width: 100% }
"""


def _text(value: object) -> str:
    return html.escape(printable(str(value)))


def _cell(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{_text(key)}: {_cell(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float) and math.isfinite(value):
        return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
    return "&ndash;" if value is None else _text(value)


def heading(text: str) -> str:
    return f"<h2>{_text(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{_text(text)}</p>"


def warning(text: str) -> str:
    return f'<p class="warning">{_text(text)}</p>'


def facts(values: Mapping[str, Any]) -> str:
    """A table of the keys that have a value."""
    rows = [
        f"<tr><th>{_text(key.replace('_', ' '))}</th><td>{_cell(value)}</td></tr>"
        for key, value in plain(dict(values)).items()
        if value not in (None, [], {})
    ]
    return f'<div class="table"><table><tbody>{"".join(rows)}</tbody></table></div>'


def table(records: Sequence[Mapping[str, Any]]) -> str:
    records = plain(list(records))
    sides = {
        key: "" if any(isinstance(r.get(key), str) for r in records) else ' class="number"'
        for key in dict.fromkeys(key for record in records for key in record)
    }
    head = "".join(f"<th{side}>{_text(key.replace('_', ' '))}</th>" for key, side in sides.items())
    rows = (
        "".join(f"<td{side}>{_cell(record.get(key))}</td>" for key, side in sides.items())
        for record in records
    )
    body = "\n".join(f"<tr>{row}</tr>" for row in rows)
    parts = f"<thead><tr>{head}</tr></thead><tbody>{body}</tbody>"
    return f'<div class="table"><table>{parts}</table></div>'


def image(figure: Figure, description: str) -> str:
    """Call this within `new_figure`. The browser draws the text, in its own fonts."""
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        write_figure(figure, buffer, "svg")
    data = base64.b64encode(buffer.getvalue()).decode()
    return f'<img alt="{_text(description)}" src="data:image/svg+xml;base64,{data}">'


def write_page(path: str, title: str, parts: Iterable[str]) -> None:
    lines = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{_text(title)}</title>\n<style>{_STYLE}</style>\n<h1>{_text(title)}</h1>",
        *parts,
        "</html>\n",
    ]
    with atomic(path) as file:
        file.write("\n".join(lines).encode())
