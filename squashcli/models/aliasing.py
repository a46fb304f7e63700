"""Columns that add nothing to those before them, which a model leaves out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.design.matrix import Design
from squashcli.errors import listing
from squashcli.numerics.arrays import Ints, Mask
from squashcli.numerics.gram import Gram
from squashcli.reporting import Reporter

TOLERANCE = 1e-11  # of a column's sum of squares


@dataclass(frozen=True)
class Columns:
    is_kept: Mask
    is_shown: Mask  # not so the reference cells of an interaction
    is_basis: Mask  # the kept ones that are independent, and not shrunk
    order: Ints  # of preference

    @property
    def kept(self) -> Ints:
        return np.flatnonzero(self.is_kept)

    @property
    def is_aliased(self) -> Mask:
        return self.is_shown & ~self.is_kept

    def among(self, is_chosen: Mask) -> Columns:
        order = (np.cumsum(is_chosen) - 1)[self.order[is_chosen[self.order]]]
        masks = (mask[is_chosen] for mask in (self.is_kept, self.is_shown, self.is_basis))
        return Columns(*masks, order)  # type: ignore[call-arg, arg-type]


def choose_columns(
    design: Design,
    predictors: tuple[str, ...],
    gram: Gram,
    reporter: Reporter,
    is_candidate: Mask | None = None,
    keep_aliased: bool = False,
) -> Columns:
    """`gram` is X'WX, for any weights above zero."""
    is_candidate = np.ones(design.width, bool) if is_candidate is None else is_candidate
    order, may_repeat, is_shrunk = _order(design, predictors)
    order = order[(is_candidate & ~is_shrunk)[order]]
    is_basis = gram.independent(order, TOLERANCE * gram.diagonal())
    is_kept = is_basis | (is_shrunk & is_candidate)
    is_shown = is_kept | ~may_repeat
    for _, span in design.spans():
        is_shown[span] |= not is_kept[span].any()
    is_shown &= is_candidate
    if keep_aliased:
        is_kept = is_shown & (gram.diagonal() > 0)
    columns = Columns(is_kept, is_shown, is_basis, order)
    if columns.is_aliased.any():
        aliased = np.array(design.names, object)[columns.is_aliased].tolist()
        reporter.warn(f"aliased with earlier terms, so left out: {listing(aliased, 20)}.")
    return columns


def _order(design: Design, predictors: tuple[str, ...]) -> tuple[Ints, Mask, Mask]:
    """The order of preference, the columns that repeat a main effect by nature, and the shrunk.

    An interaction's cells go last to first, so those of the reference levels drop out, as in R.
    """
    order, (may_repeat, is_shrunk) = np.arange(design.width), np.zeros((2, design.width), bool)
    for block, span in design.spans():
        may_repeat[span], is_shrunk[span] = block.term not in predictors, block.is_shrunk
        if block.term not in predictors and block.label is not None:
            order[span] = order[span][::-1]
    return order, may_repeat, is_shrunk
