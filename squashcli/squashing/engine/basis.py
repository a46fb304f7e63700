"""Functions of single rows that an analyst may turn to: ranks, bends, and the other columns."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from squashcli.numerics.arrays import Floats
from squashcli.numerics.parallel import block_stack, block_sum, cross, each
from squashcli.squashing.engine.constraints import number_columns
from squashcli.squashing.engine.population import Population
from squashcli.tables.cells import decoded, is_number, is_text, to_numbers
from squashcli.tables.dialect import TYPED

_KNOTS = np.linspace(-0.8, 0.8, 5, dtype="f4")
_RANKED = 48  # columns
_BENDS = 112  # products and hinges
_OTHER_LEVELS = 12
_OTHER_FUNCTIONS = 400


def ranks(values: Floats, mass: Floats) -> Floats:
    """The share of the table below each value, from -1 to 1; 0 where it is missing."""
    is_missing = np.isnan(values)
    order = np.argsort(np.where(is_missing, np.inf, values))[: len(values) - is_missing.sum()]
    result = np.zeros(len(values), "f4")
    if len(order):
        reached, ordered = np.cumsum(mass.take(order)), values.take(order)
        below = np.maximum.accumulate(reached[:-1] * (ordered[1:] > ordered[:-1]))
        result[order] = np.r_[0, below] * (2 / reached[-1]) - 1
    return result


def bends(population: Population, mass: Floats, signal: Floats, importance: Floats) -> Floats:
    """Ranks of the numbers, and their products and hinges, as float32.

    Both are capped: columns by `importance` (one for each column of x), and the rest by how much
    they go with `signal`, which is what the declared model leaves unexplained.
    """
    blocks = {span.start: block for block, span in population.design.spans()}
    columns = sorted(number_columns(population).tolist(), key=lambda c: -importance[c])[:_RANKED]
    if not columns:
        return np.zeros((len(population), 0), "f4")
    numbers = [population.frame.numbers[str(blocks[column].number)] for column in columns]
    rank = np.array(list(each(lambda values: ranks(values, mass), numbers))).T
    count = len(columns)
    first, second = np.triu_indices(count)
    hinged, knots = np.repeat(np.arange(count), len(_KNOTS)), np.tile(_KNOTS, count)
    if len(first) + len(hinged) > _BENDS:
        weights = (mass * signal).astype("f4")
        products = cross(rank, rank, weights)[first, second]
        lines = block_sum(
            lambda rows: np.abs(rank[rows].T[:, None] - _KNOTS[:, None]) @ weights[rows], len(rank)
        )
        strength = np.abs(np.r_[products, lines.ravel() / 2])
        chosen = np.sort(np.argsort(-strength, kind="stable")[:_BENDS])
        pairs, hinges = chosen[chosen < len(first)], chosen[chosen >= len(first)] - len(first)
        first, second, hinged, knots = first[pairs], second[pairs], hinged[hinges], knots[hinges]

    def part(rows: slice) -> Floats:
        own = rank[rows].T
        return np.vstack([own, own[first] * own[second], np.maximum(own[hinged].T - knots, 0).T]).T

    return block_stack(part, len(rank))


def other_columns(population: Population, mass: Floats) -> Floats:
    """Standard scores and common levels of the columns that the design leaves out, as float32."""
    modelled = {block.term for block in population.design.blocks} | {population.roles.response}
    names = [name for name in population.rows.column_names if name not in modelled]
    parts = list(each(lambda name: _describe(population.rows[name], mass), names))
    # Every column gets its first function before any gets a second.
    depth = max(map(len, parts), default=0)
    columns = [own[place] for place in range(depth) for own in parts if place < len(own)]
    keep = max(_OTHER_FUNCTIONS, len(parts))
    return np.array(columns[:keep], "f4").reshape(-1, len(population)).T.copy()


def _describe(cells: pa.ChunkedArray, mass: Floats) -> list[Floats]:
    cells = decoded(cells)
    if pa.types.is_temporal(cells.type) and cells.type.bit_width <= 64:
        cells = cells.cast(pa.int64() if cells.type.bit_width == 64 else pa.int32())
    if is_text(cells.type):
        encoded = cells.combine_chunks().dictionary_encode(null_encoding="encode")
        codes = encoded.indices.to_numpy()
        shares = np.bincount(codes, mass)
        common = np.argsort(-shares, kind="stable")[:_OTHER_LEVELS]
        candidates = [(codes == level).astype("f4") for level in common if shares[level] > 0.005]
    elif is_number(cells.type) or pa.types.is_boolean(cells.type):
        values = to_numbers(cells, "", (), TYPED)
        present = np.abs(values) < 1e100
        if not present.any():
            return []
        centred = np.where(present, values - np.average(values[present], weights=mass[present]), 0)
        candidates = [centred, *[present * 1.0] * (not present.all())]
    else:
        return []
    centred_ones = [values - mass @ values for values in candidates]
    return [(c / sd).astype("f4") for c in centred_ones if (sd := np.sqrt(mass @ c**2)) > 1e-12]
