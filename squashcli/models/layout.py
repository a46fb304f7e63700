"""The columns that a GLM is summed in: one for every level, the references too.

A read adds columns as it meets new levels and gaps. Only when it has seen them all are the
references chosen, so no choice of them costs a further read.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from squashcli import limits
from squashcli.columns.frame import Frame
from squashcli.design.matrix import Block, Design
from squashcli.errors import DataError, listing, quote
from squashcli.models.model import Encoding
from squashcli.models.rows import CountedRows
from squashcli.numerics.arrays import Ints, Mask
from squashcli.numerics.glm import Observations
from squashcli.numerics.gram import ColumnMap

_LONG_LEVELS = 1000  # with more, a label is quicker to eliminate than to hold as dense columns
_LONG_SHRUNK_LEVELS = 100  # its Hessian is inverted dozens of times


@dataclass(frozen=True)
class Layout:
    encoding: Encoding
    can_be_long: bool = True
    long: str | None = None  # the term whose levels are eliminated; see numerics/gram.py
    idle: frozenset[str] = frozenset()  # the terms that do not vary

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.encoding.design.blocks

    @functools.cached_property
    def columns(self) -> Design:
        """The design, with each reference as its label's first level."""

        def opened(block: Block) -> Block:
            levels = (*block.reference, *block.levels)
            return dataclasses.replace(block, reference=(), levels=levels)

        return Design(tuple(opened(block) if block.reference else block for block in self.blocks))

    def spans(self) -> Iterator[tuple[Block, slice]]:
        return zip(self.blocks, (span for _, span in self.columns.spans()), strict=True)

    @property
    def design(self) -> Design:
        """Return the fitted model's design."""
        return Design(tuple(block for block in self.blocks if block.term not in self.idle))

    @functools.cached_property
    def in_design(self) -> Mask:
        """The columns that the fitted model has."""
        is_in = np.ones(self.columns.width, bool)
        for block, span in self.spans():
            count = span.stop - span.start if block.term in self.idle else len(block.reference)
            is_in[span.start : span.start + count] = False
        return is_in

    @functools.cached_property
    def flags(self) -> dict[str, int]:
        """The column that marks a number's gaps, by the term as it was written."""
        return {block.owner: span.stop - 1 for block, span in self.spans() if block.has_flag}

    @functools.cached_property
    def is_level(self) -> Mask:
        """The columns that are indicators, of a level or of a number's gaps."""
        is_level = np.zeros(self.columns.width, bool)
        for block, span in self.spans():
            is_level[span] = block.number is None
        is_level[[*self.flags.values()]] = True
        return is_level

    def for_classes(self, values: np.ndarray) -> np.ndarray:
        """One value for each column becomes one for each coefficient."""
        return np.tile(values, self.encoding.responses)

    def shrunk(self) -> dict[str, Ints]:
        """The coefficients of each term that is shrunk."""
        starts = np.arange(self.encoding.responses)[:, None] * self.columns.width
        return {
            block.term: (starts + np.arange(span.start, span.stop)).ravel()
            for block, span in self.spans()
            if block.is_shrunk and block.term not in self.idle
        }

    def observe(self, rows: CountedRows) -> Observations:
        return rows.observations(self.columns, self.long)

    def with_blocks(self, blocks: Iterable[Block]) -> Layout:
        if (blocks := tuple(blocks)) == self.blocks:
            return self
        encoding = dataclasses.replace(self.encoding, design=Design(blocks))
        return dataclasses.replace(self, encoding=encoding)

    def is_imputed(self, block: Block) -> bool:
        return bool(self.encoding.roles.impute) and block.term in self.encoding.roles.predictors

    def grown(self, frame: Frame) -> Layout:
        """Add a column for each of the frame's levels, and a flag for each number with gaps."""
        flagged = {block.owner: block for block in self.blocks}  # one serves a spline's basis

        def grown(block: Block) -> Block:
            if block.label:
                return _with_levels(block, frame.labels[block.label].names)
            may_flag = flagged[block.owner] is block and not self.is_imputed(block)
            has_gaps = may_flag and frame.ranges[str(block.number)].has_missing
            return dataclasses.replace(block, has_flag=True) if has_gaps else block

        return self.with_blocks(map(grown, self.blocks))

    def joined(self, other: Layout) -> Layout:
        """Take the columns of both layouts."""
        return self.with_blocks(
            ours
            if ours is theirs
            else _with_levels(theirs if theirs.has_flag else ours, theirs.levels)
            for ours, theirs in zip(self.blocks, other.blocks, strict=True)
        )

    def with_best_long(self) -> Layout:
        def is_long(block: Block) -> bool:
            least = _LONG_SHRUNK_LEVELS if block.is_shrunk else _LONG_LEVELS
            return block.number is None and block.width > least

        can_be = self.can_be_long and self.encoding.responses == 1
        blocks = filter(is_long, self.blocks if can_be else ())
        longest = max(blocks, key=lambda block: block.width, default=None)
        return dataclasses.replace(self, long=longest.term if longest else None)

    @property
    def dense_width(self) -> int:
        """The coefficients beside the long label."""
        count = 1 + sum(block.width for block in self.blocks if block.term != self.long)
        return count * self.encoding.responses

    def check_width(self, is_final: bool = True) -> None:
        """Until it is final, each label may yet lose a reference and a level that no row has."""
        spare = 0 if is_final else 2 * len(self.blocks) * self.encoding.responses
        widest = sorted(self.blocks, key=lambda block: -block.width)
        if self.long and widest[0].width > limits.LONG_LEVELS + spare:
            raise DataError(
                f"{quote(widest[0].term)} has more than the limit of {limits.LONG_LEVELS:,} levels."
                " Join some in a new column with --derive."
            )
        if self.dense_width > limits.MODEL_TERMS + spare:
            beside = f" beside those of {quote(self.long)}" if self.long else ""
            raise DataError(
                f"the model has more than the limit of {limits.MODEL_TERMS:,} coefficients{beside}."
                f" The widest terms are {listing(block.term for block in widest[:3])}. Choose with"
                " --formula."
            )

    def map_from(self, old: Layout) -> ColumnMap:
        """Map one class's columns. A number's fill may have moved, which adds its flag to it."""
        width, long = self.columns.width, np.zeros(0, np.intp)
        sources, others, shifts = (
            np.zeros(width, np.intp),
            np.zeros(width, np.intp),
            np.zeros(width),
        )
        pairs = zip(self.columns.spans(), old.columns.spans(), strict=True)
        for (block, span), (before, old_span) in pairs:
            if block.label:
                places = before.places(block.levels)
                sources[span] = np.where(places < 0, -1, old_span.start + places)
            else:
                flag = old_span.start + 1 if before.has_flag else -1
                sources[span] = [old_span.start, flag][: block.width]
                if block.owner in old.flags and block.owner in self.flags:
                    others[span.start] = old.flags[block.owner]
                    shifts[span.start] = (block.fill - before.fill) / block.scale
            if block.term == self.long:
                long = np.arange(span.start, span.stop)
        return ColumnMap(sources, others, shifts, long)


def _with_levels(block: Block, names: tuple[str | None, ...]) -> Block:
    new = tuple(names[at] for at in np.flatnonzero(block.places(names) == -2))
    return dataclasses.replace(block, levels=block.levels + new) if new else block
