"""What the exact sums say against the roles that were guessed for a table."""

from __future__ import annotations

import numpy as np

from squashcli.columns.classes import Outcome
from squashcli.columns.roles import Roles
from squashcli.columns.warnings import looks_like_count, warn_of_labels
from squashcli.errors import listing, quote
from squashcli.numerics.families import GAUSSIAN, QUASIPOISSON
from squashcli.reporting import Reporter
from squashcli.sums.exact import Sums
from squashcli.tables.schema.labels import number_label

# Poisson counts have a variance near their mean, even before a model. Money's is hundreds of times
# it.
_MOST_DISPERSION = 20
_STRAY_SHARE = 1e-3  # of the rows, beside two values that all the others have


def is_count(sums: Sums, roles: Roles) -> bool:
    """Whether a response with an exposure is whole, and not far more spread than a count."""
    if (bands := sums.bands.get(str(roles.response))) is None or not sums.is_known.any():
        return True
    if not bands.is_exact or np.nansum(bands.upper % 1):
        return False
    at = [0, *(1 + sums.numbers.index(str(name)) for name in (roles.response, roles.exposure))]
    products = sums.about(0 * sums.centre).gram[sums.is_known].sum(0)[np.ix_(at, at)]
    _, total, exposure = products[0]
    residual = np.array([0, 1, -total / exposure if exposure else 0])
    return bool(residual @ products @ residual <= _MOST_DISPERSION * total)


def warn_of_sums(roles: Roles, sums: Sums, outcome: Outcome, reporter: Reporter) -> None:
    levels = {name: label.names for name, label in sums.levels.items()}
    warn_of_labels(roles, sums.classes, levels, reporter)
    response = quote(roles.response)
    if roles.may_be_money and outcome.family == QUASIPOISSON:
        reporter.note(
            f"{response} is no plain count, so the family is quasipoisson. For a total cost,"
            " consider"
            " --family tweedie."
        )
    bands = sums.bands.get(str(roles.response))
    if roles.family is None and outcome.family == GAUSSIAN and bands and bands.is_exact:
        is_present = ~np.isnan(bands.upper)
        values, weight = bands.upper[is_present], bands.weight.sum(0)[is_present]
        strays = np.argsort(-weight, kind="stable")[2:]
        rows = weight[strays].sum() / weight.sum() * sums.rows.sum() if len(strays) else np.inf
        if rows <= max(1.5, _STRAY_SHARE * sums.rows.sum()) and sums.rows.sum() > 20:
            odd = listing(map(number_label, values[strays].tolist()), 3)
            reporter.warn(
                f"{response} has two values, but for {odd} in a few rows, so the family is"
                " gaussian."
                " If those are totals or codes, take them out; if not, pass --family."
            )
        elif looks_like_count(values, weight):
            reporter.note(f"{response} is taken as gaussian. For a count, pass --family poisson.")
