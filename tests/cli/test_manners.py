"""What goes to which stream, and with what exit status."""

import contextlib
import fcntl
import io
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from typing import NamedTuple

import pandas as pd
import pytest

import squashcli
from squashcli.cli import main
from squashcli.cli.terminal import TerminalReporter
from squashcli.options.table import COMMANDS
from tests.reading import save
from tests.support import COMMAND, PREDICTORS, loans, run

ESCAPE = "\x1b]0;title\x07\x1b[2J"


class Said(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """The command line within this process, in a folder that holds t.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main, "_prepare_libraries", lambda settings: None)
    save(tmp_path / "t.csv", loans(400)[["id", *PREDICTORS, "bad"]])

    def cli(line, *more):
        monkeypatch.setattr(sys, "argv", ["squashcli", *line.split(), *more])
        return Said(main._status(), *capsys.readouterr())

    return cli


SQUASH = "squash t.csv -n 100 --response bad"


def test_rows_go_to_standard_output_and_the_summary_to_standard_error(cli):
    said = cli(SQUASH)
    assert pd.read_csv(io.StringIO(said.out)).squash_weight.sum() == pytest.approx(400)
    assert 'Note: not a predictor (an id): "id"' in said.err
    assert "effective size" in said.err
    assert cli(SQUASH, "-q", "-o", "-") == (0, said.out, "")


def test_quiet_leaves_only_warnings(cli):
    assert cli(SQUASH, "-q", "-o", "s.csv") == (0, "", "")
    said = cli(SQUASH, "-q", "-o", "s.csv", "--distance", "euclidean")
    assert said.out == ""
    assert said.err.startswith("Warning: ")


def test_json_is_the_summary_of_the_python_function(cli):
    printed = json.loads(cli(SQUASH, "--json", "-o", "s.parquet").out)
    result = squashcli.squash("t.csv", rows=100, response="bad", output="s.parquet")
    assert printed == result.summary
    pd.testing.assert_frame_equal(pd.read_parquet("s.parquet"), result.table.to_pandas())


def test_show_repeats_the_summary_of_each_kind_of_file(cli):
    steps = {
        "moments": "moments t.csv --response bad --holdout 0.2 --holdout-output holdout.parquet",
        "squash": "squash moments.parquet -n 100",
        "model": "fit squash.parquet",
    }
    for kind, line in steps.items():
        made = json.loads(cli(line, "--json", "-o", f"{kind}.parquet").out)
        shown = json.loads(cli(f"show {kind}.parquet --json").out)
        assert (shown["kind"], shown["format_version"]) == (kind, 3)
        for key in made.keys() - {"command", "output", "notes", "warnings"}:
            assert shown[key] == made[key]
        assert "binomial" in cli(f"show {kind}.parquet").out
    held = json.loads(cli("show holdout.parquet --json").out)
    assert held["rows"] == len(pd.read_parquet("holdout.parquet"))


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("squash nothing.csv -n 5", 1, "nothing.csv: no such file"),
        ("show t.csv", 1, "not a Parquet file that squashcli wrote"),
        ("squash t.csv -n 5 -o t.csv/s.csv", 1, "Not a directory"),
        ("squash -n 5", 2, "no input"),
        ("squash t.csv", 2, "needs -n"),
        ("squash t.csv -n 0", 2, "--rows must be from 1"),
        ("squash t.csv -n 5 -n 6", 2, "more than once"),
        ("squash t.csv -n 5 --respons bad", 2, "--response"),
        ("squash t.csv -n 5 --response Bad", 2, 'Did you mean "bad"'),
        ("squash t.csv -n 5 --json", 2, "--json needs -o"),
        ("squash t.csv -n 5 -o s.xlsx", 2, "the suffix must be"),
        ("squash t.csv -n 5 -o ./t.csv", 2, "would replace an input"),
        ("squash . -n 5 -o t.csv", 2, "would replace an input"),
        ("squash t.csv -n 5 -o s.csv --holdout .1 --holdout-output s.csv", 2, "would replace"),
        ("squash t.csv -n 5 --weight-column age", 2, "another --weight-column"),
        ("moments t.csv -o m.csv", 2, "the suffix must be"),
        ("moments t.csv -n 5", 2, "-n"),
        ("squash t.csv -n 5 --holdout-output h.csv", 2, "needs --holdout"),
        ("squash t.csv -n 5 --split-by region", 2, "needs --holdout or --folds"),
        ("squash t.csv -n 5 --family poisson", 2, "needs --response"),
        ("squash t.csv -n 5 --method random --distance entropy", 2, "cannot be used"),
        ("squash t.csv -n 5 --scheduler nonsense://x", 2, "--scheduler takes"),
        ("squash t.csv -n 6 --response bad --method el -o s.csv", 3, "auto"),
    ],
)
def test_a_failure_has_its_status_a_short_message_and_no_output(cli, line, status, words):
    said = cli(line)
    assert (said.status, said.out) == (status, "")
    assert words in said.err
    assert len(said.err) < 600
    assert os.listdir() == ["t.csv"]


def test_an_input_is_not_replaced_through_a_link(cli):
    os.symlink("t.csv", "link.csv")
    assert cli("squash t.csv -n 5 -o link.csv").status == 2


def test_csv_options_are_refused_for_parquet(cli, tmp_path):
    save(tmp_path / "t.parquet", loans(10))
    assert "--decimal cannot be used with t.parquet" in cli("moments t.parquet --decimal ,").err


def test_an_unforeseen_error_is_a_message_too(cli, monkeypatch):
    monkeypatch.setattr(main, "execute", lambda *_: 1 / 0)
    if not sys.flags.dev_mode:
        said = cli("moments t.csv")
        assert (said.status, said.err.count("\n")) == (1, 2)
        assert "ZeroDivisionError" in said.err


def test_text_from_the_table_cannot_drive_a_terminal(cli, tmp_path):
    frame = loans(300)[["age", "debt"]].assign(y=[ESCAPE, "b"] * 150)
    frame[f"id {ESCAPE}"], frame[f"x{ESCAPE}"] = frame.age, frame.debt**2
    save(tmp_path / "odd.csv", frame)
    lines = [
        "squash odd.csv -n 60 --response y -o s.parquet",
        "show s.parquet",
        "show s.parquet --json",
        "fit s.parquet",
        "moments odd.csv --response none",
        "moments odd.csv --response y --family gaussian",
    ]
    for line in lines:
        said = cli(line)
        assert "title" in said.out + said.err
        assert not {"\x1b", "\x07"} & {*said.out, *said.err}
    assert ESCAPE in set(pd.read_parquet("s.parquet").y)


def test_a_name_that_is_code_is_only_a_name(cli, tmp_path):
    name = "open('ran', 'w')"
    save(tmp_path / "code.csv", loans(300)[["age", "bad"]].rename(columns={"age": name}))
    assert cli("squash code.csv -n 50 --response bad -o s.parquet --match", f"`{name}`^2")[0] == 0
    assert name in cli("fit s.parquet --formula", f"`{name}`").out
    assert cli("squash t.csv -n 50 --match", name).status == 2
    assert not os.path.exists("ran")


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example_and_a_python_function(cli, command):
    said = cli(f"{command} --help")
    assert f"squashcli {command} " in said.out.partition("Example:")[2]
    assert command in squashcli.__all__


def test_a_python_function_refuses_a_keyword_that_it_does_not_know():
    with pytest.raises(squashcli.UsageError, match='Did you mean "response"'):
        squashcli.moments("t.csv", respons="bad")


def test_help_loads_no_numerical_library():
    done = run("squash", "--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"numpy", "pyarrow", "ruamel.yaml", "tqdm"}


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    shown = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how Linux ends a terminal
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return shown.decode()


def test_the_progress_bar_shows_only_on_a_terminal(cli):
    assert "Reading" in on_a_terminal("moments", "t.csv")
    assert on_a_terminal("moments", "t.csv", "-q") == ""
    assert "Reading" not in cli("moments t.csv").err


def test_standard_input_gives_the_squash_of_the_file(cli, tmp_path):
    done = run("squash", "-", *SQUASH.split()[2:], input=(tmp_path / "t.csv").read_text())
    assert (done.returncode, done.stdout) == (0, cli(SQUASH).out)


def test_a_summary_shows_a_column_without_a_name(cli, tmp_path):
    loans(500).to_csv(tmp_path / "indexed.csv")
    assert '"" an id' in cli("moments indexed.csv --response bad -o m.parquet").out


def test_each_step_gets_a_bar_of_its_own(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    reporter = TerminalReporter(quiet=False, rows_to_stdout=False)
    reporter.progress(10, 100)
    reporter.step("Drawing", 1, 4)
    assert (reporter.bar.desc, reporter.bar.n, reporter.bar.total) == ("Drawing", 1, 4)
    reporter.step("Drawing", 4, 4)
    assert reporter.bar is None
