import random

import numpy as np
import pytest

import squashcli
from squashcli import UsageError
from squashcli.columns.terms import Factor, Term, parse_term, parse_terms
from tests.reading import save
from tests.support import PREDICTORS, loans


@pytest.mark.parametrize(
    ("text", "factors"),
    [
        (" age ^ 2 ", [Factor("age", 2)]),
        ("age:income^3", [Factor("age"), Factor("income", 3)]),
        ("cut(age, -2, 3.5e1):cut", [Factor("age", cuts=(-2, 35)), Factor("cut")]),
        ("`a:b, (c)`^2", [Factor("a:b, (c)", 2)]),
        ("`it``s`:days-late", [Factor("it`s"), Factor("days-late")]),
    ],
)
def test_a_term_is_parsed(text, factors):
    assert parse_term(text) == Term(tuple(factors))


def test_a_list_splits_at_commas_unless_it_is_a_columns_name():
    terms = parse_terms(["a^2, cut(b, 1, 2), a^2", "x, y"], ["x, y"])
    assert list(map(str, terms)) == ["a^2", "cut(b, 1, 2)", "`x, y`"]


@pytest.mark.parametrize(
    "text",
    ["", "a:", "a^0", "a^10", "a*b", "exp(a)", "`a", "cut(a)", "cut(a, 2, 1)", "cut(a, nan)"],
)
def test_anything_else_is_refused(text):
    with pytest.raises(UsageError):
        parse_term(text)


def test_any_text_is_refused_or_is_a_term_that_reads_back():
    rng, parsed = random.Random(0), 0
    parts = [*"ab`:^(),. 12\n", "cut(a,", "1e3)", "``", "é"]
    for _ in range(20_000):
        try:
            term = parse_term("".join(rng.choices(parts, k=rng.randint(1, 7))))
        except UsageError:
            continue
        assert parse_term(str(term)) == term
        parsed += 1
    assert parsed > 2000


def test_any_name_survives_being_written_as_a_term():
    rng = random.Random(0)
    for _ in range(2000):
        term = Term((Factor("".join(rng.choices("a`:^(),. \n+", k=rng.randint(0, 6))), 2),))
        assert parse_term(str(term)) == term


def test_matched_terms_keep_their_sums(tmp_path):
    frame = loans(3000)[[*PREDICTORS, "bad"]]
    match = ["age^3", "debt:region", "cut(age, 30, 65)"]
    result = squashcli.squash(
        save(tmp_path / "t.csv", frame), rows=300, response="bad", match=match
    )

    def terms(rows):
        return np.c_[rows.age**3, rows.debt * (rows.region == "west"), rows.age <= 30]

    small = result.table.to_pandas()
    np.testing.assert_allclose(small.squash_weight @ terms(small), terms(frame).sum(0), rtol=1e-5)
