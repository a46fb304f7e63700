"""Checks of the rows that a method drew, against the table's exact sums."""

from __future__ import annotations

import dataclasses

import numpy as np

from squashcli.columns.frame import STRATA, Frame, read_frame
from squashcli.columns.responses import responses
from squashcli.design.coded import coded_matrix
from squashcli.errors import QualityError
from squashcli.numerics.arrays import Floats
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.sampling.sizes import allot
from squashcli.squashing.engine.pool_fit import first_null, fit_model
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw
from squashcli.sums.exact import Sums

_MUCH_WORSE = 3  # times the loss of a random sample
_LUCK = 10  # and this over the number of coefficients, which a random sample seldom passes
_SAMPLE_ROWS = 16_000
_EXACT = 1e-6  # of a count


def check_strata_room(shares: Floats, rows: int, folds: int | None) -> None:
    """Each stratum takes a row of each fold, and small strata must leave enough for the large."""
    shares, rows_each = shares[shares > 0], rows // (folds or 1)
    if len(shares) <= rows_each:
        counts = allot(shares, np.full(len(shares), rows_each), rows_each)
        if rows_each * np.sum(shares**2 / counts) <= _MUCH_WORSE:
            return
    held = f"{rows_each:,} rows" + (f" in each of {folds} --folds" if folds else "")
    cause = "cannot hold one of each" if len(shares) > rows_each else "leave too few for the large"
    raise QualityError(
        f"--strata makes {len(shares):,} combinations, and {held} {cause}. Raise -n, or give fewer"
        f" --strata{' or --folds' * bool(folds)}."
    )


def _frame(table: PoolTable, draw: Draw) -> Frame:
    if draw.at is not None:
        return table.frame.take(draw.at)
    return read_frame(draw.rows, dataclasses.replace(table.roles, weights=None))


def count_lapses(table: PoolTable, draw: Draw, sums: Sums, of_classes: bool) -> list[str]:
    """Check the strata's counts, and the classes' if asked."""
    pool, counted = table.arrays, {}
    if strata := sums.levels.get(STRATA):
        codes = _frame(table, draw).labels[STRATA].lookup(strata.names)
        counted["--strata"] = codes, pool.stratum_shares
    if of_classes and draw.at is not None:
        counted["the classes"] = pool.rows.classes[draw.at], pool.class_shares
    lapses = []
    for what, (codes, shares) in counted.items():
        gaps = np.bincount(codes, draw.weights, len(shares)) - shares
        if (miss := np.max(np.abs(gaps) / np.maximum(shares, 1e-6))) > _EXACT:
            lapses.append(
                f"the counts of {what} are off by up to {100 * miss:.2g}%. More rows (-n) would"
                " help."
            )
    return lapses


def levels_without_a_class(table: PoolTable, draw: Draw, sums: Sums) -> list[str]:
    """Name the levels that lack a class in the squash alone, so that a fit would separate them."""
    known = table.arrays.known_classes
    if known < 2 or draw.at is None:
        return []
    sums = sums.regroup([table.outcome.name_of(name) for name in sums.classes])
    frame, classes, names = _frame(table, draw), table.arrays.rows.classes[draw.at], []
    for block in table.design.blocks:
        if block.label and not block.number:
            levels = sums.levels[block.label]
            is_lacking = levels.weight > 0
            is_lacking[classes, frame.labels[block.label].lookup(levels.names)] = False
            for at in np.flatnonzero(is_lacking[:known].any(0)):
                names.append(f"{block.term}[{levels.names[at] or '(missing)'}]")
    return names


def is_worse_than_sample(table: PoolTable, draw: Draw) -> bool:
    """Whether the declared model loses much more than on a random sample of as many rows.

    With g the error in its score, H its Hessian and J the score's covariance, it loses
    g'H^-1 g / 2, and on n random rows tr(H^-1 J) / 2n. Without a model the means stand in.
    """
    pool, frame, width = table.arrays, _frame(table, draw), table.arrays.main_width
    rows = dataclasses.replace(
        pool.rows,
        v=coded_matrix(table.design, frame),
        responses=tuple(responses(frame, table.roles, table.outcome)),
    )
    x, drawn = pool.rows.leading(width), rows.leading(width)
    if null := first_null(pool):
        size = pool.weights * np.linalg.norm(x.numbers, axis=1) ** 2
        model = fit_model(
            pool, pool.sample(size, _SAMPLE_ROWS, np.random.default_rng(0)), null, width
        )
        fit = model.at(pool.rows)
        gaps = drawn.cross(model.at(rows).residual, draw.weights)
        gaps -= x.cross(fit.residual, pool.weights)
        curvatures, squares = fit.information.T, fit.residual.T**2
    else:
        gaps = drawn.totals([draw.weights]) - x.totals([pool.weights])
        curvatures = squares = np.ones((1, len(x)))
    loss = sample_loss = 0.0
    for gap, curvature, square in zip(gaps.T, curvatures, squares, strict=True):
        rotation = whitener(x.gram(pool.weights * curvature), 1e-6)
        loss += np.sum((gap @ rotation) ** 2)
        sample_loss += np.sum(rotation * (x.gram(pool.weights * square) @ rotation))
    return loss * len(draw.weights) > (_MUCH_WORSE + _LUCK / gaps.size) * sample_loss


def columns_off(table: PoolTable, draw: Draw, tolerance: float) -> dict[str, float]:
    """Each term's worst miss over the tolerance, in standard deviations, worst first.

    A miss is in a mean over the rows with a response, or over one class of a classification.
    """
    v, codes = table.encode(draw.rows)
    known, exact = list(range(table.arrays.known_classes)), table.arrays.exact
    means = exact[:, 0].sum(0)
    sd = np.sqrt(np.maximum(np.nan_to_num(np.diag(exact.sum(0)) - means**2, nan=1), 1e-30))
    misses = np.zeros(len(sd))
    for classes in [[c] for c in known] if table.outcome.classes else [known]:
        target = exact[classes, 0].sum(0)
        gap = v.totals([draw.weights * np.isin(codes, classes)])[:, 0] - target
        misses = np.maximum(misses, np.abs(gap) / np.r_[1, sd[1:]] / max(target[0], 1e-300))
    owners = table.owners
    worst: dict[str, float] = {}
    for place in np.argsort(-misses, kind="stable"):
        if misses[place] > tolerance:
            worst.setdefault(owners[place], float(misses[place]))
    return worst
