"""The exact sums of a fit's rows that do not depend on its coefficients, and what they settle."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, in_order
from squashcli.design.matrix import Block, Design
from squashcli.errors import listing
from squashcli.models.layout import Layout
from squashcli.models.model import Encoding
from squashcli.models.reference import reference_factors, reference_text, with_references
from squashcli.models.rows import CountedRows
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats, Mask
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.families import Family
from squashcli.numerics.gram import ColumnMap
from squashcli.numerics.grid import GridSums
from squashcli.numerics.kernel.products import Grouping, products
from squashcli.numerics.links import Link
from squashcli.numerics.surrogate import check_emphasis
from squashcli.reporting import Reporter

_NEVER = 30.0  # the effect of a level whose rows have one outcome: a chance of 1e-13


@dataclass(frozen=True, kw_only=True)
class Tally:
    # For each column x: the sums of w x, volume x, w (1 - sum y) x, each w y x, and w x^2.
    margins: Floats
    observations: float  # the rows, each as often as its frequency says
    least_loss: float
    log_constant: float
    # Without terms, the loss of the rows is that of these few: by offset, their weight and w y.
    # A linear model has two for each piece, by y.
    bare: GridSums
    precisions: GridSums  # the observations by the log of their variance weight

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + vars(other)[name] for name, value in vars(self).items()})

    def mapped(self, change: ColumnMap) -> Tally:
        """A number's gaps stood at its centre until then."""
        margins, shifts = change.of_sums(self.margins), change.shifts
        margins[:, -1] += self.sums[change.others] * (shifts**2 - shifts)
        return dataclasses.replace(self, margins=margins)

    @property
    def weight(self) -> float:
        return float(self.margins[0, 0])

    @property
    def sums(self) -> Floats:
        return self.margins[:, 0]

    @property
    def volumes(self) -> Floats:
        return self.margins[:, 1]

    @property
    def outcomes(self) -> Floats:
        """(columns, 1 + k): the weight of the first class, then the total of each response."""
        return self.margins[:, 2:-1]

    @property
    def squares(self) -> Floats:
        return self.margins[:, -1]

    def sd(self) -> Floats:
        variances = self.squares / self.weight - (self.sums / self.weight) ** 2
        return np.r_[0, np.sqrt(np.maximum(variances[1:], 0))]

    def null_deviance(self, family: Family) -> float:
        points, weights = self.bare.points, self.bare.sums[:, 0]
        if family.is_linear:
            return float(weights @ (points - np.average(points, weights=weights)) ** 2)
        y, ones = self.bare.sums[:, 1:] / weights[:, None], np.ones((len(points), 1))
        eta = (
            glm.fit(family, ones, y, points, weights, ridge=0, tolerance=1e-14).beta
            + points[:, None]
        )
        return 2 * (float(weights @ family.loss(y, eta)) - self.least_loss)


class Responses:
    """What a tally takes of some rows whatever the terms, so that models can share it."""

    def __init__(self, encoding: Encoding, rows: CountedRows) -> None:
        family, frame, y, weights = encoding.family, rows.frame, rows.y, rows.weights
        self.rows, totals = rows, [*(y.T * weights)]
        # The fewest vectors are summed by level, and `_to_margins` makes the margins of those.
        places = np.eye(1 + len(totals))
        if family.link is Link.LOGIT:
            self.values = [weights * (1 - (y[:, 0] if len(totals) == 1 else y.sum(1))), *totals]
            self._to_margins = np.c_[np.ones((len(places), 2)), places]
        elif (volumes := row_volumes(encoding, rows)) is weights:
            self.values, self._to_margins = [weights, *totals], places[:, [0, 0, 0, 1]]
        else:
            self.values, self._to_margins = [weights, *totals, volumes], np.eye(3)[:, [0, 2, 0, 1]]
        self._is_unweighted = frame.weights is None and not encoding.roles.trials
        counts, kinds = frame.frequencies, frame.kind_weights
        # A response of 0 adds nothing to the least loss or to the likelihood's constant.
        at = np.flatnonzero(y[:, 0] > 0) if family.has_zeros else slice(None)
        self._tally = Tally(
            margins=np.zeros(0),
            observations=float(counts.sum()),
            least_loss=0.0
            if family.has_classes or family.is_linear
            else float(np.sum(weights[at] * family.least_loss(y[at]))),
            log_constant=family.log_constant(
                y[at, 0], weights[at], frame.prior(encoding.roles)[at], counts[at]
            ),
            bare=_two_points(rows)
            if family.is_linear
            else GridSums.of(rows.offset, [weights, *totals]),
            precisions=GridSums.of(counts[:0] if kinds is None else np.log(kinds), [counts]),
        )

    @functools.cached_property
    def emphasis(self) -> Floats:
        return check_emphasis(self.rows.y, self.rows.weights)

    def tally(self, x: CodedMatrix, sums: Floats) -> Tally:
        """`sums` is X'v for each of the `values`."""
        margins, weights = sums @ self._to_margins, self.rows.weights
        squares = margins[:, 0].copy()
        for column, values in zip(x.number_columns[1:], x.numbers.T[1:], strict=True):
            squares[column] = values.dot(values if self._is_unweighted else values * weights)
        for label in x.labels:
            if label.factor is not None:
                level = Grouping(label.codes, len(label.columns) + 1, label.factor)
                squares[label.columns] = products(weights, [label.factor], (), [level])[1][0][
                    :-1, 0
                ]
        return dataclasses.replace(self._tally, margins=np.c_[margins, squares])


