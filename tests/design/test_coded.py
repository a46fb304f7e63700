"""The coded matrix against plain products of the dense one."""

import numpy as np
import pytest
import statsmodels.api as sm

from squashcli.columns.frame import Frame, Range
from squashcli.design.coded import coded_columns, coded_matrix
from squashcli.design.matrix import Block, Design
from squashcli.numerics import glm
from squashcli.numerics.families import POISSON
from squashcli.tables.schema.labels import Labels


def random_design(rows, rng):
    x = np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))
    blocks, labels = [], {}
    for place, count in enumerate([2, 3, 300, 4, 9, 20, 5]):
        names = tuple(f"l{level}" for level in range(count))
        key = f"g{place}"
        labels[key] = Labels(rng.integers(count, size=rows), names)
        number = "x" if place in (3, 6) else None
        levels, pooled = (names[::-1], ()) if place in (4, 6) else (names[2:], names[1:2])
        blocks.append(Block(key, number, key, levels=levels, pooled=pooled))
    blocks.insert(2, Block("x", "x", fill=0.5, scale=2, has_flag=True))
    return Design(tuple(blocks)), Frame(
        rows, {"x": x}, {"x": Range(-9, 9, True)}, labels, None, None
    )


@pytest.mark.parametrize("rows", [0, 1, 9000])
def test_every_product_is_the_dense_matrix_s(rows):
    rng = np.random.default_rng(rows)
    design, frame = random_design(rows, rng)
    whole, full = coded_matrix(design, frame), design.matrix(frame)
    some, at = rng.permutation(whole.width)[:150], rng.permutation(rows)[: rows // 2]
    cases = [
        (whole, full),
        (coded_columns(design, frame, ()), full),
        (whole.take(at).select(some), full[at][:, some]),
        (whole.select(np.arange(5)), full[:, :5]),
    ]
    for x, dense in cases:
        w, y, m = rng.random(len(x)), rng.normal(size=(len(x), 3)), rng.normal(size=(x.width, 2))
        assert np.array_equal(x.dense(), dense)
        assert np.allclose(x.times(m), dense @ m)
        assert np.allclose(x.times(m[:, 0]), dense @ m[:, 0])
        assert np.allclose(x.linear(m[:, 0], is_squared=True), dense**2 @ m[:, 0])
        assert np.allclose(x.sums(w, [*y.T])[1], dense.T @ y)
        assert np.allclose(x.cross(y, w - 0.5), dense.T * (w - 0.5) @ y)
        assert np.allclose(x.totals([w])[:, 0], w @ dense)
        assert np.allclose(x.gram(w), dense.T * w @ dense)
        assert np.allclose(x.gram(w - 0.5), dense.T * (w - 0.5) @ dense)


def test_a_fit_on_codes_is_statsmodels_fit():
    rng = np.random.default_rng(1)
    design, frame = random_design(4000, rng)
    design = Design(design.blocks[:3] + design.blocks[4:5] + design.blocks[6:7])
    x, dense = coded_matrix(design, frame), design.matrix(frame)
    offset, weights = rng.normal(size=4000) / 3, rng.random(4000)
    y = rng.poisson(np.exp(dense @ rng.normal(size=x.width) / 4 + offset))
    ours = glm.fit(POISSON, x, y[:, None], offset, weights, ridge=0)
    theirs = sm.GLM(y, dense, sm.families.Poisson(), offset=offset, var_weights=weights).fit()
    assert ours.converged
    assert np.allclose(ours.beta[:, 0], theirs.params, atol=1e-6)
