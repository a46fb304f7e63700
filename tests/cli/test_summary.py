"""The terminal shows less than the summary holds."""

from squashcli.cli.summary import render


def coefficient(term):
    return {"term": term, "estimate": 1.0, "squash_error": 0.0, "low": None, "ratio": 2.5}


def test_no_idle_column_and_no_ratio_of_a_splines_basis():
    terms = ["age", "spline(debt, 3)[1]", "spline(debt, 3)[missing]"]
    header, _, *rows = render({"coefficients": [*map(coefficient, terms)]}).splitlines()[-5:]
    assert header.split() == ["term", "estimate", "ratio"]
    assert [row.split()[-1] for row in rows] == ["2.5", "-", "2.5"]


def test_a_long_label_is_shown_in_short():
    terms = [*(f"zip[{n}]" for n in range(500)), *(f"x{n}" for n in range(70))]
    text = render({"coefficients": [*map(coefficient, terms)]})
    assert text.count("zip[") == 10 and "10 of 500" in text and text.count("\nx") == 70


def test_gains_are_shown_of_one_model_only():
    def shown(names):
        records = [{"model": name} for name in names]
        return render({"models": records, "gains": records})

    assert "gains" in shown("a") and "gains" not in shown("ab")
