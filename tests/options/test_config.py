import random

import pandas as pd
import pytest

import squashcli
from squashcli import UsageError
from squashcli.options.resolve import build_settings
from squashcli.options.table import COMMANDS
from tests.reading import save
from tests.support import PREDICTORS, loans

JOB = """\
input: data/loans-*.csv
response: bad
categorical: [region]
missing: [-9999, no, 007]
decimal: "."
seed: 1
moments: {output: build/moments.parquet}
squash: {rows: 100, seed: 2, output: build/small.parquet}
fit: {output: build/model.parquet, l2: 1e-8}
roc: {output: build/roc.parquet}
"""


def settings(folder, text, command="squash", **flags):
    return build_settings(command, {"config": save(folder / "job.yaml", text), **flags})


def test_a_flag_beats_a_section_beats_a_shared_key_beats_the_default(tmp_path):
    assert settings(tmp_path, JOB, seed=3).seed == 3
    assert settings(tmp_path, JOB).seed == 2
    assert settings(tmp_path, JOB, "moments").seed == 1
    assert settings(tmp_path, "input: t.csv\nseed:\n").seed == 0
    assert settings(tmp_path, JOB, missing="x").missing == ("x",)


def test_values_stay_as_typed(tmp_path):
    found = settings(tmp_path, JOB, "fit")
    assert (found.missing, found.l2) == (("-9999", "no", "007"), 1e-8)


def test_paths_are_relative_to_the_config_and_flags_to_the_working_folder(tmp_path):
    assert settings(tmp_path, JOB).output == str(tmp_path / "build/small.parquet")
    assert settings(tmp_path, JOB, output="here.csv").output == "here.csv"
    assert settings(tmp_path, "input: ['-', 's3://b/k', /t.csv]").input == (
        "-",
        "s3://b/k",
        "/t.csv",
    )


def test_each_command_reads_what_the_one_before_it_wrote(tmp_path):
    def reads(command, **flags):
        return settings(tmp_path, JOB, command, **flags).input[0].removeprefix(f"{tmp_path}/")

    assert reads("moments") == reads("roc") == "data/loans-*.csv"
    assert (reads("squash"), reads("fit")) == ("build/moments.parquet", "build/small.parquet")
    assert reads("squash", refine=True) == "data/loans-*.csv"
    assert settings(tmp_path, JOB, "roc").model == (str(tmp_path / "build/model.parquet"),)


def test_the_chain_runs_with_the_table_moved_away(tmp_path):
    folder = tmp_path / "a job [new]"
    frame = loans(1000)[[*PREDICTORS, "bad"]]
    table, config = save(folder / "data/loans-1.csv", frame), save(folder / "job.yaml", JOB)
    squashcli.moments(config=config)
    table.unlink()
    squashcli.squash(config=config)
    squashcli.fit(config=config)
    small = pd.read_parquet(folder / "build/small.parquet")
    assert small.squash_weight @ small.bad == pytest.approx(frame.bad.sum())
    assert "debt" in set(pd.read_parquet(folder / "build/model.parquet").term)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("input: t.csv\nrespons: bad\n", 'line 2: unknown key "respons". Did you mean "response"'),
        ("squash:\n  row: 5\n", 'line 2: unknown key "row". Did you mean "rows"'),
        ("moments:\n  rows: 5\n", 'line 2: unknown key "rows"'),
        ("seed: 1\nseed: 2\n", "line 2: seed is given twice"),
        ("\nseed: many\n", "line 2: seed must be a whole number"),
        ("response: [a, b]\n", "line 1: response takes one value"),
        ("strict: perhaps\n", "line 1: strict must be true or false"),
        ("method: best\n", "line 1: method must be one of auto"),
        ("- a list\n", "line 1: expected `key: value`"),
        ("seed: 1\n\tinput: [\n", "line 2: not valid YAML"),
        (b"response: \xe9\n", "not UTF-8"),
        ("seed: !!python/object/apply:os.getpid []\n", "seed takes one value"),
        ("seed: " + "[" * 5000, "nested deeper than the limit"),
        ("missing: [&a x" + ", *a" * 101 + "]", "limit of 100 aliases"),
        ("missing: &a [*a]", "takes a list of values"),
        ("#" * (1 << 21), "over the limit of 1,048,576 bytes"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_bad_config_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=f"job.yaml.*{message}"):
        settings(tmp_path, text)


def test_a_missing_config_is_bad_usage(tmp_path):
    with pytest.raises(UsageError, match="cannot read the config"):
        squashcli.moments(config=tmp_path / "none.yaml")


def test_no_edit_of_a_config_makes_a_crash(tmp_path):
    rng, refused = random.Random(0), 0
    marks = [*"[]{}:,&*!|>'\"%@`#?-~\\\n\t\0 é", "<<: ", "---\n", "%YAML 9.9\n", "!!set ", '"\\U9']
    for _ in range(250):
        text = JOB
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(marks) + text[at + rng.randint(0, 3) :]
        try:
            settings(tmp_path, text, rng.choice(list(COMMANDS)))
        except UsageError:
            refused += 1
    assert 100 < refused < 250
