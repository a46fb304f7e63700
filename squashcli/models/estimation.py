"""A GLM's estimate, from rows in memory or from as few reads of a table as will do."""

from __future__ import annotations

import dataclasses
import functools

import numpy as np

from squashcli.errors import DataError, quote
from squashcli.models.aliasing import choose_columns
from squashcli.models.layout import Layout
from squashcli.models.optimum import Estimand, Optimum, stated_penalty
from squashcli.models.reading import Guide, Reading, first_reading
from squashcli.models.rows import CountedRows, FitRows, Fitting, check_classes
from squashcli.models.search import Search
from squashcli.models.tally import References, Responses, settled
from squashcli.numerics import glm
from squashcli.numerics.arrays import Floats
from squashcli.numerics.gram import Gram
from squashcli.numerics.newton import Penalty, minimise
from squashcli.numerics.shape import shape_at
from squashcli.reporting import Reporter

_START_VARIANCE = 4.0  # of a coefficient, before any row is seen
_SHRUNK_VARIANCE = 0.1


def estimate(rows: FitRows, estimand: Estimand, reporter: Reporter) -> Fitting[Optimum]:
    if not len(rows.counted.y):
        raise DataError(
            f"no row has a value of {quote(rows.encoding.roles.response)} and a weight."
        )
    if not rows.stream:
        check_classes(rows.encoding, rows.frame)
    layout = Layout(rows.encoding, can_be_long=not estimand.l1).grown(rows.counted.frame)
    layout = layout.with_best_long()
    layout.check_width(is_final=False)
    if rows.stream:
        guide_for = functools.partial(_guide, rows.counted, estimand)
        reading = yield from first_reading(guide_for, layout, estimand.found_labels)
    else:
        observed = layout.observe(rows.counted)
        responses = Responses(layout.encoding, rows.counted)
        reading = Reading.of(layout, responses, observed, _null_start(layout, observed))
    _check_rows(reading)
    reading = reading.on(_settled(reading, estimand, estimand.references, reporter))
    layout, roles = reading.layout, reading.layout.encoding.roles
    layout.check_width()
    gram = _of_one_class(reading.totals.hessian, layout)
    columns = choose_columns(
        layout.columns, roles.predictors, gram, reporter, layout.in_design, estimand.l2 > 0
    )
    search = Search(rows, estimand, reading, gram, columns)
    yield from search.run()
    return (yield from search.optimum())


def _null_start(layout: Layout, rows: glm.Observations) -> Floats:
    family = layout.encoding.family
    return glm.null_start(family, rows.y, rows.offset, rows.weights, rows.x.width).T.ravel()


def _check_rows(reading: Reading) -> None:
    encoding, outcomes = reading.layout.encoding, reading.tally.outcomes[0]
    response = quote(encoding.roles.response)
    if not reading.tally.weight:
        raise DataError(f"there are no rows with a value of {response} and a weight above zero.")
    if not encoding.family.is_continuous and np.count_nonzero(outcomes) < 2:
        raise DataError(f"{response} has one value, so there is nothing to predict.")


def _settled(
    reading: Reading, estimand: Estimand, references: References, reporter: Reporter
) -> Layout:
    layout, tally = reading.layout, reading.tally
    is_lacking = (tally.outcomes == 0).any(1) & (not layout.encoding.family.is_continuous)
    return settled(layout, tally, references, is_lacking & (not estimand.is_penalised), reporter)


def _of_one_class(hessian: Gram, layout: Layout) -> Gram:
    """The Hessian stands in for X'WX, as no row's curvature has vanished yet."""
    width, k = layout.columns.width, layout.encoding.responses
    return (
        hessian
        if k == 1
        else Gram(np.einsum("aiaj->ij", hessian.dense.reshape(k, width, k, width)))
    )


def _guide(sample: CountedRows, estimand: Estimand, layout: Layout) -> Guide:
    family, rows = layout.encoding.family, layout.observe(sample)
    start = _null_start(layout, rows)
    mu = family.mean(rows.eta(start))
    scores = (rows.weights[:, None] * family.residual(rows.y, mu)) ** 2
    dispersion = float(scores.sum() / (rows.weights @ family.information(mu)).sum())
    reading = Reading.of(layout, Responses(layout.encoding, sample), rows, start)
    bases: dict[str, tuple[str | None, ...]] = {}
    if estimand.is_penalised:  # it is on the differences from the references
        guessed = References(preferred=estimand.references.preferred)
        bases = {
            b.term: b.reference for b in _settled(reading, estimand, guessed, Reporter()).blocks
        }

    def penalty(reading: Reading) -> Penalty:
        layout, tally = reading.layout, reading.tally
        variances, is_free = np.full(layout.columns.width, _START_VARIANCE), tally.squares > 0
        for block, span in layout.spans():
            variances[span] = _SHRUNK_VARIANCE if block.is_shrunk else _START_VARIANCE
            is_free[span.start + block.places(bases.get(block.term, ()))] = False
        ridge = np.r_[
            0, (1e-3 * tally.weight / len(rows) if family.is_linear else dispersion) / variances[1:]
        ]
        stated = stated_penalty(layout, tally, estimand)
        l2 = stated.l2 + layout.for_classes(ridge) / tally.weight
        return Penalty(l2, stated.l1, layout.for_classes(is_free))

    for _ in range(1 + family.has_shape):
        totals_at = functools.partial(glm.totals, family, rows)
        found = minimise(family, totals_at, start, penalty(reading), 1 / len(rows), 25)
        start = found.beta
        if family.has_shape:
            family = shape_at(family, rows.y, family.mean(rows.eta(start)), rows.weights)
    layout = dataclasses.replace(layout, encoding=layout.encoding.with_family(family))
    totals = found.totals.moved(found.step) if found.converged else found.totals
    reading = dataclasses.replace(reading, layout=layout, anchor=start, totals=totals)
    return Guide(reading, penalty, dispersion or 1.0)
