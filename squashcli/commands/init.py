"""`init`: a commented starter config, from the head of a table."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator, Mapping

import numpy as np

from squashcli.columns.assign import assign_roles
from squashcli.columns.classes import check_class_count, classify, settle
from squashcli.columns.frame import Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.warnings import likely_exposure, looks_like_count, warn_of_labels
from squashcli.errors import RowError, listing
from squashcli.numerics.families import GAUSSIAN, POISSON, Family
from squashcli.options.table import OPTIONS
from squashcli.reporting import Reporter, Result
from squashcli.requests.init import InitRequest
from squashcli.sums.summarise import occurring
from squashcli.tables.output.atomic import atomic

_OFFERS = {"categorical": "[zip]", "missing": "[-9999]", "match": '["age^2"]', "holdout": "0.1"}
_PLAIN = re.compile(r"(?!(null|true|false|yes|no|on|off)$)[a-z_][\w./-]*|-?\d+(\.\d+)?", re.I)
_MOST_LISTED = 500  # columns; a config has a size limit


def run(request: InitRequest, reporter: Reporter) -> Result:
    table = request.table
    roles, _ = assign_roles(table, request.declared, reporter)
    try:
        frame = read_frame(table.head, roles, table.dialect)
    except RowError as error:
        raise error.within(table.sources[0].name) from None
    classes = occurring(classify(frame, roles)).names
    check_class_count(classes, roles)
    family = roles.family or settle(classes, roles).family
    levels = {name: labels.names for name, labels in frame.labels.items()}
    warn_of_labels(roles, classes, levels, reporter)
    hints = _hints(frame, roles, family, reporter)
    codes = _likely_codes(frame)
    if codes:
        reporter.warn(f"{listing(codes)} may mean a missing value. If so, set `missing`.")
    folder = os.path.dirname(request.output or "") or os.curdir
    paths = tuple(_seen_from(folder, path) for path in request.paths)
    lines = [
        f"# A starter config for squashcli, from the table's first {frame.size:,} rows.",
        "# Any flag is a key here, with _ for -. Paths are relative to this file.",
        "",
        *([f"input: {_yaml(paths)}"] if paths else []),
        *(f"{name}: {_yaml(value)}" for name, value in request.options.items()),
        *_offers(request, frame, family, codes, hints),
        *_columns(request, roles),
        *_steps(family),
    ]
    text = "\n".join(lines) + "\n"
    if request.output:
        with atomic(request.output) as file:
            file.write(text.encode())
    summary = {
        "response": roles.response,
        "family": family and family.name,
        "predictors": roles.predictors,
    }
    return Result(summary | {"left_out": roles.left_out, "output": request.output, "config": text})


def _yaml(value: object) -> str:
    """One line that reads back as the value, whatever characters it holds."""
    if isinstance(value, tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if _PLAIN.fullmatch(text := str(value)):
        return text
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text) + '"'


def _seen_from(folder: str, path: str) -> str:
    """The input as a config in this folder must name it. A far absolute path stays absolute."""
    if path == "-" or "://" in path:
        return path
    folder = os.path.realpath(folder)
    if os.path.isabs(path):
        return os.path.relpath(path, folder) if path.startswith(folder + os.sep) else path
    here = os.path.relpath(os.getcwd(), folder)
    if glob.has_magic(path) and not os.path.exists(path):
        here = glob.escape(here)
    joined = os.path.normpath(os.path.join(here, path))
    return os.path.join(os.curdir, joined) if joined.startswith(("~", "-")) else joined


def _likely_codes(frame: Frame) -> list[str]:
    """Values such as -9999 that stand far outside the rest of their column."""
    codes = set()
    for values in frame.numbers.values():
        distinct = np.unique(values[~np.isnan(values)])
        if len(distinct) > 2:
            for end, rest in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
                is_apart = abs(end) > 2 * (np.sign(end) * rest).max()
                if is_apart and re.fullmatch(r"-?9{3,}\.0", str(end)):
                    codes.add(f"{end:.0f}")
    return sorted(codes)


def _hints(frame: Frame, roles: Roles, family: Family | None, reporter: Reporter) -> dict[str, str]:
    """Roles that the columns seem to call for, and that would change the model."""
    hints = {}
    if exposure := likely_exposure(roles):
        hints["exposure"] = _yaml(exposure)
    if family == GAUSSIAN and roles.family is None:
        y = frame.numbers[str(roles.response)]
        values, counts = np.unique(y[~np.isnan(y)], return_counts=True)
        # The head of a sorted table may hold no zero.
        if looks_like_count(values, counts) or (exposure and (values >= 0).all()):
            hints["family"] = POISSON.name
    if hints:
        lines = " and ".join(f"`{name}: {value}`" for name, value in hints.items())
        reporter.warn(f"the table seems to call for {lines}. If so, set that in the config.")
    return hints


def _offers(
    request: InitRequest,
    frame: Frame,
    family: Family | None,
    codes: list[str],
    hints: dict[str, str],
) -> Iterator[str]:
    offers: Mapping[str, str] = _OFFERS | ({"missing": _yaml(tuple(codes))} if codes else {})
    if family is None:
        offers = {"response": _yaml(_likely_response(frame)), **offers}
    else:
        offers = {"family": family.name, **hints, **offers}
    yield from ["", "# Take the # off those that you need."]
    for name, example in offers.items():
        if name not in request.options:
            yield f"# {f'{name}: {example}':24}  # {OPTIONS[name].help}"


def _likely_response(frame: Frame) -> str:
    """The last column with two values, which only serves as an example."""
    counts = {name: len(np.unique(values)) for name, values in frame.numbers.items()}
    counts |= {name: len(np.unique(labels.codes)) for name, labels in frame.labels.items()}
    return next((name for name in reversed(counts) if counts[name] == 2), "COLUMN")


def _columns(request: InitRequest, roles: Roles) -> Iterator[str]:
    if "predictors" not in request.options:
        yield from [
            "",
            "# These predictors were found. Naming fewer gives a better squash for them.",
        ]
        yield "# predictors:"
        for name in roles.predictors[:_MOST_LISTED]:
            yield f"#   - {_yaml(name):20}  # {'labels' if name in roles.labels else 'numbers'}"
        if (more := len(roles.predictors) - _MOST_LISTED) > 0:
            yield f"#   # and {more:,} more"
    if roles.left_out:
        yield from ["", "# These stay in the squash, but are not predictors:"]
    for name, reason in list(roles.left_out.items())[:_MOST_LISTED]:
        yield f"#   {_yaml(name)} ({reason})"


def _steps(family: Family | None) -> Iterator[str]:
    yield """
# Run each step as: squashcli STEP -c THIS_FILE
moments:  # reads the table, once
  output: build/moments.parquet
squash:  # reads the moments
  rows: 2000
  output: build/small.parquet
  # report: build/small.html
profile:  # reads the moments: a one-way table for each predictor
  report: build/profile.html"""
    if family is None:
        return
    yield """\
fit:  # reads the squash
  output: build/model.parquet
evaluate:  # measures that model on the table
  plot: build/gains.png"""
    if family.is_binary:
        yield "roc:\n  output: build/roc.parquet\n  plot: build/roc.png"
    yield """\
compare:  # how many rows are enough?
  sizes: [500, 1000, 2000]
  report: build/compare.html"""
