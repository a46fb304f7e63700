"""Calibrate the pool to the exact sums, so that it stands for the table.

A model's score is x times its residual. So, class by class, the weights are made to meet the totals
of x times all that comes near a residual: 1, the pilot's residual, the response, the exposure and a
first fit's linear predictor and its strongest terms; and the totals in each band of each number.
The pool then errs only on what those leave unexplained.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.columns.frame import STRATA, Frame
from squashcli.design.coded import coded_matrix
from squashcli.design.declared import Directions, multiplier_directions
from squashcli.design.known_totals import KnownTotals, class_codes, known_totals, with_numbers
from squashcli.design.pool_functions import band_margins, design_functions, stratum_margin
from squashcli.design.refine import with_exact_score
from squashcli.design.weighted_pool import Calibration, ClassFit, WeightedPool, design_weighted
from squashcli.errors import listing
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.calibration.raking import rake
from squashcli.numerics.parallel import each
from squashcli.reporting import Reporter
from squashcli.scan.pieces import Scan
from squashcli.sums.exact import PILOT, ratio
from squashcli.sums.moments import Moments
from squashcli.sums.pilot import GIVEN

_STEP = "calibrating the pool"
# The mean square of the weights' relative change. It is about the variance that they add.
_LARGEST_CHANGE = 0.7
_LEAST_RATIO = 1e-6  # of a weight to its design weight
# A pilot whose variance in the table is this many times that in the pool has wild values that the
# pool lacks, and meeting its sums would do harm.
_WILD = 4
_POOR = 1.5  # times the variance of the residuals of the run's own pilot


@dataclass(frozen=True)
class _Attempt:
    ridge: float  # in rows; a total that rests on fewer is let go
    has_subsets: bool = False
    has_given: bool = False  # the columns of --pilot
    has_pilots: bool = True
    is_lapse: bool = False


_ATTEMPTS = (
    _Attempt(1e-3, has_subsets=True, has_given=True),
    _Attempt(1e-3, has_given=True),
    _Attempt(1e-3, has_subsets=True),
    _Attempt(1e-3),
    _Attempt(1.0, has_given=True),
    _Attempt(1.0),
    _Attempt(1.0, has_pilots=False),
    _Attempt(30.0, has_pilots=False, is_lapse=True),
    _Attempt(1000.0, has_pilots=False, is_lapse=True),
)


def calibrate_pool(
    moments: Moments, reporter: Reporter | None = None, scan: Scan | None = None
) -> WeightedPool:
    """With `scan`, the table is read again for the declared model's exact score (--refine)."""
    drawn, reporter = design_weighted(moments), reporter or Reporter()
    if (drawn.pool.inclusion == 1).all():
        return drawn
    totals, frame = known_totals(moments), with_numbers(drawn.frame, drawn.pool.pilot)
    calibrated = _calibrated(totals, frame, drawn, reporter)
    if scan is None:
        return calibrated
    return _calibrated(*with_exact_score(totals, frame, calibrated.weights, scan), drawn, reporter)


def _calibrated(
    totals: KnownTotals, frame: Frame, drawn: WeightedPool, reporter: Reporter
) -> WeightedPool:
    sums = totals.sums
    codes = class_codes(frame, totals.roles, totals.outcome, sums.classes)
    places = np.unique(codes).tolist()
    reporter.step(_STEP, 0, len(places))
    directions = multiplier_directions(totals, frame, drawn.weights)
    members = {place: np.flatnonzero(codes == place) for place in places}

    def one_class(place: int) -> tuple[Floats, ClassFit]:
        at = members[place]
        # Rows without a response count in no model, and need only their means.
        is_idle = sums.classes[place] is None and not totals.roles.also
        offered = (
            Directions(directions.declared[:, :1], directions.subsets[:, :0], directions.curved)
            if is_idle
            else directions
        )
        return _calibrated_class(totals, frame, at, drawn.pool.inclusion[at], place, offered)

    weights, fits = np.zeros(frame.size), {}
    for place, (raked, fit) in zip(places, each(one_class, places), strict=True):
        weights[members[place]], fits[place] = raked * (sums.weight[place] / raked.sum()), fit
        reporter.step(_STEP, len(fits), len(places))
    if strata := sums.levels.get(STRATA):  # what raking leaves is tiny, and counts are promised
        cells = codes * len(strata.names) + frame.labels[STRATA].lookup(strata.names)
        targets = strata.weight.ravel()
        weights *= ratio(targets, np.bincount(cells, weights, len(targets)))[cells]
    weights *= sums.weight.sum() / weights.sum()  # a class may have no row in the pool
    missed = [sums.classes[place] for place, fit in fits.items() if fit.is_lapse]
    foremost = (
        1 + len(totals.pilots) + bool(totals.outcome.family and totals.outcome.family.is_linear)
    )
    calibration = Calibration(
        design=totals.design,
        frame=frame,
        codes=codes,
        fits=fits,
        numbers=directions.curved,
        pilots=totals.pilots,
        foremost=foremost,
    )
    return dataclasses.replace(
        drawn, weights=weights, lapses=_lapses(missed), calibration=calibration
    )


