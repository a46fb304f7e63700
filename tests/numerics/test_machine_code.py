"""The loader of compiled loops, and its cache."""

import os
import subprocess
import sys

import numpy as np
import pytest

from squashcli.numerics.kernel import code_cache
from squashcli.numerics.kernel.machine_code import call

PARSE = """
import logging, platform, sys, numpy as np
from squashcli.numerics.kernel.machine_code import call
logging.basicConfig(level="INFO")
{}
out, text = np.empty(1), np.frombuffer(b"2.5", "u1")
call("text_loops.parse_decimals", 1, np.array([0, 3], "i4"), text, 10.0 ** np.arange(23), out)
print(out[0], "numba" in sys.modules)
"""


def parse(setup="", **variables):
    command = [sys.executable, "-c", PARSE.format(setup)]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@pytest.fixture
def last_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # nothing can be made within it, not even by root
    monkeypatch.setattr(code_cache, "_HERE", tmp_path / "file")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / f"squashcli-{os.getuid()}"


def test_the_cache_works_in_a_read_only_home_and_passes_over_a_damaged_file(last_folder):
    code_cache.store("name", b"code")
    assert code_cache.read("name") == b"code"
    stored = (last_folder / "name").read_bytes()
    (last_folder / "other").write_bytes(stored)
    (last_folder / "name").write_bytes(stored[:-1])
    assert code_cache.read("name") is code_cache.read("other") is None


@pytest.mark.parametrize("mode", [0o777, 0o775])
def test_code_that_another_user_could_change_is_neither_read_nor_kept(last_folder, mode):
    for path in (last_folder / "name", last_folder):
        code_cache.store("name", b"code")
        path.chmod(mode)
        assert code_cache.read("name") is None
    code_cache.store("new", b"code")
    assert not (last_folder / "new").exists()


def test_an_array_that_is_too_short_or_of_another_type_is_refused():
    offsets, text, tens = np.array([0, 3], "i4"), np.frombuffer(b"2.5", "u1"), np.ones(23)
    with pytest.raises(ValueError, match="needs 3 in text, and got 2"):
        call("text_loops.parse_decimals", 1, offsets, text[:2], tens, np.empty(1))
    with pytest.raises(ValueError, match="copy"):
        call("text_loops.parse_decimals", 1, offsets, text, tens, np.empty(1, "f4"))


def test_a_first_run_says_that_it_compiles_and_a_later_one_does_not(tmp_path):
    setup = "from squashcli.numerics.kernel import code_cache as c, machine_code as m;"
    setup += "import pathlib; m.MODULES = ['text_loops'];"
    setup += f"c._folders = lambda: [pathlib.Path({str(tmp_path)!r})]"
    first, later = parse(setup), parse(setup)
    assert first.stdout == later.stdout == "2.5 False\n"
    assert "compiling" in first.stderr and not later.stderr


def test_numba_loads_the_loops_on_an_unknown_platform(tmp_path):
    done = parse("platform.machine = lambda: 'riscv64'", NUMBA_CACHE_DIR=str(tmp_path))
    assert done.stdout == "2.5 True\n" and list(tmp_path.rglob("*.nbi"))


def test_the_debugging_variables_of_numba_work_or_are_refused():
    dumped = parse(NUMBA_DUMP_IR="1").stdout
    assert "IR DUMP: parse_decimals" in dumped and dumped.endswith("2.5 True\n")
    assert "NUMBA_DISABLE_JIT cannot work here" in parse(NUMBA_DISABLE_JIT="1").stderr
