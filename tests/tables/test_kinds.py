"""Which whole numbers are ids."""

import numpy as np
import pyarrow as pa
import pytest

from squashcli.tables.schema.dialect import TYPED
from squashcli.tables.schema.inference import describe

RNG = np.random.default_rng(0)
SPARSE = np.sort(RNG.choice(80_000, 200, replace=False))


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("x", np.arange(1, 41), True),
        ("x", np.arange(5000, 9000, 10), True),
        ("x", np.flatnonzero(RNG.random(20_000) < 0.1), True),
        ("policy_no", SPARSE, True),
        ("income", SPARSE, False),
        ("income", np.sort(RNG.choice(10**9, 10_000, replace=False)), False),
        ("year", np.arange(1950, 2020), False),
    ],
)
def test_a_row_number_is_an_id_and_a_sorted_predictor_is_not(name, values, is_id):
    column = describe(name, pa.chunked_array([values]), (), TYPED)
    assert (column.is_id, column.only_rises) == (is_id, not is_id)
