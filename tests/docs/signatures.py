"""Writes squashcli/api.py from the option table, so that editors and type checkers see it all."""

import subprocess
import sys
from pathlib import Path

from squashcli.options.table import COMMANDS, options_of

PATH = Path(__file__).parents[2] / "squashcli/api.py"
HEAD = '''"""The commands as Python functions. Written by `make docs`, from options/table.py.

The input is a path, an Arrow stream such as a data frame, an earlier `Result`, or a list of them.
Any option of the command is a keyword, with `_` for `-`. `config` names a YAML file. None leaves an
option to the config or its default.
"""

from __future__ import annotations

from squashcli.options.hints import HINTS
from squashcli.reporting import Result
from squashcli.running import call, takes_options
'''
ONE = {"text": "Text", "path": "Path", "int": "Whole", "float": "Real", "flag": "Flag"}
ONE |= {"record": "Record", "pairs": "Record"}


READ = {"model": "Models", "pilot": "Model", "against": "Input"}


def hint(name, option):
    return READ.get(name) or ONE[option.kind] + ("s" if option.many else "")


def function(name, description):
    keywords = "".join(
        f"{key}: {hint(key, option)} = None, " for key, option in options_of(name).items()
    )
    return f'''
@takes_options
def {name}(input: Input = None, *, {keywords}config: Path = None) -> Result:
    """{description}"""
    return call("{name}", locals())
'''


def text():
    hints = {hint(*item) for name in COMMANDS for item in options_of(name).items()}
    head = HEAD.replace("HINTS", ", ".join(sorted({*hints, "Input"})))
    source = head + "".join(function(*item) for item in COMMANDS.items())
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(PATH)]
    return subprocess.run(ruff, input=source, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    PATH.write_text(text())
