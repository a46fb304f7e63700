"""Columns that add nothing to those before them, which a model leaves out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.design.matrix import Design
from squashcli.errors import listing
from squashcli.models.rows import Arrays, FitRows
from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.glm import Totals
from squashcli.numerics.parallel import gram
from squashcli.reporting import Reporter

_TOLERANCE = 1e-11  # of a column's sum of squares


@dataclass(frozen=True)
class Columns:
    is_kept: Mask
    is_shown: Mask  # not so the reference cells of an interaction
    gram: Floats  # the mean of x x' in the kept columns

    @property
    def kept(self) -> Ints:
        return np.flatnonzero(self.is_kept)


def independent(products: Floats, order: list[int]) -> Mask:
    """Cholesky in the given order, which passes over each column that the earlier ones explain."""
    factor, is_kept = np.zeros(products.shape), np.zeros(len(products), bool)
    for count, column in enumerate(order):
        rest = products[column] - factor[:count, column] @ factor[:count]
        if rest[column] > _TOLERANCE * products[column, column]:
            factor[count], is_kept[column] = rest / np.sqrt(rest[column]), True
    return is_kept


def _products(arrays: Arrays) -> Totals:
    return {"gram": gram(arrays.x, arrays.weights)}


def choose_columns(
    rows: FitRows, reporter: Reporter, exact: bool = False, keep_aliased: bool = False
) -> Columns:
    """`exact` asks for the whole table's `gram`, where the pool's would do to choose by."""
    design = rows.encoding.design
    order, may_repeat = _order(design, rows.encoding.roles.predictors)
    products = rows.held_total(_products)["gram"]
    is_kept = independent(products, order)
    if rows.stream and (exact or not is_kept.all()):
        products = rows.total(_products)["gram"]
        is_kept = independent(products, order)
    is_shown = is_kept | ~may_repeat
    for _, span in design.spans():
        is_shown[span] |= not is_kept[span].any()
    if keep_aliased:
        is_kept = is_shown & (np.diag(products) > 0)
    if aliased := [design.names[at] for at in np.flatnonzero(is_shown & ~is_kept)]:
        reporter.warn(f"aliased with earlier terms, so left out: {listing(aliased, 20)}.")
    return Columns(is_kept, is_shown, products[np.ix_(is_kept, is_kept)] / products[0, 0])


def _order(design: Design, predictors: tuple[str, ...]) -> tuple[list[int], Mask]:
    """The order of preference, and the columns that repeat a main effect by their nature.

    An interaction's cells go last to first, so those of the reference levels drop out, as in R.
    """
    order, may_repeat = [0], np.zeros(len(design.names), bool)
    for block, span in design.spans():
        columns = list(range(span.start, span.stop))
        is_derived = block.term not in predictors
        order += columns[::-1] if is_derived and block.label is not None else columns
        may_repeat[span] = is_derived
    return order, may_repeat
