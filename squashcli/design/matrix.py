"""The design matrix: an intercept, standardised numbers, missing flags and level indicators."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from squashcli.columns.classes import Names, in_order
from squashcli.columns.frame import Frame
from squashcli.columns.roles import Roles
from squashcli.columns.terms import Term
from squashcli.design.preparation import Preparation
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.kernel.machine_code import call
from squashcli.numerics.parallel import block_stack
from squashcli.sums.exact import POWERS, Sums

INTERCEPT = "(intercept)"


@dataclass(frozen=True)
class Block:
    """The columns of one term.

    A number gives (x^power - centre) / scale, with `fill` for a gap, then a flag if `has_flag`.
    A label gives an indicator for each of `levels`, then one for all of `pooled`.
    A term with both gives the number times each indicator.
    """

    term: str
    number: str | None = None  # keys in the frame
    label: str | None = None
    power: float = 1.0
    fill: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    has_flag: bool = False
    levels: Names = ()
    pooled: Names = ()
    reference: Names = ()  # the level that has no column, if there is one
    spline: str = ""  # the term as written, where this block is one function of a spline's basis
    is_shrunk: bool = False  # a label whose effects are drawn towards 0; it has no reference

    @property
    def owner(self) -> str:
        return self.spline or self.term

    @property
    def names(self) -> list[str]:
        if self.label is None:
            return [self.term, f"{self.owner}[missing]"] if self.has_flag else [self.term]
        levels = ["(missing)" if level is None else level for level in self.levels]
        return [f"{self.term}[{level}]" for level in [*levels, *["(rare)"] * bool(self.pooled)]]

    @property
    def width(self) -> int:
        return 1 + self.has_flag if self.label is None else len(self.levels) + bool(self.pooled)

    @functools.cached_property
    def _places(self) -> dict[str | None, int]:
        places = {level: place for place, level in enumerate(self.levels)}
        places |= dict.fromkeys(self.pooled, len(self.levels))
        return places | dict.fromkeys(self.reference, -1)

    def places(self, names: Names) -> Ints:
        """Each level's column: -1 for the reference, -2 for a level that the design never saw."""
        return np.array([self._places.get(name, -2) for name in names], np.intp)

    def row_places(self, frame: Frame) -> Ints:
        labels = frame.labels[str(self.label)]
        return self.places(labels.names)[labels.codes]

    def number_columns(self, frame: Frame) -> list[Floats]:
        """The columns of a block that has no label."""
        flags = [np.isnan(frame.numbers[str(self.number)])] if self.has_flag else []
        return [self.scores(frame), *flags]

    def scores(self, frame: Frame, out: Floats | None = None) -> Floats:
        """The standardised number. Under a power, a negative value counts as 0."""
        values = frame.numbers[str(self.number)]
        if self.power != 1:
            values = np.maximum(values, 0) ** self.power
        out, lane = (
            np.empty(len(values)) if out is None else out,
            (self.fill, self.centre, self.scale),
        )
        call("float_loops.standardise", len(values), np.ascontiguousarray(values), *lane, out)
        return out


@dataclass(frozen=True)
class Design:
    blocks: tuple[Block, ...]

    @property
    def names(self) -> list[str]:
        return [INTERCEPT, *(name for block in self.blocks for name in block.names)]

    @property
    def width(self) -> int:
        return 1 + sum(block.width for block in self.blocks)

    @property
    def owners(self) -> list[str]:
        """The term of each column."""
        return [INTERCEPT, *(block.owner for block in self.blocks for _ in range(block.width))]

    def spans(self) -> list[tuple[Block, slice]]:
        ends = list(itertools.accumulate((block.width for block in self.blocks), initial=1))
        return [(block, slice(*ends[at : at + 2])) for at, block in enumerate(self.blocks)]

    def matrix(self, frame: Frame) -> Floats:
        """(rows, columns). A level that the design never saw gets the reference's zeros."""
        spans, width = self.spans(), self.width
        places = [
            b.places(frame.labels[b.label].names) if b.label is not None else 0 for b, _ in spans
        ]

        def part(rows: slice) -> Floats:
            some = frame.take(rows)
            x = np.zeros((width, some.size))
            x[0] = 1
            for (block, span), lookup in zip(spans, places, strict=True):
                if block.label is None:
                    x[span] = block.number_columns(some)
                    continue
                column = np.take(lookup, some.labels[block.label].codes)
                at = np.flatnonzero(column >= 0)
                x[span.start + column[at], at] = (
                    1 if block.number is None else block.scores(some)[at]
                )
            return x.T

        return block_stack(part, frame.size)

    def to_json(self) -> list[dict[str, Any]]:
        return [dataclasses.asdict(block) for block in self.blocks]

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Design:
        fields: list[dict[str, Any]] = [
            {k: tuple(v) if isinstance(v, list) else v for k, v in b.items()} for b in stored
        ]
        return cls(tuple(Block(**block) for block in fields))


