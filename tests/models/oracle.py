"""The same models in memory, by other means."""

import numpy as np
import pandas as pd
import statsmodels.api as sm

FAMILIES = {
    "bad": sm.families.Binomial(),
    "claims": sm.families.Poisson(),
    "amount": sm.families.Gamma(sm.families.links.Log()),
    "score": sm.families.Gaussian(),
}


def design(rows, weights=None):
    known = rows.income.notna()
    fill = np.average(rows.income[known], weights=None if weights is None else weights[known])
    x = {"(intercept)": 1.0, "age": rows.age, "income": rows.income.fillna(fill)}
    x |= {"income[missing]": ~known, "debt": rows.debt}
    x |= {f"region[{name}]": rows.region == name for name in ("north", "south", "west")}
    return pd.DataFrame(x).astype(float)


def glm(rows, response, weights=None, **how):
    exposure = rows.years if response == "claims" else None
    x, family = design(rows, weights), FAMILIES[response]
    model = sm.GLM(rows[response], x, family, exposure=exposure, freq_weights=weights)
    return model.fit(tol=1e-12, maxiter=20, **how)


def coefficients(result):
    return result.table.to_pandas().set_index("term")
