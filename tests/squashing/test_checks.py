"""Any mix of options is refused clearly, or keeps what the docs promise for it.

For a longer search: SQUASH_MIXES=500 pytest tests/squashing/test_promises.py
"""

import os
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import squashcli
from squashcli.errors import QualityError, UsageError
from squashcli.squashing.engine.request import pool_draw
from squashcli.squashing.methods import auto
from squashcli.squashing.methods.catalogue import CATALOGUE

PREDICTORS = ["a", "b", "kind"]


def simulated(rng, rows, strata=1, is_skewed=True, weight_spread=0.0):
    a, b, kind = rng.normal(size=rows), rng.gamma(4, 0.5, rows), rng.integers(3, size=rows)
    weights = rng.lognormal(0, weight_spread, rows)
    eta = a - 0.5 * b + 0.5 * kind - 1 - 0.5 * np.log(weights)  # so that the weights matter
    return pd.DataFrame(
        {
            "row": np.arange(rows),
            "a": a,
            "b": b,
            "kind": np.array(list("pqr"))[kind],
            "stratum": (rng.zipf(1.5, rows) if is_skewed else rng.permutation(rows)) % strata,
            "group": rng.integers(40, size=rows),
            "w": weights,
            "y": (rng.random(rows) < expit(eta)).astype(int),
        }
    )


def design(rows):
    return np.c_[np.ones(len(rows)), rows.a, rows.b, rows.kind == "q", rows.kind == "r"]


def loss_over_samples(table, small):
    """The logistic model's loss on the squash, over that on as many rows drawn by weight."""
    x, w, beta = design(table), (table.w / table.w.sum()).to_numpy(), np.zeros(5)
    for _ in range(12):
        mu = expit(x @ beta)
        hessian = x.T * (w * mu * (1 - mu)) @ x
        beta += np.linalg.solve(hessian, x.T @ (w * (table.y - mu)))
    spread = x.T * (w * (table.y.to_numpy() - mu) ** 2) @ x
    shares = small.squash_weight / small.squash_weight.sum()
    gap = design(small).T @ (shares * (small.y - expit(design(small) @ beta)))
    bread = np.linalg.inv(hessian)
    return len(small) * gap @ bread @ gap / np.trace(bread @ spread)


def random_mix(rng):
    method = str(rng.choice([*CATALOGUE, "auto", "auto"]))
    rows, folds = int(rng.choice([30, 80, 200])), rng.choice([None, None, 2, 5])
    roles = {"response": "y", "predictors": PREDICTORS, "pool": int(rng.choice([800, 5000]))}
    shape = {"weight_spread": rng.choice([0, 0, 0.5, 2]), "is_skewed": rng.random() < 0.5}
    if shape["weight_spread"]:
        roles["weights"] = "w"
    if "strata" in CATALOGUE[method].takes and rng.random() < 0.6:
        shape["strata"] = max(2, int(rng.choice([0.05, 0.3, 0.6, 0.9]) * rows / (folds or 1)))
        roles["strata"] = "stratum"
    if rng.random() < 0.3:
        roles["holdout"] = 0.25
    if (folds or "holdout" in roles) and rng.random() < 0.4:
        roles["split_by"] = "group"
    return simulated(rng, 3000, **shape), roles, {"method": method, "rows": rows, "folds": folds}