def build_design(
    sums: Sums,
    roles: Roles,
    preparation: Preparation,
    terms: Iterable[Term] | None = None,
    most_levels: int | None = None,
) -> Design:
    """Blocks for the terms (default: all of the roles') that vary.

    With `most_levels`, the rarest levels beyond that many share a column in each term, and the
    commonest is the reference. Without it every level has a column, and the first is the reference.
    """
    terms = [
        t for t in (roles.terms if terms is None else terms) if t.key not in preparation.dropped
    ]
    parts = {term: term.parts(roles.labels) for term in terms}
    weights = {
        term: dict(zip(levels.names, levels.weight.sum(0).tolist(), strict=True))
        for term, (_, crossed) in parts.items()
        if crossed and (levels := sums.levels[crossed.key])
    }
    kept = _commonest(weights, most_levels)
    prepared, raw = number_blocks(sums, preparation), number_blocks(sums, Preparation())
    blocks = []
    for term, (numeric, crossed) in parts.items():
        block = (raw if crossed else prepared).get(numeric.key) if numeric else Block("")
        if block is None:
            continue
        block = term_block(term, block)
        if crossed:
            present = in_order(name for name, weight in weights[term].items() if weight > 0)
            first = max(present, key=weights[term].__getitem__) if most_levels else present[0]
            reference = () if numeric else (first,)
            others = [name for name in present if name not in reference]
            rare = [name for name in others if (term, name) not in kept]
            rare = rare if len(rare) > 1 else []
            block = dataclasses.replace(
                block,
                label=crossed.key,
                centre=0.0,
                has_flag=False,
                levels=in_order({*others} - {*rare}),
                pooled=tuple(rare),
                reference=reference,
            )
        if block.names:
            blocks.append(block)
    return Design(tuple(blocks))


def term_block(term: Term, block: Block) -> Block:
    """The block under the term's name. One flag, the last function's, serves a spline's basis."""
    splines = [factor for factor in term.factors if factor.knots]
    is_last = all(factor.basis == len(factor.knots) - 1 for factor in splines)
    spline = term.as_written.name if splines else ""
    has_flag = block.has_flag and is_last
    return dataclasses.replace(block, term=term.name, spline=spline, has_flag=has_flag)


def _commonest(
    weights: Mapping[Term, Mapping[str | None, float]], most: int | None
) -> set[tuple[Term, str | None]]:
    cells = [(term, name) for term, by_level in weights.items() for name in in_order(by_level)]
    return set(sorted(cells, key=lambda cell: -weights[cell[0]][cell[1]])[:most])


def number_blocks(sums: Sums, preparation: Preparation) -> dict[str, Block]:
    """A block for each number that varies, if only in whether it is there."""
    blocks = {}
    gaps = sums.gram[:, 0, 1 + len(sums.numbers) :].sum(0)
    pooled = sums.regroup([None] * len(sums.classes)).powers if preparation.powers else None
    for place, (name, mean, sd) in enumerate(
        zip(sums.numbers, sums.mean(), sums.sd(), strict=True)
    ):
        power = preparation.powers.get(name, 1.0)
        if power != 1 and pooled is not None:
            weight, mean, squares = pooled[0, place, POWERS.index(power)]
            sd = np.sqrt(squares / weight)
        has_flag = bool(gaps[place] > 0) and name not in preparation.fills
        if sums.low[place] == sums.high[place]:
            mean, sd = sums.low[place] ** power, 0
        if sums.has_values(name) and (sd > 0 or has_flag):
            fill = preparation.fills.get(name, float(mean))
            blocks[name] = Block(
                term=name,
                number=name,
                label=None,
                power=power,
                fill=fill,
                centre=float(mean),
                scale=float(sd or 1),
                has_flag=has_flag,
            )
    return blocks
