"""The cutter, fuzzed against parsers that see the whole text."""

import csv
import io
import random

import pytest

from squashcli import DataError
from squashcli.reporting import Reporter
from squashcli.tables.formats.csv import file as csv_file
from squashcli.tables.formats.csv.records import find_cut
from squashcli.tables.schema.dialect import Dialect
from squashcli.tables.sources.paths import find_sources
from tests.reading import save


def records(text):
    return [row for row in csv.reader(io.StringIO(text, newline="")) if row]


def test_a_cut_never_falls_within_a_record():
    rng, cuts = random.Random(0), 0
    for _ in range(4000):
        text = "".join(rng.choices(['"', '""', ",", "\n", "\r\n", "\r", "a", " "], k=24))
        cut = find_cut(text[: rng.randint(0, len(text))].encode(), Dialect(","), is_last=False)
        assert records(text[: cut.end]) + records(text[cut.end :]) == records(text), repr(text)
        cuts += cut.end > 0
    assert cuts > 2000


def read(path):
    pieces = csv_file.csv_pieces(find_sources([str(path)], Reporter())[0], Dialect(","))
    tables = [piece.read()[0] for piece in pieces]
    return [[cell or "" for cell in row.values()] for t in tables for row in t.to_pylist()]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_any_written_table_reads_back_in_pieces_of_any_size(tmp_path, monkeypatch, line_end):
    rng = random.Random(1)
    for _ in range(20):
        rows = [
            [str(row), *("".join(rng.choices('",\n\r é', k=rng.randint(0, 5))) for _ in "bc")]
            for row in range(20)
        ]
        lines = [
            ",".join(
                '"' + cell.replace('"', '""') + '"' if set(cell) & set('",\r\n') else cell
                for cell in row
            )
            for row in [list("abc"), *rows]
        ]
        monkeypatch.setattr(csv_file, "PIECE_BYTES", rng.randint(16, 90))
        assert read(save(tmp_path / "t.csv", line_end.join(lines))) == rows


def test_damaged_text_is_read_as_a_whole_parse_reads_it_or_refused(tmp_path, monkeypatch):
    rng, refused = random.Random(2), 0
    for _ in range(120):
        body = list("".join(f'{row},"x,\n{row}",y{row}\n' for row in range(8)))
        body[rng.randrange(len(body))] = rng.choice(['"', "", "\n", ",", "z"])
        monkeypatch.setattr(csv_file, "PIECE_BYTES", rng.randint(16, 90))
        try:
            found = read(save(tmp_path / "t.csv", "a,b,c\n" + "".join(body)))
        except DataError:
            refused += 1
        else:
            assert found == [row for row in records("".join(body)) if any(row)]
            assert len(found) == 8
    assert 20 < refused < 100
