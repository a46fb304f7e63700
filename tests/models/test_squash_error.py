"""squash_error on some of a squash's rows, and the advice where it is large."""

import numpy as np
import pytest

import squashcli
from tests.support import PREDICTORS, loans


@pytest.mark.parametrize("scale", ["total", "mean"])
def test_where_keeps_the_replicates_of_its_rows(files, tmp_path, scale):
    small, roles = tmp_path / "small.parquet", {"response": "bad", "predictors": ["age", "debt"]}
    squashcli.squash(files.table, rows=300, weight_scale=scale, output=small, **roles)
    within = squashcli.fit(small, where="years > 0.5")
    # A weight of zero leaves out the same rows in another way.
    weighted = squashcli.fit(small, derive={"long": "if(years > 0.5, 1, 0)"}, weights="long")
    assert within.summary["squash_error"] == "replicates"
    np.testing.assert_allclose(*(f.table["squash_error"] for f in (within, weighted)), rtol=1e-6)


def test_a_sound_fit_is_quiet(files):
    assert not squashcli.fit(files.squash).summary["warnings"]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    loans(60_000).to_parquet(path := tmp_path_factory.mktemp("large") / "table.parquet")
    return path


@pytest.mark.parametrize(
    ("pool", "rows", "model", "said", "unsaid"),
    [
        (60_000, 100, {"formula": "bands(score, 6)"}, ["(-n)", '6)" with --match'], "--pool"),
        (60_000, 100, {"response": "score"}, ["(-n)", '"score" with --also'], "--pool"),
        (900, 400, {"formula": "age:debt + cut(income, 2000, 3000)"}, ["--pool"], "--also"),
    ],
)
def test_a_far_fit_says_what_would_help(large, tmp_path, pool, rows, model, said, unsaid):
    small, roles = tmp_path / "small.parquet", {"response": "bad", "predictors": PREDICTORS}
    squashcli.squash(large, rows=rows, pool=pool, output=small, **roles)
    warning = squashcli.fit(small, **model).summary["warnings"][-1]
    assert all(words in warning for words in said) and unsaid not in warning
