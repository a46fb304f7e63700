"""The Makefile on a copy of the project, with this environment in place of a new one."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from squashcli.examples.book import simulate
from squashcli.tables.output.writers import write_table

ROOT = Path(__file__).parents[2]
HERE = f"BIN={os.path.dirname(sys.executable)}"
EXPLORING = ["fit", "fit", "fit", "refit"]


@pytest.fixture
def make(tmp_path):
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    (tmp_path / "squashcli").symlink_to(ROOT / "squashcli")
    # Under `make test`, the outer make would hand its own variables down.
    env = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "VENV")}

    def make(*arguments):
        command = ["make", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return make


def steps(output):
    return re.findall(r"bin/squashcli (\w+)", output)


def test_the_demo_agrees_with_the_whole_table_and_rebuilds_only_what_is_stale(make, tmp_path):
    write_table(str(tmp_path / "build/demo/book.parquet"), simulate(20_000))
    assert steps(make("demo", HERE)) == ["moments", "squash", *EXPLORING, "squash", "fit", "roc"]
    assert (tmp_path / "build/demo/roc.png").read_bytes().startswith(b"\x89PNG")
    lines = (tmp_path / "build/demo/coefficients.txt").read_text().splitlines()[2:-2]
    whole, error, squash, random = np.array([line.split()[-4:] for line in lines], float).T
    assert len(whole) == 24
    assert np.abs((squash - whole) / error).max() < 0.5 < np.abs((random - whole) / error).max()
    assert steps(make("demo", HERE)) == []
    assert steps(make("demo", HERE, "-n", "-W", "build/demo/small.parquet")) == [*EXPLORING, "roc"]


def test_a_fresh_clone_is_set_up_first(make):
    plan = make("-n", "test", "PYTHON=mine", "VENV=env")
    wanted = ["mine -m venv env", "pip>=25.1", "'.[all]' --group test", "env/bin/python -m pytest"]
    places = [plan.index(part) for part in wanted]
    assert places == sorted(places)
    assert "pip" not in make("-n", "test", HERE)


def test_the_paper_reads_moments_once_and_fits_every_run(make):
    plan = make("-n", "paper", HERE)
    assert [steps(plan).count(step) for step in ("moments", "squash", "fit")] == [1, 12, 26]
    assert "--method el -n 4000 -o build/paper/squash-el-4000.parquet" in plan