def _calibrated_class(
    totals: KnownTotals, frame: Frame, at: Ints, inclusion: Floats, place: int, offered: Directions
) -> tuple[Floats, ClassFit]:
    """Weights for the rows `at`, which are those of the class at `place`."""
    sums, is_free, own_weights = totals.sums, inclusion < 1, frame.row_weights[at]
    none = offered.declared[:, :0]
    if not is_free.any():
        return own_weights, ClassFit(none)
    frame = frame if len(at) == frame.size else frame.take(at)
    base = own_weights / inclusion / sums.weight[place]
    x, products = coded_matrix(totals.design, frame), totals.products[place] / sums.weight[place]
    wild = np.r_[_wild(totals, frame, base, products), _poor(totals)]
    given = np.setdiff1d(totals.given, wild)
    products[totals.pilots] = np.nan  # they multiply the design's columns, and are none themselves
    for attempt in _ATTEMPTS:
        if (attempt.has_subsets and not offered.subsets.size) or (
            attempt.has_given and not given.size
        ):
            continue
        directions = np.c_[offered.declared, offered.subsets if attempt.has_subsets else none]
        left_out = np.r_[wild, given[:0] if attempt.has_given else given]
        left_out = left_out if attempt.has_pilots else totals.pilots
        functions = design_functions(
            x, directions[:, ~directions[left_out].any(0)], products, base, is_free
        )
        names = {totals.design.names[column] for column in left_out}
        banded = tuple(n for n in sums.banded if n not in names and directions.shape[1] > 1)
        margins = []
        if not attempt.is_lapse:
            shares = base / base.sum()
            margins = band_margins(frame, sums, place, offered.curved, banded, shares, is_free)
        margins += functions.margins + stratum_margin(frame, sums, place, is_free)
        weights = rake(base, inclusion, functions.core, margins, attempt.ridge)
        if weights is not None and base @ (weights / base - 1) ** 2 < _LARGEST_CHANGE:
            fit = ClassFit(functions.directions, banded)
            # No row may vanish: the methods draw rows in proportion to their weights.
            weights = np.maximum(weights, base * _LEAST_RATIO)
            return weights, ClassFit(none, (), True) if attempt.is_lapse else fit
    return base, ClassFit(none, is_lapse=True)


def _wild(totals: KnownTotals, frame: Frame, weights: Floats, products: Floats) -> Ints:
    """The pilot's columns whose spread the pool's rows do not show."""
    blocks = {span.start: block for block, span in totals.design.spans()}
    at = totals.pilots
    means, seen = products[0, at], np.zeros(len(at))
    for place, column in enumerate(at):
        seen[place] = weights @ (blocks[column].scores(frame) - means[place]) ** 2
    return at[products[at, at] - means**2 > _WILD * seen]


def _poor(totals: KnownTotals) -> Ints:
    """The columns of a --pilot that fits the table much worse than the run's own."""
    names, squares = (
        totals.design.names,
        dict(zip(totals.sums.numbers, totals.sums.sd() ** 2, strict=True)),
    )
    poor = []
    for column in totals.given:
        run_pilot = PILOT + names[column].removeprefix(GIVEN)
        if run_pilot in names and squares[names[column]] > _POOR * squares[run_pilot]:
            poor.append(column)
    return np.array(poor, np.intp)


def _lapses(classes: list[str | None]) -> tuple[str, ...]:
    if not classes:
        return ()
    names = [name or "no response" for name in classes if name != ""]
    where = f" for {listing(names)}" if names else ""
    return (
        f"the pool has too few rows to meet the table's exact sums{where}, so the squash is less"
        " close than it could be. Read the table with a larger --pool.",
    )
