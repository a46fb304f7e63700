import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import squashcli
from squashcli.errors import DataError, UsageError
from squashcli.options.config import read_config
from tests.support import loans, run

ODD_NAMES = [
    "null", "no", "a, b", "x: y", "# z", "- w", '"q"', "it's", "back\\slash", "two\nlines",
    "\x1b[31m", "next\x85line", "\u2028", " padded ", "007", "*star", "[", "名前", "~", "1e3",
]  # fmt: skip


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_step_of_the_config_runs_from_another_folder(monkeypatch, tmp_path):
    loans(3000).to_csv("loans.csv", index=False, sep=";", decimal=",")
    ignore = ["claims", "amount", "grade", "score"]
    squashcli.init("loans.csv", response="bad", ignore=ignore, decimal=",", output="job/job.yaml")
    monkeypatch.chdir("/")
    config = tmp_path / "job" / "job.yaml"
    steps = list(read_config(str(config)).sections)
    assert steps == ["moments", "squash", "profile", "fit", "evaluate", "roc", "compare"]
    for step in steps:
        quick = {"sizes": [200], "seeds": 1} if step == "compare" else {}
        getattr(squashcli, step)(config=config, **quick)
    small = pd.read_parquet(tmp_path / "job/build/small.parquet")
    assert small.squash_weight.sum() == pytest.approx(3000)


def test_any_column_name_reads_back():
    rng = np.random.default_rng(0)
    pd.DataFrame({name: rng.normal(size=50) for name in ODD_NAMES}).to_parquet("odd.parquet")
    for response in ODD_NAMES:
        text = squashcli.init("odd.parquet", response=response).summary["config"]
        assert all(line.isprintable() for line in text.split("\n"))
        Path("job.yaml").write_text(re.sub(r"(?m)^# (predictors:|  - )", r"\1", text), "utf-8")
        shared = read_config("job.yaml").shared
        assert shared["response"] == response
        assert list(shared["predictors"]) == [name for name in ODD_NAMES if name != response]
    assert squashcli.moments(config="job.yaml").summary["predictors"] == ODD_NAMES[:-1]


@pytest.mark.parametrize("given", ["data/*.csv", "data", "./~.csv", "{here}/data/a.csv"])
@pytest.mark.parametrize("config", ["job.yaml", "../job.yaml", "data/deep/job.yml"])
def test_the_input_is_found_from_the_config(tmp_path, monkeypatch, given, config):
    (here := tmp_path / "odd [1]").joinpath("data").mkdir(parents=True)
    monkeypatch.chdir(here)
    for path in ("data/a.csv", "./~.csv"):
        loans(100).to_csv(path, index=False)
    squashcli.init(given.format(here=here), output=config)
    assert squashcli.moments(config=config).summary["rows_in"] == 100


def test_a_likely_missing_code_is_offered_and_not_assumed():
    loans(500).fillna(-9999).to_csv("loans.csv", index=False)
    summary = squashcli.init("loans.csv").summary
    assert "-9999" in summary["warnings"][0]
    assert "\n# missing: [-9999]" in summary["config"]
    assert "\n# response: bad " in summary["config"]
    assert not squashcli.init("loans.csv", missing="-9999").summary["warnings"]


def test_without_an_output_the_config_is_all_that_is_printed():
    done = run("init", "-", "--response", "claims", input=loans(200).to_csv(index=False))
    Path("job.yaml").write_text(done.stdout)
    assert read_config("job.yaml").shared == {"input": ("-",), "response": "claims"}


def test_faults_are_named():
    loans(200).to_csv("loans.csv", index=False)
    with pytest.raises(UsageError, match='Did you mean "bad"'):
        squashcli.init("loans.csv", response="bda")
    with pytest.raises(UsageError, match="suffix"):
        squashcli.init("loans.csv", output="loans.csv")
    with pytest.raises(DataError, match=r'loans.csv, row \d+, column "score"'):
        squashcli.init("loans.csv", response="score", family="gamma")
