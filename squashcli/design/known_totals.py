"""What the exact sums tell of the pool's columns, and the declared model on those columns."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from squashcli.columns.classes import Names, Outcome, class_places, classify
from squashcli.columns.frame import Frame, Range
from squashcli.columns.roles import Roles
from squashcli.design.exact_products import exact_products
from squashcli.design.matrix import Design, build_design, number_blocks
from squashcli.design.preparation import Preparation, prepare
from squashcli.numerics.arrays import Floats, Ints
from squashcli.sums.exact import Sums
from squashcli.sums.moments import Moments
from squashcli.sums.pilot import GIVEN
from squashcli.tables.schema.labels import Labels

_MOST_LEVELS = 1000  # rarer ones share a column; a model of this size is still fitted in a second


@dataclass(frozen=True)
class KnownTotals:
    roles: Roles
    outcome: Outcome
    sums: Sums  # by the outcome's classes
    design: Design  # the terms, the raw form of each number that has a power, and the multipliers
    products: Floats  # (classes, p, p): the table's sums of x x'; NaN where the pass kept none
    declared: Ints  # the columns of the declared model
    linear: Ints  # the same with raw numbers, whose products are known
    outcomes: Ints  # the numbers that are no terms, such as the response and the exposure
    pilots: Ints  # the pilot's residuals

    @property
    def given(self) -> Ints:
        """Pick the `pilots` that come from --pilot."""
        names = self.design.names
        return np.array([at for at in self.pilots if names[at].startswith(GIVEN)], np.intp)


def known_totals(moments: Moments) -> KnownTotals:
    roles, outcome = moments.roles, moments.outcome
    preparation = prepare(moments.sums, roles, outcome)
    sums = moments.sums.regroup([outcome.name_of(name) for name in moments.sums.classes])
    terms = build_design(sums, roles, preparation, most_levels=_MOST_LEVELS).blocks
    numbers = number_blocks(sums, Preparation())
    raw = [dataclasses.replace(numbers[b.term], has_flag=False) for b in terms if b.power != 1]
    in_terms = {part.key for term in roles.terms if (part := term.parts(roles.labels)[0])}
    further = [
        dataclasses.replace(block, has_flag=False)
        for name, block in numbers.items()
        if name not in in_terms
    ]
    design = Design((*terms, *raw, *further))
    spans, width = design.spans(), len(design.names)
    main = [(block, span) for block, span in spans[: len(terms)] if block.term in roles.predictors]
    declared = [0, *(column for _, span in main for column in range(span.start, span.stop))]
    powered = [span.start for block, span in main if block.power != 1]
    first_further = width - len(further)
    first_pilot = width - sum(block.number in sums.pilots for block in further)
    linear = [*sorted({*declared} - {*powered}), *range(first_further - len(raw), first_further)]
    return KnownTotals(
        roles=roles,
        outcome=outcome,
        sums=sums,
        design=design,
        products=exact_products(design, sums),
        declared=np.array(declared),
        linear=np.array(linear),
        outcomes=np.arange(first_further, first_pilot),
        pilots=np.arange(first_pilot, width),
    )


def with_numbers(frame: Frame, numbers: dict[str, Floats]) -> Frame:
    """Add further numbers, which have no gaps."""
    ranges = {name: Range(values.min(), values.max(), False) for name, values in numbers.items()}
    return dataclasses.replace(
        frame, numbers=frame.numbers | numbers, ranges={**frame.ranges, **ranges}
    )


def class_codes(frame: Frame, roles: Roles, outcome: Outcome, classes: Names) -> Ints:
    """Each row's place among the outcome's classes."""
    found = classify(frame, roles)
    return class_places(Labels(found.codes, tuple(map(outcome.name_of, found.names))), classes)
