"""Regions in which a tree might sum residuals: a teacher's leaves, and each side of a split."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.parallel import cross
from squashcli.numerics.sampling.products import Product, ProductSet
from squashcli.squashing.methods.trees.teacher import LEAVES, Teacher

_SMALL = 0.02  # share of the curvature, below which a region counts no more for being small
_BINS, _MOST_STEPS = 16, 256
_STEP_WEIGHT = 0.3  # of all steps, against all leaves
_MOST_CELLS = 1 << 26  # of the indicators that are held at once


@dataclass(frozen=True)
class Boxes:
    """A split's gain is (sum of residuals)^2 / curvature, so each region is scaled to match."""

    x: Floats
    residual: Floats
    leaves: Ints  # (rows, trees)
    leaf_scale: Floats  # (trees, LEAVES)
    columns: Ints  # a step is x[:, column] > cut
    cuts: Floats
    above: Floats  # its share of the curvature
    target: Floats  # (leaves and steps, k)

    def rarity(self) -> Floats:
        """Give each row of the pool one over the share of its leaves, on average."""
        pairs = zip(self.leaf_scale, self.leaves.T, strict=True)
        return sum((scale[codes] ** 2 for scale, codes in pairs), np.zeros(len(self.x)))

    def functions(self, at: Ints) -> ProductSet:
        """Each region's indicator times the residual."""
        trees, width = np.arange(len(self.leaf_scale)), self.leaf_scale.size
        left, leaves = np.zeros((len(at), len(self.target)), "f4"), self.leaves[at]
        left[np.arange(len(at))[:, None], leaves + trees * LEAVES] = self.leaf_scale[trees, leaves]
        left[:, width:] = _steps(self.x[np.ix_(at, self.columns)] > self.cuts, self.above)
        return ProductSet([Product(left, self.residual[at].astype("f4"))], [self.target])


def make_boxes(x: Floats, teacher: Teacher, weights: Floats, most_rows: int) -> Boxes:
    """`most_rows` is the most that `functions` will be asked for."""
    leaves = teacher.leaves[:, : max(4, _MOST_CELLS // (most_rows * LEAVES))]
    information = weights * teacher.curvature / (weights @ teacher.curvature)
    residual = teacher.residual / max(np.sqrt(weights @ teacher.residual**2).max(), 1e-30)

    def leaf_sums(values: Floats) -> Floats:
        return np.array([np.bincount(column, values, LEAVES) for column in leaves.T])

    scale = 1 / np.sqrt((leaf_sums(information) + _SMALL) * leaves.shape[1] * LEAVES)
    in_leaves = np.array([(leaf_sums(weights * column) * scale).ravel() for column in residual.T]).T
    columns, cuts = _splits(x, teacher.importance, information)
    sides = np.array([x[:, c] > cut for c, cut in zip(columns, cuts, strict=True)], bool)
    sides = sides.reshape(len(cuts), len(x))
    above = np.array([information[side].sum() for side in sides])
    in_steps = cross(_steps(sides.T, above), residual.astype("f4"), weights)
    return Boxes(
        x=x,
        residual=residual,
        leaves=leaves,
        leaf_scale=scale,
        columns=columns,
        cuts=cuts,
        above=above,
        target=np.vstack([in_leaves, in_steps]),
    )


def _steps(sides: np.ndarray, above: Floats) -> Floats:
    scale = np.sqrt(_STEP_WEIGHT / max(len(above), 1) / (above * (1 - above) + _SMALL))
    return (sides - above.astype("f4")) * scale.astype("f4")


def _splits(x: Floats, importance: Floats, weights: Floats) -> tuple[Ints, Floats]:
    """Cuts at the quantiles of the most important columns."""
    columns: list[int] = []
    cuts: list[float] = []
    some = slice(0, None, max(1, len(x) // 10_000))
    levels = np.linspace(0, 1, _BINS + 1)
    for column in np.argsort(-importance, kind="stable")[:_MOST_STEPS]:
        edges = np.quantile(
            x[some, column], levels, weights=weights[some] + 1e-30, method="inverted_cdf"
        )
        edges = np.unique(edges)[:-1]
        columns, cuts = columns + [column] * len(edges), cuts + edges.tolist()
    return np.array(columns[:_MOST_STEPS], np.intp), np.array(cuts[:_MOST_STEPS])


def places(x: Floats, teacher: Teacher, size: Floats, cells: int) -> Floats:
    """Order the rows as a k-d tree does, from 0 to 1: near where few splits would part them.

    It halves `size` on the important columns in turn, down to about this many cells.
    """
    result = np.zeros(len(x))
    stack = [(np.arange(len(x)), 0.0, np.sqrt(teacher.importance))]
    size = size / size.sum()
    while stack:
        rows, start, claims = stack.pop()
        sizes = size[rows]
        column, is_low = _halves(x, rows, sizes, claims) if sizes.sum() > 1.5 / cells else (0, None)
        if is_low is None:
            result[rows] = start + sizes.sum() * (np.arctan(teacher.eta[rows, 0]) / np.pi + 0.5)
            continue
        claims[column] /= 2
        stack.append((rows[is_low], start, claims.copy()))
        stack.append((rows[~is_low], start + sizes[is_low].sum(), claims))
    return result


def _halves(x: Floats, rows: Ints, size: Floats, claims: Floats) -> tuple[int, np.ndarray | None]:
    """A split at the median of the column with the best claim. Constant columns lose theirs."""
    while len(rows) > 3 and claims[column := int(claims.argmax())] > 0:
        values = x[rows, column]
        if (top := values.max()) > values.min():
            order = np.argsort(values, kind="stable")
            cut = values[order[np.searchsorted(np.cumsum(size[order]), size.sum() / 2)]]
            return column, values <= cut if cut < top else values < cut
        claims[column] = 0
    return 0, None