def row_volumes(encoding: Encoding, rows: CountedRows) -> Floats:
    """Each row's weight, times its exposure where that is a factor of its mean."""
    exposure = encoding.roles.exposure if encoding.family.link is Link.LOG else None
    return rows.weights * rows.frame.numbers[exposure] if exposure else rows.weights


def _two_points(rows: CountedRows) -> GridSums:
    """They have the weight, mean and variance of y less the offset."""
    y, weight = rows.y[:, 0] - rows.offset, rows.weights.sum()
    mean = rows.weights @ y / (weight or 1)
    sd = np.sqrt(rows.weights @ (y - mean) ** 2 / (weight or 1))
    return GridSums(np.array([mean - sd, mean + sd]), np.full((2, 1), weight / 2))


def pins(layout: Layout, tally: Tally) -> Floats:
    """The value of each coefficient whose level has one outcome only, and 0 for the others."""
    family, is_level = layout.encoding.family, layout.is_level.copy()
    for block, span in layout.spans():
        is_level[span] &= not block.is_shrunk
    is_absent = (tally.outcomes == 0) & (is_level & (tally.sums > 0))[:, None]
    is_absent &= not family.is_continuous
    values = -_NEVER * is_absent[:, 1:]
    if layout.encoding.responses == 1:
        values += _NEVER * is_absent[:, :1]
    return values.T.ravel()


@dataclass(frozen=True)
class References:
    """Which level of a label has no coefficient, where it is not the first."""

    fixed: Mapping[str, str] = dataclasses.field(default_factory=dict)  # as --reference has them
    preferred: Mapping[str, str | None] = dataclasses.field(default_factory=dict)  # by term


def settled(
    layout: Layout, tally: Tally, references: References, is_pinned: Mask, reporter: Reporter
) -> Layout:
    """Settle the levels that occur, in order, their references, and the mean in each gap.

    A level that `is_pinned` becomes no reference unasked, as no other could be set against it.
    """
    roles, blocks, idle = layout.encoding.roles, [], set()
    factors, chosen, changed = reference_factors(roles), dict(references.fixed), {}
    occurring: dict[str, Names] = {}
    for block, span in layout.columns.spans():
        if not block.label:
            blocks.append(_with_mean_fill(layout, block, span.start, tally))
            if not (tally.squares[span.start] or 0 < _gaps(layout, block, tally) < tally.weight):
                idle.add(block.term)
            continue
        levels = in_order(block.levels[at] for at in np.flatnonzero(tally.squares[span]))
        # Where a number is 0 in all of a level's rows, only the main effect shows that level.
        if block.number is None:
            occurring[block.label] = levels
        levels = occurring.get(block.label, levels)
        cut = int(block.number is None and not block.is_shrunk)
        blocks.append(dataclasses.replace(block, reference=levels[:cut], levels=levels[cut:]))
        if len(levels) <= (block.number is None):
            idle.add(block.term)
        elif cut and (factor := factors.get(block.term)) and factor.column not in chosen:
            wanted = references.preferred.get(block.term, levels[0])
            level = wanted if wanted in levels else levels[0]
            information = np.where(is_pinned[span], 0, tally.outcomes[span].min(1))
            if is_pinned[span][block.places((level,))[0]] and information.any():
                level = block.levels[information.argmax()]
                changed[factor.column] = reference_text(factor, level)
            if level != levels[0]:
                chosen[factor.column] = reference_text(factor, level)
    if changed:
        options = listing([f"{column}={level}" for column, level in changed.items()])
        reporter.note(f"a first level is separated, so the fit takes --reference {options}.")
    design = with_references(Design(tuple(blocks)), roles, chosen)
    return dataclasses.replace(layout.with_blocks(design.blocks), idle=frozenset(idle))


def _gaps(layout: Layout, block: Block, tally: Tally) -> float:
    return float(tally.sums[layout.flags[block.owner]]) if block.owner in layout.flags else 0.0


def _with_mean_fill(layout: Layout, block: Block, column: int, tally: Tally) -> Block:
    if layout.is_imputed(block):
        return block
    gaps = _gaps(layout, block, tally)
    total = tally.sums[column] - gaps * (block.fill - block.centre) / block.scale
    mean = block.centre + block.scale * (total and total / (tally.weight - gaps))
    return dataclasses.replace(block, fill=float(mean), has_flag=block.has_flag and gaps > 0)
