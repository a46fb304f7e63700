import random

import pytest

from squashcli.columns.formula import expand, split_response, uses_predictors
from squashcli.errors import UsageError

COLUMNS = ["y", "a", "b", "c", "30-59 days", "x+y", "a.b", "p-q"]


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        (".", "a b"),
        ("a*b*c", "a b c a:b a:c b:c a:b:c"),
        ("a:b + b:a + a", "a a:b"),
        (". + a^2 - b", "a a^2"),
        ("(a + b):c", "a:c b:c"),
        (".*a", "a b b:a"),
        ("a*b - a:b", "a b"),
        ("(. - a)*c", "b c b:c"),
        ("1 + a.b + p-q", "a.b p-q"),
        ("`x+y` + a", "`x+y` a"),
        ("1", ""),
    ],
)
def test_terms_expand_as_in_r(formula, terms):
    assert [str(term) for term in expand(formula, ["a", "b"], COLUMNS)] == terms.split()


def test_a_negative_cut_is_no_removal():
    (term,) = expand("cut(a, -5, -1)", [], COLUMNS)
    assert term.factors[0].cuts == (-5, -1)


def test_the_response_and_the_dot_are_found():
    assert split_response("y ~ a", COLUMNS) == ("y", " a")
    assert split_response("~ a", COLUMNS) == (None, " a")
    assert uses_predictors("c + .", COLUMNS)
    assert not uses_predictors("a.b + cut(a, .5)", COLUMNS)


@pytest.mark.parametrize(
    "formula",
    ["a +", "a - 1", "0 + a", "exp(a)", "__import__('os')", "(" * 50 + "a" + ")" * 50, "(a"],
)
def test_what_is_no_formula_is_refused(formula):
    with pytest.raises(UsageError):
        expand(formula, [], COLUMNS)


def test_a_formula_cannot_explode():
    with pytest.raises(UsageError, match="limit"):
        expand("*".join(f"x{i}" for i in range(40)), [], [])


def test_random_text_parses_or_is_refused():
    rng, parsed = random.Random(0), 0
    for _ in range(3000):
        text = "".join(rng.choices([*"ab.+*:^()`~,12- \0", "cut("], k=rng.randint(0, 9)))
        try:
            expand(split_response(text, COLUMNS)[1], ["a"], COLUMNS)
            parsed += 1
        except UsageError:
            pass
    assert 100 < parsed < 2900
