"""A linear model's terms as rows of levels, bands or round values, each a sum of coefficients.

A prediction takes the intercept's row and one row of each term. A curve is measured from its
heaviest value, and the intercept takes in the curve's height there.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import in_order
from squashcli.columns.frame import band_labels, cell_levels, read_frame
from squashcli.columns.roles import Roles
from squashcli.columns.spelling import MISSING, level_names
from squashcli.columns.terms import Factor, Term
from squashcli.design.matrix import INTERCEPT, Block
from squashcli.evaluation.one_way import bands_at, value_name
from squashcli.models.model import Model
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.quantiles import round_histogram
from squashcli.tables.schema.kinds import TEMPORAL

PER_UNIT = "(per unit)"


@dataclass(frozen=True, kw_only=True)
class Effect:
    """Row i of a term's effect is the sum over j of factors[i, j] beta[columns[i, j]]."""

    term: str
    levels: list[str]
    volumes: Floats  # NaN where unknown
    columns: Ints
    factors: Floats
    points: Floats | None = None  # a curve's values; NaN for the row of the missing
    series: list[str] | None = None  # each row's level, where a number is crossed with a label
    is_date: bool = False


@dataclass(frozen=True)
class _Part:
    """One block of the design."""

    block: Block
    start: int
    term: Term
    numeric: Term | None
    crossed: Term | None


def effects(model: Model, lines_as_curves: bool = False) -> list[Effect]:
    """The intercept comes first. A straight line is one row, per unit, unless `lines_as_curves`."""
    found, columns, factors = [], [0], [1.0]
    for parts in _grouped(model):
        if parts[0].numeric is None:
            found.append(_of_levels(model, parts[0]))
            continue
        effect, base = _of_number(model, parts, lines_as_curves)
        found.append(_crossed(model, parts, effect) if parts[0].crossed else effect)
        if not parts[0].crossed:
            columns += [part.start for part in parts]
            factors += base.tolist()
    intercept = Effect(
        term=INTERCEPT,
        levels=[""],
        volumes=np.array([model.volume], float),
        columns=np.array([columns]),
        factors=np.array([factors]),
    )
    return [intercept, *found]


def _grouped(model: Model) -> list[list[_Part]]:
    """All functions of one number make one curve, such as age with age^2."""
    terms = {term.name: term for term in model.roles.terms}
    groups: dict[object, list[_Part]] = {}
    for block, span in model.encoding.design.spans():
        part = _Part(
            block, span.start, terms[block.term], *terms[block.term].parts(model.roles.labels)
        )
        column = _only_column(part)
        is_curve = column is not None and _histogram(model, column) is not None
        groups.setdefault((column, block.label) if is_curve else block.term, []).append(part)
    return [*groups.values()]


def _only_column(part: _Part) -> str | None:
    columns = {factor.column for factor in part.numeric.factors} if part.numeric else set()
    return columns.pop() if len(columns) == 1 else None


def _histogram(model: Model, column: str | None) -> tuple[Floats, Floats] | None:
    """A model that keeps none still has a spline's range."""
    if column in model.histograms:
        return model.histograms[column]
    factors = (factor for term in model.roles.terms for factor in term.factors)
    if knots := next((f.knots for f in factors if f.column == column and f.knots), None):
        x = np.interp(np.linspace(0, 1, 999), np.linspace(0, 1, len(knots)), knots)
        points = round_histogram(x, np.ones(len(x)))[0]
        return points, np.full(len(points), np.nan)
    return None


def _of_levels(model: Model, part: _Part) -> Effect:
    block = part.block
    cells, names = _cells(model, part)
    places, volumes = block.places(cells)[:, None], model.volumes.get(str(block.label), {})
    return Effect(
        term=block.term,
        levels=names,
        volumes=np.array([volumes.get(cell) for cell in cells], float),
        columns=part.start + np.maximum(places, 0),
        factors=(places >= 0) * 1.0,
    )


def _cells(model: Model, part: _Part) -> tuple[tuple[str | None, ...], list[str]]:
    """The block's levels in their natural order, and their names."""
    assert part.crossed
    block, factors = part.block, part.crossed.factors
    cells = (*block.reference, *block.levels, *block.pooled)
    levels = [cell_levels(cell, len(factors)) for cell in cells]
    spellings = [
        _spelling(model, factor, in_order(row[at] for row in levels))
        for at, factor in enumerate(factors)
    ]
    spelled = [
        [known[level] for known, level in zip(spellings, row, strict=True)] for row in levels
    ]
    order = sorted(range(len(cells)), key=spelled.__getitem__)
    return tuple(cells[at] for at in order), [":".join(n for _, n in spelled[at]) for at in order]


