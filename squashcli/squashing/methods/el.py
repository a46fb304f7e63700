"""`el`, the paper's method: a uniform sample, weighted to meet the class-wise means."""

from __future__ import annotations

import numpy as np

from squashcli.errors import QualityError, listing
from squashcli.numerics.calibration.feasibility import least_misses
from squashcli.numerics.calibration.replicates import residual_replicates, signs
from squashcli.numerics.calibration.solver import Problem, solve
from squashcli.numerics.calibration.whitening import whitener
from squashcli.numerics.parallel import gram
from squashcli.squashing.engine.constraints import HardFunctions, count_groups, mean_groups
from squashcli.squashing.engine.pool_table import PoolTable
from squashcli.squashing.engine.request import Draw, Request, pool_draw
from squashcli.squashing.methods.sampled import uniform_sample

_EXACT = 1e-9  # in standard deviations


def squash(table: PoolTable, request: Request) -> Draw:
    at, base, inclusion = uniform_sample(table, request, request.rows)
    functions = HardFunctions(count_groups(table.arrays) + mean_groups(table.arrays, True))
    rows, shares = table.arrays.rows.take(at), table.arrays.stratum_shares
    in_strata = (rows.strata[:, None] == np.arange(len(shares))) - shares
    values = np.c_[functions.values(rows), in_strata]
    a = np.c_[np.ones(len(at)), values]
    rotation = whitener(gram(a, base), 1e-13)
    problem = Problem(a @ rotation, rotation[0], base, 0.0, request.distance, request.max_weight)
    solution = solve(problem, tolerance=1e-12)
    weights = solution.weights
    # The check is on the functions themselves, since whitening drops those that no row can move.
    gaps = np.abs(np.r_[weights.sum() - 1, weights @ values])
    is_positive = request.distance == "euclidean" or weights.min() > 0
    if not (gaps.max() < _EXACT and is_positive):
        misses = least_misses(values, np.zeros(values.shape[1]), base, request.max_weight)
        owners = np.take(table.owners, functions.columns()).tolist() + ["--strata"] * len(shares)
        raise QualityError(_diagnosis(owners, misses, gaps[1:], request))
    spread = weights * np.sqrt((1 - inclusion) / base)
    noise = signs(len(at), request.generator("replicates")) * spread[:, None]
    replicates = residual_replicates(problem.a, base, noise, 1e-12)
    return pool_draw(table, at, weights, replicates, largest_ratio=(weights / base).max())


def _diagnosis(owners: list[str], misses: np.ndarray, gaps: np.ndarray, request: Request) -> str:
    is_proven = misses.max(initial=0) > _EXACT
    sizes = misses if is_proven else gaps
    order = np.argsort(-sizes, kind="stable")
    names = dict.fromkeys(owners[place] for place in order if sizes[place] > _EXACT)
    verdict = "no positive weights exist" if is_proven else "no weights were found"
    capped = " under --max-weight" * (request.max_weight is not None)
    return (
        f"{verdict}{capped} on these {request.rows:,} rows: the means of {listing(names, 20)}"
        " cannot be met.\nAsk for more rows (-n), or use --method auto, which picks rows that can."
    )
