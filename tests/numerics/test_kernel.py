"""The compiled loops against the same sums in numpy, and their cache."""

import functools
import itertools

import numpy as np
import pyarrow as pa
import pytest

from squashcli.numerics.kernel import rows
from squashcli.numerics.kernel.bands import TINY, Terms, grid_edges
from squashcli.numerics.kernel.labels import band_codes, crossed_weights, join_labels, sum_of_terms
from squashcli.numerics.kernel.products import Grouping, class_products
from squashcli.sums.bands import EXACT, band_sums
from squashcli.tables.schema.long_columns import short_decimals

same = functools.partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-9)
COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: -rng.lognormal(0, 9, n),
    "far": lambda rng, n: 1e9 + rng.normal(size=n),
    "far with a code": lambda rng, n: np.where(rng.random(n) < 0.1, -1, 1e9 + rng.normal(size=n)),
    "cents": lambda rng, n: rng.normal(0, 50, n).round(2),
    "beside cents": lambda rng, n: np.nextafter(rng.normal(0, 9, n).round(2), rng.normal(0, 99, n)),
    "few": lambda rng, n: rng.choice([-0.0, 0, 1, 2, -4, 0.3], n),
    "whole": lambda rng, n: rng.integers(-300, 300, n) * 1.0,
    "every size": lambda rng, n: rng.choice([-1, 1], n) * 10.0 ** rng.uniform(-320, 99, n),
    "empty": lambda rng, n: np.full(n, np.nan),
}


def column(kind, rng, size):
    values = COLUMNS[kind](rng, size)
    return np.where(rng.random(size) < rng.choice([0, 0.2]), np.nan, values)


STEPS = np.array(
    [
        *((2.0**-halvings, 1e22) for halvings in range(200, 0, -1)),
        *((factor, float(10**decade)) for decade in range(22, 0, -1) for factor in (1, 5)),
        *((float(factor * 10**decade), 1) for decade in range(22) for factor in (1, 5)),
        *((1e22 * 2.0**doublings, 1) for doublings in range(300)),
    ]
)
STEP_SIZES = STEPS[:, 0] / STEPS[:, 1]


def numpy_edges(values, precision):
    if precision == EXACT:
        return values
    x = np.copysign(np.maximum(np.abs(values), TINY), values)
    fraction, exponent = np.frexp(x)
    exponent = exponent - 1 - (fraction == 0.5)
    top, bottom = STEPS[np.searchsorted(STEP_SIZES, 2.0 ** (exponent - precision), "right") - 1].T
    count = np.rint(x * bottom / top)
    count += x > count * top / bottom
    edges = np.minimum(count * top / bottom, np.ldexp(np.where(x > 0, 2.0, -1.0), exponent))
    return np.where(values == 0, 0.0, edges)


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize(("size", "class_count", "width"), [(1, 1, 1), (700, 2, 4), (9001, 3, 6)])
def test_bands(kind, size, class_count, width):
    rng, most = np.random.default_rng(size), 128
    values, classes = column(kind, rng, size), rng.integers(class_count, size=size)
    weights = rng.random(size) * (rng.random(size) < rng.choice([0.9, 1]))
    others = [column("normal", rng, size) for _ in range(width - 1)]
    terms = weights * np.nan_to_num([np.ones(size), *others])
    edges = [numpy_edges(values, precision) for precision in range(EXACT + 1)]
    precision = max([0, *(p for p, own in enumerate(edges) if len(np.unique(own)) <= most)])
    upper, places = np.unique(edges[precision], return_inverse=True)
    wanted = np.zeros((class_count, len(upper), width))
    np.add.at(wanted, (classes, places), terms.T)
    for hint in {precision, min(precision + 2, EXACT), EXACT}:
        own = Terms.of(classes, class_count, weights, others)
        found = band_sums(values, rows.survey([values])[0], own, most, hint)
        assert found.precision == precision
        np.testing.assert_array_equal(found.upper, upper)
        same(found.sums, wanted)
    for precision in (0, 7, 30, EXACT - 1):
        np.testing.assert_array_equal(grid_edges(values, precision), edges[precision])