def _spelling(
    model: Model, factor: Factor, levels: tuple[str | None, ...]
) -> dict[str | None, tuple[int, str]]:
    """Each level's rank and name. A date's bands are named by dates."""
    names = level_names(levels)
    if factor.cuts:
        levels = band_labels(np.zeros(0), factor.cuts).names
        names = [*bands_at(np.array(factor.cuts), _is_date(model, factor.column)).names, MISSING]
    return dict(zip(levels, enumerate(names), strict=True))


def _is_date(model: Model, column: str) -> bool:
    return model.roles.meaning(column).kind in TEMPORAL


def _of_number(model: Model, parts: list[_Part], lines_as_curves: bool) -> tuple[Effect, Floats]:
    """The blocks' scores at the value from which the effect is measured come with it."""
    blocks, column = [part.block for part in parts], _only_column(parts[0])
    first, histogram = blocks[0], _histogram(model, column)
    is_line = len(parts) == 1 and first.number == column and first.power == 1
    if column is None or histogram is None or (is_line and not lines_as_curves):
        base, factors = np.array([-first.centre / first.scale]), np.array([[1 / first.scale]])
        term, levels, points, is_date = first.term, [PER_UNIT], None, False
        term += "" if first.power == 1 else f"^{first.power:g}"
        volumes = np.array([histogram[1].sum() if histogram else np.nan])
    else:
        (points, volumes), is_date = histogram, _is_date(model, column)
        scores = _scores(model, parts, column, points)
        base = scores[np.nan_to_num(volumes).argmax()] * (parts[0].crossed is None)
        term, factors = _curve_name(parts), scores - base
        levels = [value_name(point, is_date) for point in points]
    effect = Effect(
        term=term,
        levels=levels,
        volumes=volumes,
        columns=np.tile([part.start for part in parts], (len(levels), 1)),
        factors=factors,
        points=points,
        is_date=is_date,
    )
    return (
        _with_missing(model, parts, effect, base) if _has_gaps(model, parts[0]) else effect
    ), base


def _scores(model: Model, parts: list[_Part], column: str, points: Floats) -> Floats:
    written = tuple(str(part.numeric.as_written) for part in parts if part.numeric)
    frame = read_frame(pa.table({column: points}), Roles(match=written, knots=model.roles.knots))
    return np.column_stack([part.block.scores(frame) for part in parts])


def _curve_name(parts: list[_Part]) -> str:
    """A spline holds the straight line, which is not named beside it."""
    has_spline = any(part.block.spline for part in parts)
    named = (p for p in parts if not (has_spline and p.numeric and p.numeric.column is not None))
    return " + ".join(dict.fromkeys(part.block.owner for part in named))


def _has_gaps(model: Model, part: _Part) -> bool:
    """Whether the fit met rows without the number, as far as the model tells."""
    columns = {factor.column for factor in part.term.factors}
    flagged = {block.term for block in model.encoding.design.blocks if block.has_flag}
    return bool(model.roles.impute) or any(
        term.name in flagged and {factor.column for factor in term.factors} <= columns
        for term in model.roles.terms
    )


def _with_missing(model: Model, parts: list[_Part], effect: Effect, base: Floats) -> Effect:
    flags = [part.start + 1 for part in parts if part.block.has_flag]
    filled = np.array([(p.block.fill - p.block.centre) / p.block.scale for p in parts]) - base
    rows, rest = len(effect.levels), (model.volume or np.nan) - effect.volumes.sum()
    return replace(
        effect,
        levels=[*effect.levels, MISSING],
        volumes=np.r_[effect.volumes, np.maximum(rest, 0)],
        columns=np.tile([*effect.columns[0], *flags], (rows + 1, 1)),
        factors=np.block(
            [[effect.factors, np.zeros((rows, len(flags)))], [filled, np.ones(len(flags))]]
        ),
        points=None if effect.points is None else np.r_[effect.points, np.nan],
    )


def _crossed(model: Model, parts: list[_Part], effect: Effect) -> Effect:
    """The number's rows, once for each level. Only a row per unit has a volume: its level's."""
    cells, names = _cells(model, parts[0])
    count, first = len(effect.levels), parts[0]
    places = np.column_stack([part.block.places(cells) for part in parts]).repeat(count, 0)
    series, values = np.repeat(names, count).tolist(), effect.levels * len(names)
    is_label_first = first.crossed is not None and first.term.factors[0] in first.crossed.factors
    pairs = zip(*((series, values) if is_label_first else (values, series)), strict=True)
    volumes = _of_levels(model, first).volumes.repeat(count)
    return replace(
        effect,
        levels=[":".join(pair) for pair in pairs],
        volumes=np.where([value == PER_UNIT for value in values], volumes, np.nan),
        columns=effect.columns[0] + np.maximum(places, 0),
        factors=np.tile(effect.factors, (len(names), 1)) * (places >= 0),
        points=None if effect.points is None else np.tile(effect.points, len(names)),
        series=series,
    )
