"""The moments as the methods see them: the pool as arrays, beside the table's exact means."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.frame import STRATA, Frame, read_frame
from squashcli.columns.roles import Roles
from squashcli.design.exact_products import exact_products
from squashcli.design.known_totals import class_codes
from squashcli.design.matrix import Design, build_design, number_blocks
from squashcli.design.preparation import Preparation, prepare
from squashcli.design.weighted_pool import WeightedPool
from squashcli.numerics.arrays import Floats, Ints, Mask
from squashcli.numerics.families import Family
from squashcli.numerics.parallel import gram
from squashcli.numerics.sampling.keys import scramble
from squashcli.sums.moments import Moments


@dataclass(frozen=True)
class Population:
    """Shares and means are of the whole table, whose weight counts as 1."""

    roles: Roles
    outcome: Outcome
    preparation: Preparation
    classes: Names  # None is the class of rows without a response
    design: Design  # the predictors, then further terms, then a numeric response and the exposure
    main_width: int  # columns of the intercept and the predictors
    width: int  # and of the further terms
    exact: Floats  # (classes, columns, columns): means of v v' within the class; NaN if unknown
    stratum_shares: Floats  # empty without --strata
    uniform_rate: float
    y_scale: tuple[float, float]  # the centre and scale of a gaussian response, less the offset
    # One entry for each row of the pool:
    rows: pa.Table
    frame: Frame
    keys: Floats
    inclusion: Floats
    mass: Floats  # the share of the table that the row stands for
    codes: Ints  # into `classes`
    strata: Ints
    v: Floats  # the design's matrix
    y: Floats  # (rows, k), as the family's GLM takes it; a gaussian response is standardised
    offset: Floats

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def x(self) -> Floats:
        return self.v[:, : self.width]

    @property
    def family(self) -> Family | None:
        """The family of the pilot model; None where there is nothing to predict."""
        return self.outcome.family if self.y.shape[1] else None

    @property
    def pilot_family(self) -> Family:
        assert self.family
        return self.family

    @property
    def class_shares(self) -> Floats:
        return self.exact[:, 0, 0]

    @property
    def known_classes(self) -> list[int]:
        return [place for place, name in enumerate(self.classes) if name is not None]

    @property
    def is_known(self) -> Mask:
        return self.codes < len(self.known_classes)  # the missing class comes last

    @property
    def own_weights(self) -> Floats:
        return self.frame.row_weights

    def uniform_order(self, seed: int | None) -> tuple[Ints, Floats]:
        """The pool's uniform sample in random order, and the rate at which each row would join.

        A seed of None keeps the keys of the pass, so that the order does not depend on the pool's
        size. Rows with weights come in proportion to them.
        """
        reach = np.minimum(1, self.own_weights * self.uniform_rate)
        inside = np.flatnonzero(self.keys < reach)
        keys = self.keys[inside]
        if seed is not None:
            keys = scramble(keys.view(np.uint64), seed, "order") * reach[inside]
        rates = keys / self.own_weights[inside]
        order = np.argsort(rates, kind="stable")
        return inside[order], rates[order]

    def encode(self, rows: pa.Table) -> tuple[Floats, Ints]:
        """The design's matrix and the class codes of other rows."""
        frame = read_frame(rows, dataclasses.replace(self.roles, weights=None))
        return self.design.matrix(frame), class_codes(frame, self.roles, self.outcome, self.classes)

    def part(self, at: Ints) -> Population:
        """Some of the pool's rows as a table of their own, whose means are theirs."""
        mass, v, codes = self.mass[at] / self.mass[at].sum(), self.v[at], self.codes[at]
        exact = [gram(v[codes == c], mass[codes == c]) for c in range(len(self.classes))]
        count = len(self.stratum_shares)
        per_row = ("keys", "inclusion", "strata", "y", "offset")
        return dataclasses.replace(
            self,
            exact=np.array(exact),
            stratum_shares=np.bincount(self.strata[at], mass, count)[:count],
            rows=self.rows.take(at),
            frame=self.frame.take(at),
            mass=mass,
            codes=codes,
            v=v,
            **{name: getattr(self, name)[at] for name in per_row},
        )


def build_population(
    moments: Moments, weighted: WeightedPool, most_levels: int | None
) -> Population:
    roles, outcome = moments.roles, moments.outcome
    preparation = prepare(moments.sums, roles, outcome)
    sums = moments.sums.regroup([outcome.name_of(name) for name in moments.sums.classes])
    total = sums.weight.sum()
    pool, frame = weighted.pool, weighted.frame
    terms = build_design(sums, roles, preparation, most_levels=most_levels)
    main = Design(tuple(b for b in terms.blocks if b.term in roles.predictors))
    numbers = number_blocks(sums, Preparation())
    extras = [
        dataclasses.replace(numbers[name], has_flag=False)
        for name in (None if outcome.classes else roles.response, roles.exposure)
        if name in numbers
    ]
    design = Design((*terms.blocks, *extras))
    v, y = design.matrix(frame), outcome.targets(frame, roles)
    offset = frame.offset(roles)
    y_scale = (0.0, 1.0)
    if outcome.family and outcome.family.is_linear:
        y, offset = y - offset[:, None], np.zeros(len(pool))
        present = y[~np.isnan(y)]
        is_constant = not len(present) or present.min() == present.max()
        y_scale = y_scale if is_constant else (float(present.mean()), float(present.std()))
        y = y[:, :0] if is_constant else (y - y_scale[0]) / y_scale[1]
    if not sums.weight[sums.is_known].any():
        y = y[:, :0]
    strata = sums.levels.get(STRATA)
    return Population(
        roles=roles,
        outcome=outcome,
        preparation=preparation,
        classes=sums.classes,
        design=design,
        main_width=len(main.names),
        width=len(terms.names),
        exact=exact_products(design, sums) / total,
        stratum_shares=strata.weight.sum(0) / total if strata else np.zeros(0),
        uniform_rate=moments.uniform_rate,
        y_scale=y_scale,
        rows=pool.rows,
        frame=frame,
        keys=pool.keys,
        inclusion=pool.inclusion,
        mass=weighted.weights / weighted.weights.sum(),
        codes=class_codes(frame, roles, outcome, sums.classes),
        strata=frame.labels[STRATA].lookup(strata.names)
        if strata
        else np.zeros(len(pool), np.intp),
        v=v,
        y=np.nan_to_num(y, nan=outcome.family.placeholder if outcome.family else 0.0),
        offset=np.nan_to_num(offset),
    )
