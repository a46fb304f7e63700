"""Independent judges of a squash. They share no code with the product."""

import numpy as np
import pandas as pd
from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor, Ridge

import squashcli

WEIGHT = "squash_weight"


def squash_frame(frame, folder, rows, **options):
    """The squash as a DataFrame, and its summary."""
    frame.to_parquet(path := folder / "table.parquet", row_group_size=1 << 17)
    result = squashcli.squash(path, rows=rows, **options)
    return result.table.to_pandas(), result.summary


def assert_valid(small, frame, rows):
    weights = small[WEIGHT].to_numpy()
    assert 0 < len(small) <= rows
    assert np.isfinite(weights).all() and (weights > 0).all()
    assert np.isclose(weights.sum(), len(frame), rtol=1e-9)
    assert list(small) == [*frame, WEIGHT]
    hashes = [pd.util.hash_pandas_object(t[list(frame)], index=False) for t in (small, frame)]
    assert hashes[0].isin(hashes[1]).all()


def encoder(frame, predictors):
    """Standard scores, missing flags and indicators, fixed by the whole table."""
    numeric = [name for name in predictors if pd.api.types.is_numeric_dtype(frame[name])]
    levels = {
        name: sorted(frame[name].dropna().unique()) for name in predictors if name not in numeric
    }
    mean, sd = frame[numeric].mean(), frame[numeric].std().replace(0, 1)
    gappy = [name for name in numeric if frame[name].isna().any()]

    def encode(rows):
        parts = [((rows[numeric] - mean) / sd).fillna(0), rows[gappy].isna()]
        parts += [
            rows[name].to_numpy()[:, None] == np.array(own[1:]) for name, own in levels.items()
        ]
        return np.hstack([np.asarray(part, float) for part in parts])

    return encode


def _fit(family, x, y, weights, ridge):
    if family == "gaussian":
        return Ridge(alpha=ridge).fit(x, y, weights / weights.sum())
    settings = {"solver": "newton-cholesky", "tol": 1e-10, "max_iter": 100}
    if family in ("poisson", "gamma"):
        model = PoissonRegressor if family == "poisson" else GammaRegressor
        return model(alpha=ridge, **settings).fit(x, y, weights)
    return LogisticRegression(C=1 / ridge, **settings).fit(x, y, weights / weights.sum())


def _loss(family, model, x, y, ridge):
    penalty = ridge * (model.coef_**2).sum() / 2
    if family in ("binomial", "multinomial"):
        chances = model.predict_proba(x)
        own = (chances * (y[:, None] == model.classes_)).sum(1)
        return penalty - np.log(np.maximum(own, 1e-12)).mean()
    mean = model.predict(x)
    if family == "gaussian":
        return penalty + ((y - mean) ** 2).mean() / 2
    return penalty + np.mean(
        mean - y * np.log(mean) if family == "poisson" else y / mean + np.log(mean)
    )


def worth(small, frame, response, predictors, family="binomial", ridge=1e-5, samples=3):
    """A random sample's excess loss on the whole table, over the squash's."""
    encode = encoder(frame, predictors)
    x, y = encode(frame), frame[response].to_numpy()

    def excess(rows, weights):
        model = _fit(family, encode(rows), rows[response].to_numpy(), weights, ridge)
        return _loss(family, model, x, y, ridge) - floor

    floor = _loss(family, _fit(family, x, y, np.ones(len(y)), ridge), x, y, ridge)
    n, is_class = len(small), family in ("binomial", "multinomial")
    # A sample without a rare class has no fit. It gets one row of each, which only flatters it.
    one_each = frame.groupby(response).head(1) if is_class else frame[:0]

    def sample(seed):
        rows = frame.sample(n, random_state=seed)
        return pd.concat([rows, one_each[~one_each[response].isin(rows[response])]])

    chance = [excess(rows, np.ones(len(rows))) for rows in map(sample, range(samples))]
    return np.median(chance) / max(excess(small, small[WEIGHT].to_numpy()), 1e-14)