@pytest.mark.parametrize("seed", range(8))
def test_sums_of_rows(seed):
    rng = np.random.default_rng(seed)
    size, q, count = rng.choice([1, 13, 5000, 9001]), rng.integers(0, 12), rng.choice([1, 2, 40])
    x = rng.normal(size=(q, size))
    x[rng.random((q, size)) < rng.choice([0, 0.3], (q, 1))] = np.nan
    classes, weights = rng.integers(count, size=size), rng.exponential(size=size)
    sizes = rng.integers(1, 30, seed % 4).tolist()
    labels, centre = [rng.integers(own, size=size) for own in sizes], rng.normal(size=q)

    gaps = x[np.isnan(x).any(1)]
    v = np.c_[np.ones(size), np.nan_to_num(x.T - centre), np.isnan(gaps.T)]
    indicators = [np.eye(levels)[codes] for levels, codes in zip(sizes, labels, strict=True)]
    groupings = list(map(Grouping, labels, sizes))
    for given in (weights, None):
        gram, by_level = class_products(classes, count, given, [*x], centre, [*gaps], groupings)
        for place in range(count):
            w = (1 if given is None else given) * (classes == place)
            same(gram[place], v.T * w @ v)
            for sums, indicator in zip(by_level, indicators, strict=True):
                same(sums[place], indicator.T * w @ v)

    terms = rng.normal(size=(2, q, 3))
    centres, slopes, if_missing = np.moveaxis(terms, -1, 0)[..., None]
    wanted = np.where(np.isnan(x), if_missing, (x - centres) * slopes).sum(1)
    _, linear = rows.survey_with_linear(size, [*x], terms)
    same(linear, wanted)
    effects = [rng.normal(size=levels) for levels in sizes]
    by_label = sum(own[codes] for own, codes in zip(effects, labels, strict=True))
    total = sum_of_terms(size, 3, [weights], np.array([2.0]), groupings, effects)
    same(total, 3 + 2 * weights + by_label)

    base, curves = rng.random(count), rng.random((q, count, 4))
    tables = [rng.random((own, count)) for own in sizes]
    rates = [base[classes], *(t[codes, classes] for t, codes in zip(tables, labels, strict=True))]
    for values, curve in zip(x, curves, strict=True):
        mean, least, slope, gap = curve[classes].T
        rates.append(np.where(np.isnan(values), gap, least + slope * (values - mean) ** 2))
    same(rows.largest_rates(classes, base, [*x], [*curves], labels, tables), np.max(rates, 0))


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_survey_finds_the_range_and_notices_any_change(kind):
    rng = np.random.default_rng(0)
    values = column(kind, rng, 1003)
    present, (found,) = values[~np.isnan(values)], rows.survey([values])
    assert (found.low, found.high) == (present.min(initial=np.inf), present.max(initial=-np.inf))
    assert found.least == np.abs(present[present != 0]).min(initial=np.inf)
    assert found.has_missing == (len(present) < len(values))
    respelled = np.where(np.isnan(values) | (values == 0), -values, values)
    assert rows.survey([respelled])[0].digest == found.digest
    changed = [np.where(np.arange(1003) == row, 12.345, values) for row in (0, 500, 1002)]
    changed += [values[::-1], -values] * bool(len(present))
    assert len({own.digest for own in rows.survey([values, *changed])}) == 1 + len(changed)


@pytest.mark.parametrize("count", [0, 1, 8, 9, 64, 65, 128])
@pytest.mark.parametrize("size", [50, 20_001])
def test_a_band_holds_its_upper_cut_and_gaps_come_last(size, count):
    values, cuts = column("whole", np.random.default_rng(size), size), np.arange(count) - 4.0
    values[::7] = np.nan
    wanted = np.where(np.isnan(values), count + 1, (values[:, None] > cuts).sum(1))
    np.testing.assert_array_equal(band_codes(values, cuts.tolist()), wanted)


@pytest.mark.parametrize("seed", range(4))
def test_joint_labels_give_each_labels_sums(seed):
    rng, size = np.random.default_rng(seed), 40_000
    sizes = rng.permutation([1, 2, 2, 3, 4, 5, 9, 60, 200]).tolist()
    labels = [rng.integers(own, size=size) for own in sizes]
    classes, weights = rng.integers(2, size=size), rng.random(size)

    def counted(*codes_and_sizes):
        codes, shape = zip((classes, 2), *codes_and_sizes, strict=True)
        cells = np.ravel_multi_index(codes, shape)
        return np.bincount(cells, weights, np.prod(shape)).reshape(shape)

    joints = join_labels(labels, sizes, range(len(sizes)), 30)
    assert len(joints) < 6
    totals = [counted((joint.codes, joint.size)) for joint in joints]
    each = list(zip(labels, sizes, strict=True))
    for joint, total in zip(joints, totals, strict=True):
        for member, span in joint.spans:
            same(joint.margins(total[:, :, None])[:, span, 0], counted(each[member]))
    crossed = crossed_weights(classes, weights, joints, totals, 700)
    pairs = itertools.combinations(range(len(sizes)), 2)
    assert list(crossed) == [(a, b) for a, b in pairs if sizes[a] * sizes[b] <= 700]
    for (a, b), table in crossed.items():
        same(table, counted(each[a], each[b]))


def test_short_decimals_are_pythons_floats_and_all_else_is_left_to_pyarrow():
    rng = np.random.default_rng(0)
    values = rng.normal(size=4000) * 10.0 ** rng.integers(-6, 7, 4000)
    cells = [f"{x:{form}}" for form in (".0f", ".6f", ".11g", ".3E") for x in values]
    cells += [None, "5.", ".5", "-.5e1", "007", "-0", "1e+22", "999999999999999"]
    digits = [str(number).zfill(9) for number in rng.integers(10**9, size=40)]
    cells += [f"{d[:a]}.{d[a:b]}" for d in digits for b in range(1, 10) for a in range(b + 1)]
    found = short_decimals(pa.chunked_array([cells[:99], cells[99:]])).to_pylist()
    assert list(map(repr, found)) == [repr(cell and float(cell)) for cell in cells]
    for odd in [
        "",
        ".",
        "-",
        "1e",
        "1e+",
        "e5",
        "1.2.3",
        "1 ",
        "1e23",
        "1" * 16,
        "1-",
        "nan",
        "1,5",
        "1..",
        "1/2",
        "1:2",
        "1\u00b2",
        "\u00b91",
    ]:
        assert short_decimals(pa.chunked_array([[*cells, odd]])) is None, odd
