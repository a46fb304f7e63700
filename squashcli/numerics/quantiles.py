"""Where to part a number: quantiles, the cuts of bands and the knots of splines.

One rule holds for all of them. A tie, which is a value that many rows share, has a band or a knot
to itself, and the other values share what is left in equal parts.
"""

from __future__ import annotations

import numpy as np

from squashcli.numerics.arrays import Floats, Ints, Mask

_SPIKE = 5  # times the weight of the values next to it
_SMALLEST_BAND = 0.1  # of an equal share: the few rows beside a tie are not parted more finely
_ROUND_STEPS = (1, 2, 5, 10)
_CURVE_POINTS = 30
_CURVE_TAIL = 0.002


def quantiles(x: Floats, weights: Floats, shares: Floats, interpolate: bool = True) -> Floats:
    """These are numpy's, on rows repeated by their weights; without `interpolate`, its `lower`."""
    order = np.argsort(x, kind="stable")
    ends = np.cumsum(weights[order]) / min(weights.mean(), 1)  # no fewer than there are rows
    places = shares * (ends[-1] - 1)
    whole = np.floor(places + 1e-9)
    below, above = (
        x[order][np.minimum(np.searchsorted(ends, whole + step + 0.5), len(x) - 1)]
        for step in (0, 1)
    )
    return below + np.maximum(places - whole, 0) * (above - below) if interpolate else below


def band_cuts(x: Floats, weights: Floats, count: int) -> Floats:
    """The rising cuts of about `count` bands, each closed above. Every cut is a value of x.

    There are fewer bands where x has few values, and more where ties leave more than `count`
    stretches. x has no NaN, and the weights are positive.
    """
    values, codes = np.unique(x, return_inverse=True)
    totals = np.bincount(codes, weights, len(values))
    return _cuts(values, totals, count, _SMALLEST_BAND * totals.sum() / count)


def _cuts(values: Floats, weights: Floats, count: int, least: float) -> Floats:
    if count < 2 or len(values) < 2:
        return values[:0]
    is_tie = _is_tie(weights, count)
    if not is_tie.any():
        cuts = quantiles(values, weights, _even_shares(count), interpolate=False)
        return np.unique(np.minimum(cuts, values[-2]))
    # A stretch is one tie, or all the values between two.
    starts = np.flatnonzero(np.r_[True, is_tie[1:] | is_tie[:-1]])
    stops = np.r_[starts[1:], len(values)]
    counts = _apportion(np.add.reduceat(weights * ~is_tie, starts), count, least)
    inner = [
        _cuts(values[start:stop], weights[start:stop], bands, least)
        for start, stop, bands in zip(starts, stops, counts.tolist(), strict=True)
    ]
    return np.sort(np.concatenate([values[stops[:-1] - 1], *inner]))


def _is_tie(weights: Floats, count: int) -> Mask:
    """A tie fills a band, or fills half of one and stands far above its neighbours."""
    bands = weights / weights.sum() * count
    neighbours = np.maximum(np.r_[0, weights[:-1]], np.r_[weights[1:], 0])
    return (bands >= 1 - 1e-9) | ((bands >= 0.5) & (weights >= _SPIKE * neighbours))


def _apportion(weights: Floats, count: int, least: float) -> Ints:
    """Each stretch gets a band, and each further band goes to the one whose bands are heaviest."""
    counts = np.ones(len(weights), np.intp)
    for _ in range(count - len(weights)):
        divided = weights / (counts + 1)
        if divided.max() < least:
            break
        counts[divided.argmax()] += 1
    return counts


def _even_shares(parts: int) -> Floats:
    return np.arange(1, parts) / parts


def spline_knots(x: Floats, weights: Floats, columns: int) -> Floats:
    """The ends of x and its quantiles, as in R's `ns`: one knot more than the spline has columns.

    Knots that fall on one tie become one, and the others move to the quantiles of the other
    values. So there are fewer knots only where x has fewer values.
    """
    values = np.unique(x)
    if len(values) <= columns + 1:
        return values
    fixed, is_free = values[[0, -1]], np.ones(len(x), bool)
    while True:
        inner = quantiles(x[is_free], weights[is_free], _even_shares(columns + 2 - len(fixed)))
        knots, repeats = np.unique(np.r_[fixed, inner], return_counts=True)
        ties = knots[repeats > 1]
        is_tied = is_free & np.isin(x, ties)
        if not is_tied.any():
            if len(ties):  # a quantile of the others lies between two of them, on an earlier tie
                others = np.setdiff1d(x[is_free], knots)
                knots = np.union1d(knots, others[np.searchsorted(others, ties) % len(others)])
            return knots
        fixed, is_free = np.union1d(fixed, ties), is_free & ~is_tied


def round_histogram(x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Round values at which to show a curve over x, and the weight that is nearest to each.

    They are x's own values where it has few. NaN is left out.
    """
    is_present = ~np.isnan(x) & (weights > 0)
    x, weights = x[is_present], weights[is_present]
    points = np.unique(x)
    if len(points) > _CURVE_POINTS:
        points = _round_points(x, weights, is_whole=bool((points == np.round(points)).all()))
    nearest = np.searchsorted((points[1:] + points[:-1]) / 2, x)
    return points, np.bincount(nearest, weights, len(points))


def _round_points(x: Floats, weights: Floats, is_whole: bool) -> Floats:
    """Even steps across all but the far tails, and finer ones wherever a step holds a fifth."""
    low, high = quantiles(x, weights, np.array([_CURVE_TAIL, 1 - _CURVE_TAIL]), interpolate=False)
    values, codes = np.unique(x, return_inverse=True)
    is_tie = _is_tie(np.bincount(codes, weights), 10)
    ties, is_other = values[is_tie], ~is_tie[codes]
    if low == high:
        low, high = values[0], values[-1]
    points, count = x[:0], _CURVE_POINTS
    for _ in range(4):
        points = np.union1d(points, _multiples(low, high, count, is_whole))
        edges = np.r_[values[0], points, values[-1]]
        between = np.bincount(np.searchsorted(points, x[is_other]), weights[is_other])
        if not is_other.any() or between.max() < between.sum() / 5:
            break
        low, high, count = edges[between.argmax()], edges[between.argmax() + 1], 10
        if low == high:
            break
    return np.union1d(points, ties)


def _multiples(low: float, high: float, most: int, is_whole: bool) -> Floats:
    """List, from low to high, the multiples of the least round step that has at most so many."""
    least = max((high - low) / most, float(is_whole))
    decade = int(np.floor(np.log10(least)))
    digit = next(digit for digit in _ROUND_STEPS if digit * 10.0**decade >= least * (1 - 1e-9))
    step = digit * 10.0**decade
    counts = range(int(np.ceil(low / step - 1e-9)), int(np.floor(high / step + 1e-9)) + 1)
    return np.array([float(f"{count * digit}e{decade}") for count in counts])
