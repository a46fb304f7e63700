"""The preparation, against the formulas of Owen (2000, section 3) on a table in memory."""

import itertools

import numpy as np
import pyarrow.parquet as pq
import pytest

import squashcli
from squashcli.columns.frame import read_frame
from squashcli.design.matrix import build_design
from squashcli.design.preparation import prepare
from squashcli.examples.credit import MISSING, PREDICTORS, SPARSE, simulate
from squashcli.files.moments import merge_files
from squashcli.reporting import Reporter
from squashcli.tables.sources.paths import find_sources

OPTIONS = {
    "response": "V41",
    "ignore": "V1",
    "missing": "-9999",
    "max_missing": 0.1,
    "power": "auto",
    "impute": "class-midpoint",
}


def by_the_paper(column, is_good):
    """The column's power, and its prepared values."""

    def separation(power):
        good, bad = (column[rows].dropna() ** power for rows in (is_good, ~is_good))
        spread = np.sqrt(good.var(ddof=0) / len(good) + bad.var(ddof=0) / len(bad))
        return abs(good.mean() - bad.mean()) / spread

    power = max([0.1, 0.2, 0.5, 1, 2, 5, 10], key=separation)
    raised = column**power
    return power, raised.fillna((raised[is_good].mean() + raised[~is_good].mean()) / 2)


@pytest.mark.parametrize("cuts", [[0, 12_000], [0, 700, 5000, 12_000]], ids=["whole", "merged"])
def test_preparation_equals_the_papers_formulas(tmp_path, cuts):
    table = simulate(cuts[-1])
    for start, stop in itertools.pairwise(cuts):
        pq.write_table(table[start:stop], tmp_path / "part.parquet")
        output = tmp_path / f"moments-{start}.parquet"
        squashcli.moments(tmp_path / "part.parquet", output=output, pool=500, **OPTIONS)
    sources = find_sources([str(tmp_path / "moments-*.parquet")], Reporter())
    moments = merge_files(sources, Reporter())
    preparation = prepare(moments.sums, moments.roles, moments.outcome)
    design = build_design(moments.sums, moments.roles, preparation)
    matrix = design.matrix(read_frame(table, moments.roles))

    rows = table.to_pandas().replace(MISSING, np.nan)
    kept = [f"V{place}" for place in PREDICTORS if rows[f"V{place}"].isna().mean() <= 0.1]
    assert design.names[1:] == kept
    assert len({block.power for block in design.blocks}) >= 5
    for block, scores in zip(design.blocks, matrix.T[1:], strict=True):
        power, prepared = by_the_paper(rows[block.term], rows.V41 == 1)
        assert block.power == power
        np.testing.assert_allclose(scores * block.scale + block.centre, prepared, atol=1e-11)


def test_the_simulated_table_has_the_papers_shape_and_leaves_38_predictors(tmp_path):
    table = simulate()
    pq.write_table(table, tmp_path / "credit.parquet")
    summary = squashcli.moments(tmp_path / "credit.parquet", **OPTIONS).summary
    assert table.shape == (92_000, 46)
    assert summary["classes"]["1"] / 92_000 == pytest.approx(0.85, abs=0.01)
    assert len(summary["predictors"]) == 38
    assert summary["left_out"].keys() == {f"V{place}" for place in SPARSE}
