"""A balanced draw by size, on any functions of the rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from squashcli.numerics.arrays import Floats, Ints
from squashcli.numerics.sampling.halving import thin
from squashcli.numerics.sampling.products import Products
from squashcli.numerics.sampling.sizes import proportional_inclusion, systematic
from squashcli.squashing.engine.coverage import cover, raked
from squashcli.squashing.engine.population import Population

CANDIDATES = 16  # for each row kept


def draw_balanced(
    population: Population,
    mass: Floats,
    size: Floats,
    likeness: Floats,
    functions: Callable[[Ints], Products],
    n: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """At most n of the pool's rows, and their sampling weights. Every class and stratum has one."""
    n = min(n, len(population))
    goal = proportional_inclusion(size, n)
    first = np.minimum(1, goal * CANDIDATES)
    at = systematic(first, np.lexsort((rng.random(len(mass)), likeness)), rng)
    base = mass[at] / first[at]
    kept, growth = thin(functions(at), base, goal[at] / first[at], likeness[at], n, rng)
    at, base = cover(population, mass, at[kept], base[kept] * growth, rng)
    return at, raked(population, at, base)
