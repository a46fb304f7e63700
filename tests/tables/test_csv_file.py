"""CSV as people save it: each file gives the clean table, or a message with the cause and fix."""

import bz2
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from squashcli import DataError, SquashError, UsageError
from tests.reading import cells, said, save, small_pieces, whole

ROWS = 60
CLEAN = {
    "account": [f"{row:05d}" for row in range(ROWS)],
    "age": [20 + row * 7 % 50 for row in range(ROWS)],
    "income": [None if row % 9 == 4 else 900 + row * 131 % 977 * 4.25 for row in range(ROWS)],
    "town": [("Łódź", "NA", "St. Ives", "Köln")[row % 4] for row in range(ROWS)],
    "owner": [row % 3 == 0 for row in range(ROWS)],
    "bad": [row * row % 7 % 2 for row in range(ROWS)],
}
FRAME = pd.DataFrame(CLEAN)


def text(frame=FRAME, **how):
    return frame.to_csv(index=False, **how)


def incomes(spell, **how):
    return text(FRAME.assign(income=FRAME.income.map(spell, na_action="ignore")), **how)


def with_line(place, line, base=None):
    lines = (base or text()).splitlines(keepends=True)
    return "".join([*lines[:place], line, *lines[place:]])


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


SAME = {
    "plain": text(),
    "windows": "\ufeff" + text(lineterminator="\r\n"),
    "old mac": text(lineterminator="\r"),
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "excel's own delimiter line": "sep=;\r\n" + text(sep=";"),
    "all quoted": text(quoting=1),
    "no last line end": text().rstrip(),
    "dos end mark": text() + "\x1a",
    "empty rows": ",,,,,\n\n" + with_line(9, ",,,,,\n\n  \n,,\n") + ",,,,,\n",
    "rows of spaces": with_line(9, " , , , , , \n"),
    "spaces around cells": text().replace(",", " , "),
    "mixed truth": text().replace("True", "TRUE", 5).replace("False", "false", 5),
    "cells past the header": text(lineterminator=",,\n").replace(",,\n", "\n", 1),
    "a header past the cells": text().replace("\n", ",,\n", 1),
    "a rule under the names": with_line(1, "-------,---,------,----,-----,---\n"),
    "exponents": text(float_format="%.9e"),
    "plus signs": incomes("{:+}".format),
    **{
        f"missing as {word}": text(na_rep=word)
        for word in ("NA", "n/a", "NaN", "NULL", "None", "#N/A", "\\N", ".", " ")
    },
}
NEEDS_OPTION = {
    "decimal comma": (text(sep=";", decimal=","), {"decimal": ","}),
    "quoted decimal comma": (text(decimal=","), {"decimal": ","}),
    "grouped": (incomes("{:,.2f}".format), {"thousands": ","}),
    "grouped by points": (incomes(german, sep=";"), {"decimal": ",", "thousands": "."}),
    "grouped by spaces": (incomes(lambda v: f"{v:,}".replace(",", "\xa0")), {"thousands": " "}),
    "dollars": (incomes("${}".format), {"unit": "$"}),
    "euros": (incomes("{} €".format), {"unit": "€"}),
    "per cent": (incomes("{}%".format), {"unit": "%"}),
    "central european": (text().encode("cp1250"), {"encoding": "cp1250"}),
    "unicode text": (text(sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "title": ("Loans\nas of May, final\n" + text(), {"skip_rows": 2}),
    "padded title": ("Loans,,,,,\n,,,,,\n" + text(), {"skip_rows": 1}),
    "dash for missing": (text(na_rep="-"), {"missing": "-"}),
}


@pytest.mark.parametrize("name", SAME)
def test_a_habit_gives_the_clean_table(tmp_path, name):
    result = whole(save(tmp_path / "t.csv", SAME[name]), response="bad")
    assert cells(result) == CLEAN
    assert result.summary["predictors"] == ["account", "age", "income", "town", "owner"]
    assert not result.summary["warnings"]


@pytest.mark.parametrize("name", NEEDS_OPTION)
def test_an_ambiguous_file_names_the_option_that_reads_it(tmp_path, name):
    content, options = NEEDS_OPTION[name]
    path = save(tmp_path / "t.csv", content)
    assert cells(whole(path, response="bad", **options)) == CLEAN
    with pytest.raises(SquashError, match="--" + next(iter(options)).replace("_", "-")):
        whole(path, response="bad")


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_read_to_its_last_member_and_refused_if_cut(tmp_path, suffix):
    data = text(sep="\t").encode()
    packed = PACKERS[suffix](data[:500]) + PACKERS[suffix](data[500:])
    assert cells(whole(save(tmp_path / f"t.tsv.{suffix}", packed))) == CLEAN
    with pytest.raises(DataError, match=f"cut.tsv.{suffix}"):
        whole(save(tmp_path / f"cut.tsv.{suffix}", packed[:-40]))


def test_without_a_header_columns_are_numbered(tmp_path):
    result = whole(save(tmp_path / "t.csv", text(header=False)), no_header=True)
    assert cells(result) == {f"V{at}": values for at, values in enumerate(CLEAN.values(), 1)}
    assert "--no-header" in said(whole(save(tmp_path / "u.csv", "1,2\n3,4\n5,7\n")))


def test_commas_in_names_do_not_make_the_comma_the_delimiter(tmp_path):
    result = whole(save(tmp_path / "t.csv", "weight, net, kg;y\n5;0\n7;1\n"))
    assert cells(result) == {"weight, net, kg": [5, 7], "y": [0, 1]}


def test_files_may_differ_in_column_order_and_delimiter(tmp_path):
    save(tmp_path / "a.csv", FRAME[:20])
    save(tmp_path / "b.csv", FRAME[20:].iloc[:, ::-1], sep=";")
    save(tmp_path / "c.csv", "")
    result = whole(tmp_path / "*.csv")
    assert cells(result) == CLEAN
    assert "c.csv is empty" in said(result)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv is empty"),
        (text(FRAME[:0]), "t.csv has no rows"),
        (with_line(13, "1,2\n"), r"t.csv, row 13: 2 cells where the header has 6"),
        (text(quoting=1).replace(",", ", "), 'column "age": a space stands'),
        (with_line(2, "\n \n", with_line(13, "1,2\n")), r"t.csv, row 13: 2 cells"),
        (with_line(13, "1,2,3,a,b,True,0\n"), r"t.csv, row 13: 7 cells"),
        (with_line(13, '1,2,3,"a,True,0\n'), r"t.csv, row 13: a quote is opened"),
        (with_line(13, '"1","2","3","a\n', text(quoting=1)), r"t.csv, row 13: a quote is opened"),
        (with_line(13, "1,2,inf,a,True,0\n"), r'row 13, column "income": inf'),
        (text() + text(), "row 61.*the header is repeated"),
        (text() + "Total,,99,,,\n" + "Source: a bank\n", "row 62: 1 cells"),
        (text().replace("income", "age"), 'more than one column is named "age"'),
        (b"age,bad\n1,0\n2,1\n\xe9,1\n", "t.csv, row 3: .*--encoding"),
        (b"\xe2ge,bad\n1,0\n", "t.csv is not text.*--encoding"),
        (gzip.compress(b"a,b\n1,2\n"), r"name it \.gz"),
        (b"PK\x03\x04 a workbook", "save a workbook as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_broken_file_is_refused_with_the_place_and_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        whole(save(tmp_path / "t.csv", content), response="bad", output=tmp_path / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ";;"}, {"decimal": "1"}, {"thousands": "."}, {"encoding": "hex"}],
    ids=str,
)
def test_an_impossible_dialect_is_bad_usage(tmp_path, options):
    with pytest.raises(UsageError, match="--" + next(iter(options))):
        whole(save(tmp_path / "t.csv", text()), **options)


@pytest.mark.parametrize("spelling", ["({})", "{} kg", "'{}", "<{}", "{}-", '="{}"', "{}k"])
def test_dressed_numbers_never_become_labels_in_silence(tmp_path, spelling):
    result = whole(save(tmp_path / "t.csv", incomes(spelling.format)), response="bad")
    assert any('"income" is text' in warning for warning in result.summary["warnings"])


def test_a_small_count_that_is_mostly_a_word_is_remarked_on(tmp_path):
    children = [row % 5 if row % 3 == 0 else "unknown" for row in range(ROWS)]
    path = save(tmp_path / "t.csv", FRAME.assign(children=children))
    assert '"children" is text' in said(whole(path))
    assert cells(whole(path, missing="unknown"))["children"][:4] == [0, None, None, 3]


def test_a_word_in_a_numeric_response_is_remarked_on(tmp_path):
    path = save(tmp_path / "t.csv", with_line(5, "1,2,3,a,True,?\n"))
    assert '"bad" is text' in said(whole(path, response="bad"))


def test_a_row_of_totals_at_the_foot_is_remarked_on(tmp_path):
    path = save(tmp_path / "t.csv", text(FRAME[["town", "age"]]) + "Grand Total,2670\n,\n")
    assert "a row of totals" in said(whole(path))


def test_points_that_may_group_digits_are_remarked_on(tmp_path):
    path = save(tmp_path / "t.csv", incomes(lambda v: f"{v:,.0f}".replace(",", "."), sep=";"))
    assert "--thousands ." in said(whole(path))
    assert cells(whole(path, thousands=".", decimal=","))["income"][:2] == [900, 1457]


def test_a_response_in_two_cases_is_one_class_only_if_asked(tmp_path):
    answers = [("Yes", "no", "yes", "No")[row % 4] for row in range(ROWS)]
    path = save(tmp_path / "t.csv", FRAME.assign(bad=answers))
    with pytest.raises(DataError, match="--fold-case"):
        whole(path, response="bad")
    result = whole(path, response="bad", fold_case=True)
    assert result.summary["classes"] == {"no": 30, "yes": 30}
    assert cells(result)["bad"] == answers


class TestLateInTheFile:
    ROW = 2990

    @pytest.fixture
    def long(self, monkeypatch):
        small_pieces(monkeypatch, csv_bytes=16_384)
        return pd.concat([FRAME] * 50, ignore_index=True).astype(object)

    @pytest.mark.parametrize(
        ("column", "value"),
        [("age", 41.5), ("town", "Oslo"), ("town", 'a "b"\r\n1,2,3,c,True,0'), ("town", '5" nail')],
    )
    def test_a_surprise_is_read_right(self, tmp_path, long, column, value):
        long.loc[self.ROW, column] = value
        result = whole(save(tmp_path / "t.csv", long), response="bad")
        assert cells(result)[column] == long[column].tolist()

    @pytest.mark.parametrize("values", [[1.5, 2.5], ["x", "y"]])
    def test_a_first_value_decides_the_column(self, tmp_path, long, values):
        late = [None] * self.ROW + values * 5
        result = whole(save(tmp_path / "t.csv", long.assign(late=late)), response="bad")
        assert cells(result)["late"] == late
        assert "late" in result.summary["predictors"]

    def test_text_in_numbers_names_file_row_column_value_and_fix(self, tmp_path, long):
        long.loc[self.ROW, "age"] = "forty"
        path = save(tmp_path / "t.csv", long)
        message = r't.csv, row 2991, column "age": "forty" is not a number.\n.*--missing "forty"'
        with pytest.raises(DataError, match=message):
            whole(path, response="bad")
        assert cells(whole(path, missing="forty"))["age"][self.ROW] is None
        assert cells(whole(path, ignore="age"))["age"][self.ROW] == "forty"

    def test_numbers_after_a_long_run_of_a_word_are_remarked_on(self, tmp_path, long):
        long.loc[:2000, "age"] = "unknown"
        assert 'all but "unknown" reads as numbers' in said(whole(save(tmp_path / "t.csv", long)))

    def test_digits_that_a_number_would_lose_are_kept(self, tmp_path, long):
        long.loc[self.ROW, "age"] = "12345678901234567891"
        result = whole(save(tmp_path / "t.csv", long))
        assert cells(result)["age"][self.ROW] == "12345678901234567891"
        assert "written as text" in said(result)

    def test_a_third_value_makes_the_response_a_number(self, tmp_path, long):
        long.loc[self.ROW, "bad"] = 2
        summary = whole(save(tmp_path / "t.csv", long), response="bad").summary
        assert summary["family"] == "gaussian"
        assert summary["response_rate"] == pytest.approx(np.mean(long.bad))


@pytest.mark.parametrize("level", ["Average", "Total", "Sum"])
def test_a_level_is_no_row_of_totals(tmp_path, monkeypatch, level):
    small_pieces(monkeypatch, csv_bytes=64)
    rows = "".join(f"{name},{row % 7}\n" for row in range(30) for name in ("Good", level))
    assert "totals" not in said(whole(save(tmp_path / "t.csv", "rating,x\n" + rows)))


NOTES = ['12" pipe', "a, b", "it's", "C:\\temp", "two\nlines", "ends with \\", '"so"']
NOTED = FRAME.assign(note=[NOTES[row % len(NOTES)] for row in range(ROWS)])
FOOTER = '\n\n(60 rows, "all" of them)\n,,\nSource: a bank\'s 5" tape\n\n'
EXPORTS = {
    "single quotes": (text(NOTED, quotechar="'"), {"quote": "'"}),
    "all in single quotes": (text(NOTED, quotechar="'", quoting=1), {"quote": "'"}),
    "backslashes": (text(NOTED, escapechar="\\", doublequote=False, quoting=2), {"escape": "\\"}),
    "footer": (text(NOTED) + FOOTER, {"skip_footer": 2}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_in_pieces_with_the_option_that_its_error_names(
    tmp_path, monkeypatch, name
):
    content, options = EXPORTS[name]
    path = save(tmp_path / "t.csv", content)
    with pytest.raises(DataError, match="--" + next(iter(options)).replace("_", "-")):
        whole(path)
    for size in (250, 333, 1 << 20):
        small_pieces(monkeypatch, csv_bytes=size)
        assert cells(whole(path, **options)) == CLEAN | {"note": NOTED.note.tolist()}


def test_an_escape_mark_before_a_plain_character_stays(tmp_path):
    path = save(tmp_path / "t.csv", 'x,path\n1,C:\\temp\n\\N,a\\,b\\\nc\n3,"\n')
    found = cells(whole(path, escape="\\", quote="none"))
    assert found == {"x": [1, None, 3], "path": ["C:\\temp", "a,b\nc", '"']}


@pytest.mark.parametrize("delimiter", ["\t", ",", "|"])
@pytest.mark.parametrize(
    "titles",
    [{3: '"The best', 9: 'screen 15"'}, {3: '"a', 4: 'b"'}, {3: '"Jaws" II'}, {3: '"'}],
    ids=str,
)
def test_stray_quotes_lose_no_row_and_no_character(tmp_path, delimiter, titles):
    wanted = {
        "n": [row % 7 for row in range(20)],
        "title": [titles.get(row, "a") for row in range(20)],
    }
    lines = (f"{n}{delimiter}{title}\n" for n, title in zip(*wanted.values(), strict=True))
    path = save(tmp_path / "t.txt", f"n{delimiter}title\n" + "".join(lines))
    with pytest.raises(DataError, match=r"(?s)row 4: .*--quote none"):
        whole(path)
    assert cells(whole(path, quote="none")) == wanted


def test_a_cell_of_several_lines_is_one_cell(tmp_path):
    prose = save(tmp_path / "a.csv", 'n,note\n1,"no\nwell, yes"\n2,b\n')
    assert cells(whole(prose))["note"] == ["no\nwell, yes", "b"]
    like_rows = save(tmp_path / "b.csv", 'n,note\n1,"no\n5,6"\n2,b\n')
    assert cells(whole(like_rows, quote='"'))["note"] == ["no\n5,6", "b"]


def test_cells_past_the_header_must_be_empty_and_in_every_row(tmp_path):
    for rows, message in [("1,a,\n2,b,c\n", '"c" stands past'), ("1,a\n2,Smith, J,\n", "4 cells")]:
        with pytest.raises(DataError, match=f"row 2: {message}"):
            whole(save(tmp_path / "t.csv", "n,name\n" + rows))


def test_a_footer_that_was_padded_with_cells_is_remarked_on(tmp_path):
    path = save(tmp_path / "t.csv", text(FRAME.iloc[:, 3:]) + "Source: a bank,,\n")
    assert "--skip-footer 1" in said(whole(path))
    assert whole(path, skip_footer=1).summary["rows_in"] == ROWS


@pytest.mark.parametrize("columns", [list(FRAME), ["town", "owner"], ["age", "town"]], ids=str)
def test_a_header_that_is_a_row_is_remarked_on(tmp_path, columns):
    assert "--no-header" in said(whole(save(tmp_path / "t.csv", FRAME[columns], header=False)))


def test_years_are_names(tmp_path):
    assert not said(whole(save(tmp_path / "t.csv", "land,2019,2020,2021\na,1,2,3\nb,4,6,5\n")))


@pytest.mark.parametrize("twin", ["Ko\u0308ln", "Köln\u200b", "St.\xa0Ives"])
def test_labels_that_print_alike_are_remarked_on(tmp_path, twin):
    path = save(tmp_path / "t.csv", text().replace("NA", twin))
    assert "print alike" in said(whole(path))