def squashed(table, roles, options, days, folder):
    """The squash, and the rows that were not set aside."""
    files, held = [], []
    for day, at in enumerate(np.array_split(np.arange(len(table)), days)):
        path, aside = folder / f"day{day}.parquet", folder / f"held{day}.parquet"
        table.iloc[at].to_parquet(path, index=False)
        more = {"holdout_output": aside} if "holdout" in roles else {}
        files.append(folder / f"moments{day}.parquet")
        squashcli.moments(path, output=files[-1], **roles, **more)
        held += pd.read_parquet(aside).row.tolist() if more else []
    return squashcli.squash(files, **options), table[~table.row.isin(held)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SQUASH_MIXES", 24))))
def test_a_mix_is_refused_or_keeps_its_promises(tmp_path, seed):
    rng = np.random.default_rng(seed)
    table, roles, options = random_mix(rng)
    method, spec = options["method"], CATALOGUE[options["method"]]
    try:
        result, table = squashed(table, roles, options, rng.choice([1, 1, 3]), tmp_path)
    except (QualityError, UsageError) as refusal:
        assert re.search(r"-n\b", str(refusal)), "it must name the remedy"
        assert method == "el" or "strata" in roles or options["rows"] / (options["folds"] or 1) < 20
        return
    small, said = result.table.to_pandas(), " ".join(result.summary["warnings"])
    weights = small.squash_weight

    assert 0.8 * options["rows"] <= len(small) <= options["rows"] and weights.min() > 0
    assert weights.sum() == pytest.approx(table.w.sum(), rel=1e-9)
    assert loss_over_samples(table, small) < 8
    assert all(lapse in said for lapse in result.summary["lapses"])
    if not spec.is_made_up:
        columns = ["row", *PREDICTORS, "y"]
        assert len(small[columns].merge(table[columns])) == len(small)
        assert small.row.is_unique or (method == "balanced" and "weights" in roles)
    if "strata" in roles:
        got, wanted = weights.groupby(small.stratum).sum(), table.groupby("stratum").w.sum()
        np.testing.assert_allclose(got, wanted, rtol=1e-6)
    if spec.keeps_means and not (said or result.summary["off"]):
        for value in (0, 1):
            own, whole = small[small.y == value], table[table.y == value]
            np.testing.assert_allclose(
                own.squash_weight @ design(own), whole.w @ design(whole), atol=1e-4 * whole.w.sum()
            )
    if method == "balanced" or (method == "random" and "weights" not in roles):
        assert np.ptp(weights) < 1e-9 * weights.mean()
    if options["folds"]:
        assert set(small.squash_fold) == set(range(1, options["folds"] + 1))
        if "split_by" in roles and not spec.is_made_up:
            assert (small.groupby("group").squash_fold.nunique() == 1).all()


def crowded(tmp_path, strata, is_skewed, **options):
    table = simulated(np.random.default_rng(0), 20_000, strata, is_skewed)
    table.to_parquet(path := tmp_path / "table.parquet")
    roles = {"response": "y", "predictors": PREDICTORS, "strata": "stratum"}
    return table, squashcli.squash(path, **roles, **options)


def test_small_strata_may_not_take_the_rows_of_the_large(tmp_path):
    with pytest.raises(QualityError, match=r"too few for the large.*--strata or --folds"):
        crowded(tmp_path, 100, True, rows=330, folds=3)


def test_strata_times_folds_near_the_rows_keep_the_slopes(tmp_path):
    table, result = crowded(tmp_path, 100, False, rows=330, folds=3)
    assert loss_over_samples(table, result.table.to_pandas()) < 4


def test_a_poor_draw_gives_way_and_says_so(tmp_path, monkeypatch):
    def half_events(table, request):
        order = np.argsort(table.arrays.rows.classes, kind="stable")
        at = np.r_[order[: request.rows // 2], order[-request.rows // 2 :]]
        return pool_draw(table, at, np.ones(len(at)))

    monkeypatch.setattr(auto, "squash", half_events)
    table, result = crowded(tmp_path, 10, False, rows=300)
    assert loss_over_samples(table, result.table.to_pandas()) < 4
    assert "gave way to a stratified random sample" in result.summary["lapses"][0]
    with pytest.raises(QualityError, match="gave way"):
        crowded(tmp_path, 10, False, rows=300, strict=True)


def test_balanced_keeps_the_response_rate_of_weighted_rows(tmp_path):
    table = simulated(np.random.default_rng(1), 20_000, weight_spread=2.5)
    table.to_parquet(path := tmp_path / "table.parquet")
    roles = {"response": "y", "predictors": PREDICTORS, "weights": "w"}
    summary = squashcli.squash(path, rows=400, method="balanced", **roles).summary
    assert summary["response_rate"] == pytest.approx(
        np.average(table.y, weights=table.w), abs=0.006
    )
    assert any("repeated" in note for note in summary["notes"])
