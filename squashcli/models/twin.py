"""A GLM that was fitted in memory, as statsmodels' results."""

from __future__ import annotations

from typing import Any

import numpy as np

from squashcli.errors import UsageError
from squashcli.models.coefficients import standardisation
from squashcli.models.regression import GlmFit


def statsmodels_results(fit: GlmFit) -> Any:
    """The results are on the columns' own scale, with the names of the coefficient table."""
    import pandas as pd
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    encoding, optimum, counted = fit.result.model.encoding, fit.optimum, fit.rows.counted
    if fit.rows.stream:
        raise UsageError("statsmodels needs the rows in memory. Fit a squash, or raise `pool`.")
    if optimum.loading.any() or fit.result.facts["l1"] or optimum.layout.long:
        raise UsageError("statsmodels has no results for a penalty, `shrink` or a long label.")
    if (family := encoding.family.statsmodels(families)) is None:
        raise UsageError(f"statsmodels has no weighted GLM of the {encoding.family.name} family.")
    design, kept = encoding.design, optimum.columns.among(optimum.layout.in_design).kept
    centres, scales = standardisation(design)
    x = pd.DataFrame(design.matrix(counted.frame) * scales + centres, columns=design.names)
    counts = counted.frame.frequencies
    model = GLM(
        pd.Series(counted.y[:, 0], name=encoding.roles.response),
        x.iloc[:, kept],
        family,
        offset=counted.offset if encoding.roles.exposure else None,
        freq_weights=None if (counts == 1).all() else counts,
        var_weights=None if np.array_equal(counts, counted.weights) else counted.weights / counts,
    )
    start = fit.result.table["estimate"].drop_null().to_numpy()
    return model.fit(start, scale="X2" if encoding.family.has_dispersion else None)
