"""How much of a fit's table lies in each level, and along each number."""

from __future__ import annotations

import dataclasses

import numpy as np

from squashcli.columns.frame import read_frame
from squashcli.design.matrix import Block
from squashcli.models.optimum import Optimum
from squashcli.models.rows import CountedRows, FitRows
from squashcli.models.tally import row_volumes
from squashcli.numerics.arrays import Floats
from squashcli.numerics.quantiles import round_histogram

_HISTOGRAM_ROWS = 50_000  # more would only cost time, in a fit that has the table's totals


def _by_level(
    optimum: Optimum, totals: Floats, sample: CountedRows, values: Floats
) -> list[tuple[Block, Floats]]:
    """Total each label's levels, its reference first. Beside a number it has no totals but a main
    effect's, so the sample's `values` stand in."""
    layout, found = optimum.layout, []
    exact = {b.label: totals[span] for b, span in layout.spans() if b.label and not b.number}
    for block, columns in zip(layout.blocks, layout.columns.blocks, strict=True):
        if block.label and block.term not in layout.idle:
            if block.number:
                places = columns.row_places(sample.frame)
                sums = np.bincount(places[places >= 0], values[places >= 0], columns.width)
                found.append((block, sums * totals[0] / values.sum()))
            else:
                found.append((block, exact[block.label]))
    return found


def level_shares(optimum: Optimum, sample: CountedRows) -> dict[str, list[float]]:
    """See `Encoding.shares`. An unseen level of a shrunk label has no effect."""
    tally = optimum.reading.tally
    return {
        block.term: (sums[len(block.reference) :] / tally.weight * (not block.is_shrunk)).tolist()
        for block, sums in _by_level(optimum, tally.sums, sample, sample.weights)
    }


def level_volumes(
    optimum: Optimum, sample: CountedRows, scale: float
) -> dict[str, dict[str | None, float]]:
    volumes = row_volumes(optimum.layout.encoding, sample)
    found = _by_level(optimum, optimum.reading.tally.volumes, sample, volumes)
    return {
        str(block.label): dict(
            zip(block.reference + block.levels, (sums * scale).tolist(), strict=True)
        )
        for block, sums in reversed(found)  # a main effect has the last word
    }


def histograms(optimum: Optimum, rows: FitRows, scale: float) -> dict[str, tuple[Floats, Floats]]:
    """Count the volume along each number: in the sample, where the table is streamed."""
    roles, counted = rows.encoding.roles, rows.counted
    numeric = filter(None, (term.parts(roles.labels)[0] for term in roles.terms))
    names = tuple(dict.fromkeys(factor.column for term in numeric for factor in term.factors))
    numbers = counted.frame.numbers
    if lacking := tuple(name for name in names if name not in numbers):
        assert rows.cells is not None
        reading = dataclasses.replace(roles.bare(), predictors=lacking)
        numbers = numbers | read_frame(rows.cells, reading, rows.dialect).take(counted.at).numbers
    at = slice(None, None, 1 + len(counted.y) // _HISTOGRAM_ROWS if rows.stream else 1)
    volumes = row_volumes(rows.encoding, counted)[at]
    volumes = volumes * (optimum.reading.tally.volumes[0] * scale / volumes.sum())
    return {name: round_histogram(numbers[name][at], volumes) for name in names}
