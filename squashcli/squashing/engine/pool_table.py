"""The pool as the methods see it: its rows, and the same rows as the engine's arrays."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from squashcli.columns.classes import Names, Outcome
from squashcli.columns.frame import STRATA, Frame, read_frame
from squashcli.columns.responses import responses
from squashcli.columns.roles import Roles
from squashcli.design.coded import coded_matrix
from squashcli.design.exact_products import exact_products
from squashcli.design.known_totals import class_codes
from squashcli.design.matrix import Design, build_design, number_blocks
from squashcli.design.preparation import Preparation, prepare
from squashcli.design.weighted_pool import WeightedPool
from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.coded import CodedMatrix
from squashcli.numerics.sampling.keys import scramble
from squashcli.squashing.engine.arrays import PoolArrays, PoolColumn, RowArrays
from squashcli.squashing.engine.other_columns import other_columns
from squashcli.sums.moments import Moments


@dataclass(frozen=True)
class PoolTable:
    roles: Roles
    outcome: Outcome
    preparation: Preparation
    classes: Names  # None is the class of rows without a response
    design: Design  # of `RowArrays.v`
    uniform_rate: float
    # One entry for each row of the pool:
    rows: pa.Table
    frame: Frame
    keys: Floats
    inclusion: Floats
    arrays: PoolArrays

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def owners(self) -> list[str]:
        """The column or term behind each column of the design."""
        return [self.roles.response or self.design.owners[0], *self.design.owners[1:]]

    def uniform_order(self, seed: int | None) -> tuple[Ints, Floats]:
        """The pool's uniform sample in random order, and the rate at which each row would join.

        A seed of None keeps the keys of the pass, so that the order does not depend on the pool's
        size. Rows with weights come in proportion to them.
        """
        weights = self.frame.row_weights
        reach = np.minimum(1, weights * self.uniform_rate)
        inside = np.flatnonzero(self.keys < reach)
        keys = self.keys[inside]
        if seed is not None:
            keys = scramble(keys.view(np.uint64), seed, "order") * reach[inside]
        rates = keys / weights[inside]
        order = np.argsort(rates, kind="stable")
        return inside[order], rates[order]

    def encode(self, rows: pa.Table) -> tuple[CodedMatrix, Ints]:
        """The design's matrix and the class codes of other rows."""
        frame = read_frame(rows, dataclasses.replace(self.roles, weights=None))
        classes = class_codes(frame, self.roles, self.outcome, self.classes)
        return coded_matrix(self.design, frame), classes

    def part(self, at: Ints) -> PoolTable:
        """Some of the pool's rows as a table of their own, whose means are theirs."""
        return dataclasses.replace(
            self,
            rows=self.rows.take(at),
            frame=self.frame.take(at),
            keys=self.keys[at],
            inclusion=self.inclusion[at],
            arrays=self.arrays.part(at),
        )


def pool_table(moments: Moments, weighted: WeightedPool, most_levels: int | None) -> PoolTable:
    """Beyond `most_levels` in all, each label's rarest levels share a column."""
    roles, outcome, pool, frame = moments.roles, moments.outcome, weighted.pool, weighted.frame
    preparation = prepare(moments.sums, roles, outcome)
    sums = moments.sums.regroup([outcome.name_of(name) for name in moments.sums.classes])
    total, strata = sums.weight.sum(), sums.levels.get(STRATA)
    terms = build_design(sums, roles, preparation, most_levels=most_levels)
    main = Design(tuple(block for block in terms.blocks if block.term in roles.predictors))
    numbers = number_blocks(sums, Preparation())
    extras = [
        dataclasses.replace(numbers[name], has_flag=False)
        for name in (None if outcome.classes else roles.response, roles.exposure, roles.trials)
        if name in numbers
    ]
    design = Design((*terms.blocks, *extras))
    v, predictors = coded_matrix(design, frame), []
    codes = {int(label.columns[0]): label.codes for label in v.labels}
    for block, span in main.spans():
        places = range(span.start, span.stop)
        if block.label is None:
            predictors.append(PoolColumn(block.term, frame.numbers[str(block.number)], 0, places))
        else:
            predictors.append(PoolColumn(block.term, codes[span.start], len(places) + 1, places))
    classified = roles.response if outcome.classes else None
    described = {classified, roles.weights, *(block.term for block in main.blocks)}
    rows = RowArrays(
        v,
        (*predictors, *other_columns(pool.rows, described, roles)),
        tuple(responses(frame, roles, outcome)),
        class_codes(frame, roles, outcome, sums.classes),
        frame.labels[STRATA].lookup(strata.names) if strata else np.zeros(frame.size, np.intp),
    )
    arrays = PoolArrays(
        rows=rows,
        weights=weighted.weights / weighted.weights.sum(),
        main_width=len(main.names),
        width=len(terms.names),
        exact=exact_products(design, sums) / total,
        known_classes=sum(name is not None for name in sums.classes),
        is_classification=bool(outcome.classes),
        stratum_shares=strata.weight.sum(0) / total if strata else np.zeros(0),
        number_columns=np.array([s.start for b, s in terms.spans() if not b.label], np.intp),
        levels=tuple(frame.labels[b.label].codes for b in terms.blocks if b.label and not b.number),
        flag_columns=np.array([s.start + 1 for b, s in terms.spans() if b.has_flag], np.intp),
    )
    return PoolTable(
        roles=roles,
        outcome=outcome,
        preparation=preparation,
        classes=sums.classes,
        design=design,
        uniform_rate=moments.uniform_rate,
        rows=pool.rows,
        frame=frame,
        keys=pool.keys,
        inclusion=pool.inclusion,
        arrays=arrays,
    )
