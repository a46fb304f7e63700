"""Seeded properties of the sums, the pool and the whole chain."""

import functools
import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import squashcli
from squashcli.columns.classes import classify
from squashcli.columns.frame import read_frame
from squashcli.columns.roles import Roles
from squashcli.sums.summarise import summarise
from tests.reading import save, small_pieces

NUMBERS = ["far", "gappy", "plain"]
ROLES = Roles(response="y", weights="w", predictors=(*NUMBERS, "g", "h"), labels=("y", "g", "h"))


def sums_of(frame):
    schema = pa.schema([(n, pa.string() if n in ROLES.labels else pa.float64()) for n in frame])
    rows = read_frame(pa.Table.from_pandas(frame, schema), ROLES)
    return summarise(rows, classify(rows, ROLES), ROLES)


@pytest.mark.parametrize("seed", range(12))
def test_sums_equal_numpys_under_any_split_and_order_of_merging(seed):
    rng, count = np.random.default_rng(seed), 300
    frame = pd.DataFrame(
        {
            "far": 1e9 + rng.normal(size=count),
            "gappy": np.where(np.arange(count) < 120, np.nan, rng.lognormal(size=count)),
            "plain": np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count)),
            "g": np.sort(rng.choice(list("abcdef"), count)),
            "h": rng.choice(list("uv"), count),
            "y": rng.choice(list("pqr"), count, p=[0.8, 0.17, 0.03]),
            "w": rng.exponential(size=count) * (rng.random(count) < 0.9),
        }
    )
    # Repeated ends make empty parts.
    ends = np.sort([0, 0, count, count, *rng.integers(0, count, 6)])
    parts = [sums_of(frame[a:b]) for a, b in itertools.pairwise(ends)]
    while len(parts) > 1:
        left, right = (parts.pop(rng.integers(len(parts))) for _ in "lr")
        parts.append(left.merge(right))
    centre = np.array([1e9, 1, 0])
    sums = parts[0].about(centre)

    x = frame[NUMBERS].to_numpy() - centre
    v = np.c_[np.ones(count), np.nan_to_num(x), np.isnan(x)]
    same = functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9)
    same(sums.low, frame[NUMBERS].min())
    same(sums.high, frame[NUMBERS].max())
    assert set(sums.classes) == set(frame.y)
    g, h = (sums.levels[name].names for name in "gh")
    in_g, in_h = (frame[n].to_numpy(str)[:, None] == np.array(s) for n, s in (("g", g), ("h", h)))
    for place, name in enumerate(sums.classes):
        w = (frame.w * (frame.y == name)).to_numpy()
        assert sums.rows[place] == (frame.y == name).sum()
        same(sums.gram[place], v.T * w @ v)
        same(sums.levels["g"].sums[place], in_g.T * w @ v)
        same(sums.crossed["g", "h"][place], in_g.T * w @ in_h)


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_pools_weights_are_unbiased(tmp_path, monkeypatch, weights):
    small_pieces(monkeypatch)
    rng, count, seeds = np.random.default_rng(0), 2000, 50
    frame = pd.DataFrame(
        {
            "x": np.sort(rng.lognormal(0, 1.5, count)),
            "g": rng.choice(list("abc"), count, p=[0.9, 0.09, 0.01]),
            "y": (rng.random(count) < 0.1).astype(int),
            "w": rng.uniform(0.2, 5, count),
        }
    )
    path = save(tmp_path / "t.parquet", frame, row_group_size=500)

    def totals(rows, factor):
        functions = [rows.w, rows.x, rows.y, rows.g == "b", rows.x < 0.5, rows.y * rows.x]
        return np.array([(function * factor).sum() for function in functions])

    estimates = []
    for seed in range(seeds):
        pool = squashcli.moments(path, response="y", weights=weights, pool=150, seed=seed).table
        assert pool.num_rows < count / 5
        estimates.append(totals(pool.to_pandas(), 1 / pool["squash_chance"].to_numpy()))
    error = np.std(estimates, axis=0, ddof=1) / np.sqrt(seeds)
    assert (np.abs(np.mean(estimates, axis=0) - totals(frame, 1)) < 3.5 * error).all()


def test_the_pool_holds_outliers_of_most_rare_levels():
    rng, count = np.random.default_rng(0), 200_000
    level = np.where(rng.random(count) < 0.1, rng.integers(1, 100, count), 0)
    is_outlier = (level > 0) & (rng.random(count) < 0.1)
    frame = pd.DataFrame({"g": level.astype(str), "y": rng.normal(size=count), "odd": is_outlier})
    roles = {"response": "y", "predictors": "g", "categorical": "g"}
    pool = squashcli.moments(frame, pool=15_000, **roles).table.to_pandas()
    assert pool[pool.odd].g.nunique() >= 82  # of 99; some 30 rows a level give 93, give or take 3


def random_table(rng):
    count = int(rng.choice([1, 2, 3, 8, 40, 300]))
    makers = [
        lambda: rng.normal(size=count) * 10.0 ** rng.integers(-8, 9),
        lambda: rng.integers(0, rng.integers(1, 5), count),
        lambda: 1e9 + rng.normal(size=count),
        lambda: rng.standard_cauchy(count) ** 3,
        lambda: rng.choice([f"level {at}" for at in range(rng.integers(1, 30))], count),
        lambda: rng.random(count) < 0.1,
    ]
    frame = pd.DataFrame({"row": np.arange(count)})
    for place in range(rng.integers(1, 6)):
        values = pd.Series(makers[rng.integers(len(makers))]())
        frame[f"c{place}"] = values.where(rng.random(count) >= rng.choice([0, 0, 0.3, 1]))
    family = rng.choice(["binomial", "multinomial", "poisson", "gamma", "gaussian", "none"])
    y = rng.integers(0, 2 if family == "binomial" else 4, count) + (family == "gamma")
    frame["y"] = pd.Series(y).where(rng.random(count) >= rng.choice([0, 0, 0.2]))
    return frame, {} if family == "none" else {"response": "y", "family": str(family)}


@pytest.mark.parametrize("seed", range(60))
def test_any_valid_small_table_gives_a_valid_squash(tmp_path, seed):
    rng = np.random.default_rng(seed)
    frame, options = random_table(rng)
    most = int(rng.integers(min(8, len(frame)), len(frame) + 2))
    path = save(tmp_path / f"t.{rng.choice(['csv', 'parquet'])}", frame)
    small = squashcli.squash(path, rows=most, ignore="row", **options).table.to_pandas()
    weights = small.pop("squash_weight")
    assert 0 < len(small) <= most
    assert (weights > 0).all()
    assert weights.sum() == pytest.approx(len(frame))
    assert small.row.is_unique
    for name in frame:
        found, wanted = small[name], frame[name][small.row]
        assert found.isna().tolist() == wanted.isna().tolist()
        assert found.dropna().tolist() == wanted.dropna().tolist()
