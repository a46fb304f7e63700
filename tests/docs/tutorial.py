"""Runs the pages' commands and puts their output in place: python -m tests.docs.tutorial"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [
    ROOT / "README.md",
    *(ROOT / "docs" / f"{n}.md" for n in ("tutorial", "pricing", "scorecard")),
]
SESSION = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def shell(command, folder):
    """What a terminal would show, with this Python and its squashcli first on the path."""
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", command],
        cwd=folder,
        env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}"
    return done.stdout


def rerun(page, folder):
    shutil.copytree(ROOT / "configs", Path(folder) / "configs")

    def session(block):
        return "".join(f"$ {c}\n{shell(c, folder)}" for c in COMMAND.findall(block[0]))

    return SESSION.sub(session, page)


if __name__ == "__main__":
    for page in PAGES:
        with tempfile.TemporaryDirectory() as scratch:
            page.write_text(rerun(page.read_text(), scratch))
